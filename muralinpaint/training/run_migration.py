"""Adds checksums to a run directory of release 0.1.0, which stored none.

Without a checksum, a resumed run treats a file as edited, and backs it up before replacing it. So
each file is compared with what the checkpoint says that the run wrote.
"""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image

from muralinpaint.errors import MuralError
from muralinpaint.evaluation.plots import plot_history
from muralinpaint.io.transaction import is_read_only
from muralinpaint.training.checkpoint import Checkpoint
from muralinpaint.training.progress import Progress
from muralinpaint.training.run_directory import (
    CURVES_FILENAME,
    HISTORY_FILENAME,
    make_run_transaction,
)
from muralinpaint.zoo.cards import is_replaceable
from muralinpaint.zoo.manifest import (
    CARD_FILENAME,
    MANIFEST_FILENAME,
    WEIGHTS_FILENAME,
    Manifest,
    format_manifest,
    read_manifest,
)
from muralinpaint.zoo.weights import read_tensors


def add_missing_checksums(checkpoint: Checkpoint, progress: Progress, manifest: Manifest) -> None:
    """Stores the checksums of a run's unedited files, if the run has no checksums.

    Args:
        checkpoint: The run's checkpoint, after `restore`.
        progress: What `restore` returned.
        manifest: The initial model's manifest, without an entry for this run.
    """
    directory = checkpoint.path.parent
    transaction = make_run_transaction(directory)
    if transaction.read_checksums() or not progress.history:
        return
    validated_images = progress.history[-1]["images"]
    losses = [entry for entry in progress.losses if entry["images"] <= validated_images]

    def is_original_history(path: Path) -> bool:
        expected = {"validation": progress.history, "losses": losses}
        return path.read_text("utf-8") == json.dumps(expected, indent=1)

    def is_original_plot(path: Path) -> bool:
        # Pixels are compared, because the file names the version of matplotlib.
        expected = Image.open(io.BytesIO(plot_history(losses, progress.history)))
        with Image.open(path) as actual:
            return actual.tobytes() == expected.tobytes()

    def is_original_manifest(path: Path) -> bool:
        stored = read_manifest(path.parent)
        initial = replace(stored, runs=stored.runs[:-1], calibration=manifest.calibration)
        return format_manifest(initial) == format_manifest(manifest) and any(
            entry.items() <= stored.runs[-1].items() for entry in progress.history
        )

    def is_original_weights(path: Path) -> bool:
        if read_manifest(directory).runs[-1]["images"] != progress.images:
            # The checkpoint no longer has these weights, but was written after them.
            return path.stat().st_mtime <= checkpoint.path.stat().st_mtime
        stored, expected = read_tensors(path), checkpoint.ema_model.state_dict()
        return stored.keys() == expected.keys() and all(
            torch.equal(tensor, expected[name].to(tensor)) for name, tensor in stored.items()
        )

    checks: dict[str, Callable[[Path], bool]] = {
        HISTORY_FILENAME: is_original_history,
        CURVES_FILENAME: is_original_plot,
        MANIFEST_FILENAME: is_original_manifest,
        WEIGHTS_FILENAME: is_original_weights,
        CARD_FILENAME: is_replaceable,
    }
    with transaction.begin():
        for name, is_original in checks.items():
            path, contents = directory / name, None
            with suppress(MuralError, OSError, ValueError, LookupError):  # missing or malformed
                if not is_read_only(path) and is_original(path):
                    contents = path.read_bytes()
            if contents is not None:
                transaction.stage(path).write_bytes(contents)
