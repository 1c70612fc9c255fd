"""Reads and writes a model's weights as safetensors."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from muralinpaint.errors import ModelError, summarize_error
from muralinpaint.io.transaction import OutputTransaction
from muralinpaint.nn.deferred import DeferredModule
from muralinpaint.zoo.cards import stage_card
from muralinpaint.zoo.manifest import MANIFEST_FILENAME, WEIGHTS_FILENAME, Manifest, format_manifest


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Reads every tensor of a safetensors file."""
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"Cannot read the weights {path}: {summarize_error(error)}.") from error


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Writes a safetensors file to `path`, which a transaction has staged."""
    path.write_bytes(save({k: v.detach().cpu().contiguous() for k, v in tensors.items()}, metadata))


def load_weights(model: nn.Module, weights: Mapping[str, Tensor], allow_new: bool = False) -> None:
    """Validates and loads `weights`. With `allow_new`, a missing weight keeps its value."""
    for name, module in list(model.named_modules()):
        if isinstance(module, DeferredModule):
            module.allocate_parameters(weights, f"{name}.")
    expected = model.state_dict()
    invalid_names = {
        "extra": [name for name in weights if name not in expected],
        "missing": [] if allow_new else [name for name in expected if name not in weights],
        "misshapen": [
            k for k, v in weights.items() if k in expected and v.shape != expected[k].shape
        ],
        "not finite": [name for name, tensor in weights.items() if not tensor.isfinite().all()],
    }
    for problem, names in invalid_names.items():
        if names:
            raise ModelError(
                f"{len(names)} of the model's weights are {problem}, first {names[0]!r}."
            )
    model.load_state_dict(weights, strict=False)


def make_model_transaction(directory: Path) -> OutputTransaction:
    """Returns the transaction for the files of a model directory. 0.1.0's have no checksums."""
    manifest_path = directory / MANIFEST_FILENAME
    return OutputTransaction(manifest_path, backup_unknown=manifest_path.exists())


def stage_model(
    transaction: OutputTransaction,
    manifest: Manifest,
    model: nn.Module,
    card: str,
    half: bool = False,
) -> None:
    """Stages a model's files. The weights are float16 if `half`, or if that is lossless."""
    weights = model.state_dict()
    float16_weights = {k: v.half() if v.is_floating_point() else v for k, v in weights.items()}
    is_lossless = all(torch.equal(float16_weights[k].to(v.dtype), v) for k, v in weights.items())
    transaction.write_text(transaction.primary_path, format_manifest(manifest))
    weights_path = transaction.stage(transaction.primary_path.with_name(WEIGHTS_FILENAME))
    write_tensors(weights_path, float16_weights if half or is_lossless else weights)
    stage_card(transaction, card)


def write_model(directory: Path, manifest: Manifest, model: nn.Module, card: str) -> None:
    """Writes a model directory's manifest, weights and card, or changes no file."""
    with make_model_transaction(directory).begin() as transaction:
        stage_model(transaction, manifest, model, card)
