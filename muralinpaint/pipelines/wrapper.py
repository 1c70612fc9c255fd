"""`wrap`, which runs an external model with the library's file handling and tiling."""

import os
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import torch

from muralinpaint.config import PositiveInt, validate_and_call
from muralinpaint.errors import InputError, OutputError
from muralinpaint.io.digests import compute_digest
from muralinpaint.models.external import CallableInpainter, DiffusersInpainter
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.runtime.hardware import choose_device
from muralinpaint.zoo.digests import compute_code_digest, compute_module_digest


class WrappedPipeline(Pipeline):
    """The pipeline that `wrap` returns. Its model changes device only on request."""

    kind = "wrapped"
    learns = False
    model: CallableInpainter

    def __init__(self, model: CallableInpainter, name: str) -> None:
        super().__init__()
        self.model, self.name, self.innate_guides = model, name, model.guides

    @property
    def config(self) -> Mapping[str, Any]:
        """The settings that are passed to the wrapped model, read-only."""
        return MappingProxyType(self.model.settings)

    def move_to_device(self, requested_device: str | torch.device | None) -> torch.device:
        wrapped: Any = self.model.wrapped[0]
        if isinstance(self.model, DiffusersInpainter):
            device = (
                wrapped.device
                if requested_device is None
                else wrapped.to(choose_device(requested_device)).device
            )
            return torch.device("cpu") if device.type == "meta" else device
        if choose_device(requested_device or "cpu").type != "cpu":
            raise InputError(f"The model {self.name!r} is a function, and selects its own device.")
        return torch.device("cpu")

    def _compute_weights_digest(self) -> str | None:
        wrapped: Any = self.model.wrapped[0]
        components = getattr(wrapped, "components", {"": wrapped}).values()
        digests = [
            compute_module_digest(each) for each in components if isinstance(each, torch.nn.Module)
        ]
        return compute_digest(digests) if digests else None

    def get_identity(self) -> dict[str, Any]:
        """Covers its name, code, settings and weights, but no other state of the callable."""
        wrapped: Any = self.model.wrapped[0]
        return {
            "name": self.name,
            "code": compute_code_digest(wrapped if hasattr(wrapped, "__code__") else type(wrapped)),
            "settings": {**self.model.settings},
            "reach": [self.model.multiple, self.model.context],
            "weights": self._compute_weights_digest(),
        }

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        raise OutputError(f"The model {self.name!r} is wrapped: save it with its own library.")


def _get_tile_geometry(multiple: PositiveInt, context: PositiveInt) -> tuple[int, int]:
    return multiple, context


def wrap(
    inpainter: Callable[..., Any],
    name: str | None = None,
    *,
    multiple: int | None = None,
    context: int | None = None,
    learned: bool = True,
    smooth_estimate: bool = False,
    **settings: Any,
) -> Pipeline:
    """Makes a pipeline from a diffusers inpainting pipeline, or from any function.

    Args:
        inpainter: The pipeline, or a function of a uint8 (height, width, 3) tile, whose hole is
            filled smoothly, and a boolean mask. It returns an array, tensor or PIL image.
        name: The model's name in records. Default: that of the function or class.
        multiple: A tile's height and width are multiples of this. Default: 1; 64 for diffusers.
        context: A tile's border around the damage, in pixels. Default: 48; 128 for diffusers.
        learned: Whether saved images declare that a trained model made the fill.
        smooth_estimate: Whether its fill gets synthesized texture, `colors` and `reference`.
        **settings: Keyword arguments for every call of `inpainter`.

    Raises:
        InputError: `inpainter` is not callable.
        ConfigError: A diffusers pipeline does not inpaint, or does not accept a setting.
    """
    if not callable(inpainter):
        raise InputError(f"`inpainter` is a {type(inpainter).__name__}: expected a callable.")
    # By name, since importing diffusers for `isinstance` takes seconds.
    is_diffusers = any(base.__name__ == "DiffusionPipeline" for base in type(inpainter).__mro__)
    geometry = {"multiple": 64, "context": 128} if is_diffusers else {"multiple": 1, "context": 48}
    geometry |= {
        k: v for k, v in {"multiple": multiple, "context": context}.items() if v is not None
    }
    model = (DiffusersInpainter if is_diffusers else CallableInpainter)(
        inpainter, settings, *validate_and_call(_get_tile_geometry, geometry, "wrap")
    )
    model.learned, model.smooth_estimate = learned, smooth_estimate
    return WrappedPipeline(model, name or getattr(inpainter, "__name__", type(inpainter).__name__))
