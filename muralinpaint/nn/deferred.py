"""Postpones the construction of a submodule, and its slow imports, until it first runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from muralinpaint.errors import ModelError, summarize_error
from muralinpaint.runtime.random_state import isolate_construction

_is_deferring = ContextVar("is_deferring", default=False)


@contextmanager
def defer_construction() -> Iterator[None]:
    """Makes `build_or_defer` return placeholders in this block.

    Use it only to load a trained model for inference: the order of the model's parameters changes
    when a placeholder is replaced.
    """
    with _is_deferring.set(True):
        yield


class DeferredModule(nn.Module):
    """A placeholder that holds a module's parameters under their own names."""

    def __init__(self, build: Callable[[], nn.Module]) -> None:
        super().__init__()
        self._build = build

    def allocate_parameters(self, weights: Mapping[str, Tensor], prefix: str) -> None:
        """Registers an uninitialized parameter for each of `weights` under `prefix`."""
        for key in (key for key in weights if key.startswith(prefix)):
            *path, name = key.removeprefix(prefix).split(".")
            parent: nn.Module = self
            for child in path:
                if not hasattr(parent, child):
                    parent.add_module(child, nn.Module())
                parent = parent.get_submodule(child)
            with torch.inference_mode(False):
                values = torch.empty_like(weights[key], dtype=torch.float32)
                parent.register_parameter(name, nn.Parameter(values))

    def materialize(self, device: torch.device) -> nn.Module:
        """Returns the real module on `device`, with these parameters.

        Raises:
            ModelError: The parameters' names or shapes are not the module's.
        """
        with isolate_construction():
            # The memory format is that of `Pipeline.build_model`, since it affects rounding.
            module = self._build().train(self.training)
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            try:
                module.load_state_dict(self.state_dict())
            except RuntimeError as error:
                raise ModelError(f"Invalid model weights: {summarize_error(error)}.") from error
        return module


def build_or_defer(build: Callable[[], nn.Module]) -> nn.Module:
    """Returns `build()`, or under `defer_construction` a `DeferredModule` for it."""
    return DeferredModule(build) if _is_deferring.get() else build()
