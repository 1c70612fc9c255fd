from .entries import ModelEntry as ModelEntry
from .entries import get_model_entry as get_model_entry
from .entries import list_models as list_models
from .manifest import Manifest as Manifest
