"""The files of a training run's output directory."""

from pathlib import Path

from muralinpaint.errors import OutputError
from muralinpaint.io.transaction import OutputTransaction
from muralinpaint.training.checkpoint import CHECKPOINT_FILENAME
from muralinpaint.zoo.manifest import MANIFEST_FILENAME, WEIGHTS_FILENAME
from muralinpaint.zoo.weights import make_model_transaction

DATA_REPORT_FILENAME = "data.json"
HISTORY_FILENAME = "history.json"
CURVES_FILENAME = "curves.png"


def make_run_transaction(directory: Path) -> OutputTransaction:
    """Returns a transaction that backs up a file that it may not replace, so no run is aborted."""
    is_run = (directory / CHECKPOINT_FILENAME).exists()
    return OutputTransaction(
        directory / MANIFEST_FILENAME, backup_unknown=is_run, backup_read_only=True
    )


def check_run_directory(directory: Path) -> None:
    """Raises `OutputError` if a new run would write over a model or a user's file."""
    transaction = make_model_transaction(directory)
    transaction.recover()
    if (directory / CHECKPOINT_FILENAME).exists():
        return
    if (directory / MANIFEST_FILENAME).exists():
        raise OutputError(f"{directory} already holds a model: choose another output directory.")
    names = (WEIGHTS_FILENAME, DATA_REPORT_FILENAME, HISTORY_FILENAME, CURVES_FILENAME)
    transaction.check_destinations(directory / name for name in names)
