from .api import propose_mask as propose_mask
from .detector import DamageDetector as DamageDetector
