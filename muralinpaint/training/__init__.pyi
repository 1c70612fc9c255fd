from .adaptation import adapt as adapt
from .api import calibrate as calibrate
from .api import train as train
from .objective import Objective as Objective
from .recipe import Recipe as Recipe
from .recipe import read_recipe as read_recipe
