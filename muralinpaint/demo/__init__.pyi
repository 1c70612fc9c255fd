from .ornament import draw_ornament as draw_ornament
from .running import run_demo as run_demo
