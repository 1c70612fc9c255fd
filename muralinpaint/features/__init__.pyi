from .feature_fusion import FeatureFusion as FeatureFusion
from .filters import gaussian_blur as gaussian_blur
from .filters import grey as grey
from .grain import borrow_grain as borrow_grain
from .line_art import LineArt as LineArt
from .smooth_fill import fill_smoothly as fill_smoothly
from .smooth_fill import make_erased_scene as make_erased_scene
