from .base import MaskSimulator as MaskSimulator
from .base import SimulatorMixture as SimulatorMixture
from .patches import Flaking as Flaking
from .patches import Lacunae as Lacunae
from .strokes import Cracks as Cracks
from .strokes import Scratches as Scratches
from .traced import TracedDamage as TracedDamage
