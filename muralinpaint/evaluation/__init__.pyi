from .api import evaluate as evaluate
from .cases import Case as Case
from .report import Evaluation as Evaluation
from .trials import Trial as Trial
from .trials import trial as trial
