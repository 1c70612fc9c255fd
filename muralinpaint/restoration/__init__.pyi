from .results.result import Result as Result
