"""A run's state in one safetensors file, from which it resumes bit-exactly."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from muralinpaint.errors import ConfigError, ModelError, summarize_error
from muralinpaint.io.transaction import OutputTransaction, is_read_only
from muralinpaint.training.progress import Progress
from muralinpaint.training.recipe import RECIPE_FORMAT
from muralinpaint.zoo.weights import load_weights, read_tensors, write_tensors

FORMAT = 1
CHECKPOINT_FILENAME = "checkpoint.safetensors"


def _redact_paths(value: Any) -> Any:
    """Replaces each absolute path in JSON data with its last component and a hash."""
    if isinstance(value, dict):
        return {key: _redact_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_paths(item) for item in value]
    if isinstance(value, str) and Path(value).is_absolute():
        return f"{Path(value).name}@{sha256(os.fsencode(value)).hexdigest()[:16]}"
    return value


def _normalize_identity(identity: dict[str, Any]) -> dict[str, Any]:
    """Returns JSON data with no absolute path, because a run's directory is shared as a model."""
    # The initial model may be moved: the identity has a digest of its weights.
    start_name = identity.get("start_from") and Path(identity["start_from"]).name
    return dict(_redact_paths(json.loads(json.dumps({**identity, "start_from": start_name}))))


def _iter_changed_keys(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from (f"{key}.{inner}" for inner in _iter_changed_keys(old[key], value))
        elif old.get(key) != value:
            yield key
    yield from old.keys() - new.keys()


def _read_metadata(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {}).get("run", "{}"))
    except (OSError, ValueError, SafetensorError) as error:
        raise ModelError(f"Cannot read the checkpoint {path}: {summarize_error(error)}.") from error
    if metadata.get("format") != FORMAT:
        raise ModelError(f"{path} is not a checkpoint of format {FORMAT}.")
    return dict(metadata)


def read_recipe_format(run_directory: Path) -> int:
    """Returns the recipe format that a run was started with; for a new run, the current one."""
    path = run_directory / CHECKPOINT_FILENAME
    if path.exists() and (metadata := _read_metadata(path))["progress"]["images"]:
        return int(metadata["identity"]["format"])
    return RECIPE_FORMAT


@dataclass(frozen=True)
class Checkpoint:
    """Saves and restores these objects. A run resumes only if the stored `identity` is equal."""

    path: Path
    identity: dict[str, Any]
    model: nn.Module
    ema_model: nn.Module
    optimizers: Sequence[torch.optim.Optimizer]

    def stage(self, transaction: OutputTransaction, progress: Progress) -> None:
        """Stages the file. It supersedes the existing one, which `restore` has validated."""
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        tensors |= {f"average/{name}": value for name, value in self.ema_model.state_dict().items()}
        for optimizer_index, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{optimizer_index}/{index}/{key}": state[key] for key in state}
        identity = _normalize_identity(self.identity)
        metadata = {"format": FORMAT, "identity": identity, "progress": asdict(progress)}
        is_protected = self.path.exists() and is_read_only(self.path)
        temporary_path = transaction.stage(self.path, unchecked=not is_protected)
        write_tensors(temporary_path, tensors, {"run": json.dumps(metadata)})

    def restore(self) -> Progress:
        """Loads the file into the models and the optimizers, and returns the stored progress.

        Raises:
            ConfigError: The file belongs to a run with another identity.
            ModelError: The file is unreadable.
        """
        metadata = _read_metadata(self.path)
        if not metadata["progress"]["images"]:
            return Progress()  # the run failed before its first step, so another may replace it
        # Normalizing the stored identity migrates 0.1.0's, which may hold absolute paths.
        identities = map(_normalize_identity, (metadata["identity"], self.identity))
        for key in _iter_changed_keys(*identities):
            raise ConfigError(
                f"{self.path.parent} holds a run that differs in {key}: "
                "choose another output directory."
            )
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in read_tensors(self.path).items():
            group, _, name = key.rpartition("/")
            groups[group][name] = tensor
        load_weights(self.model, groups["model"])
        load_weights(self.ema_model, groups["average"])
        for optimizer_index, optimizer in enumerate(self.optimizers):
            parameters = [each for group in optimizer.param_groups for each in group["params"]]
            # Stored tensors are contiguous, and fused kernels need their parameter's memory format.
            state = {
                index: {
                    name: torch.empty_like(parameter).copy_(value) if value.ndim else value.clone()
                    for name, value in groups[f"{optimizer_index}/{index}"].items()
                }
                for index, parameter in enumerate(parameters)
                if f"{optimizer_index}/{index}" in groups
            }
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return Progress(**metadata["progress"])
