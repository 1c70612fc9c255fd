"""Loads pretrained networks. Only safetensors files are read, so nothing is unpickled."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from muralinpaint.errors import ModelError, summarize_error
from muralinpaint.runtime.random_state import isolate_construction
from muralinpaint.runtime.tensor_cache import cache_per_device

_make_constant = cache_per_device(torch.tensor)

active_hub_options: ContextVar[Mapping[str, Any]] = ContextVar(
    "active_hub_options", default=MappingProxyType({})
)
"""The token, cache and offline setting for the files that a model itself downloads."""


@contextmanager
def use_hub_options(options: Mapping[str, Any]) -> Iterator[None]:
    """Sets `active_hub_options` for the block."""
    with active_hub_options.set(options):
        yield


def standardize(image: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """Normalizes RGB (batch, 3, height, width) in [0, 1] by a per-channel `mean` and `std`."""
    shift, scale = _make_constant(image.device, (tuple(mean), tuple(std)))[..., None, None]
    return (image - shift) / scale


@contextmanager
def guard_model_loading(source: str) -> Iterator[None]:
    """Isolates the global random state, and converts any exception inside to `ModelError`."""
    try:
        with isolate_construction():
            yield
    except Exception as error:  # the Hub client, safetensors and torch raise unrelated types
        raise ModelError(
            f"Cannot load the weights {source!r}: {summarize_error(error)}."
        ) from error


def load_component(model_class: Any, source: str, subfolder: str = "", **options: Any) -> Any:
    """Returns a float32 transformers or diffusers model, with every weight from safetensors.

    Args:
        model_class: A class with `from_pretrained`.
        source: A Hub id or a directory.
        subfolder: The component's directory within `source`.
        **options: Further arguments of `from_pretrained`.

    Raises:
        ValueError: A weight is missing, or the configuration names a pickled weights file.
    """
    from huggingface_hub import hf_hub_download

    hub_options, config_name = dict(active_hub_options.get()), Path(subfolder, "config.json")
    config_path = Path(source, config_name)
    if not Path(source).is_dir():
        config_path = Path(hf_hub_download(source, config_name.as_posix(), **hub_options))
        # For the revision "main" of a repository with no safetensors file, transformers would
        # post the repository id and the token to a conversion service. For a commit it does not.
        hub_options["revision"] = config_path.parents[len(config_name.parts) - 1].name
    weights_name = json.loads(config_path.read_bytes()).get("transformers_weights") or ""
    if weights_name.endswith(".bin"):  # transformers prefers it to `use_safetensors`
        raise ValueError(f"config.json names the pickle {weights_name!r}; expected safetensors")
    model, report = model_class.from_pretrained(
        source,
        subfolder=subfolder,
        use_safetensors=True,
        output_loading_info=True,
        **hub_options,
        **options,
    )
    # A text encoder's pooler is often not stored, and does not affect its hidden states.
    missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    if missing:
        raise ValueError(f"{len(missing)} of its weights are missing, first {missing[0]!r}")
    return model.float()


def load_pretrained(
    network: nn.Module, source: str, filename: str, stored_as: Callable[[str], str] = str
) -> None:
    """Loads every weight of `network`.

    Args:
        network: The module to load into.
        source: A safetensors file, or a Hub id.
        filename: The file to download, if `source` is a Hub id.
        stored_as: Maps a key of the state dict to its key in the file.

    Raises:
        ModelError: The file is unavailable, or a weight is missing or has another shape.
    """
    from huggingface_hub import hf_hub_download

    with guard_model_loading(source):
        path = (
            source
            if source.endswith(".safetensors")
            else hf_hub_download(source, filename, **active_hub_options.get())
        )
        with safe_open(path, "pt") as file:
            network.load_state_dict(
                {k: file.get_tensor(stored_as(k)) for k in network.state_dict()}
            )
