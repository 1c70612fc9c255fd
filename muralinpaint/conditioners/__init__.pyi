from .base import Conditioner as Conditioner
from .control import ControlImage as ControlImage
from .control import ControlPath as ControlPath
from .decoupled import DecoupledConditioner as DecoupledConditioner
from .text import TextConditioner as TextConditioner
