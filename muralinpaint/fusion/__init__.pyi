from .schedules import ConstantFusion as ConstantFusion
from .schedules import ConvexFusion as ConvexFusion
from .schedules import TimeAdaptiveFusion as TimeAdaptiveFusion
from .schedules import fuse as fuse
