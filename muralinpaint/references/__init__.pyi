from .alignment import align as align
from .search import Match as Match
from .search import rank as rank
