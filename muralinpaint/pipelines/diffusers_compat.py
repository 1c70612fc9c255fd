"""Translates diffusers' call arguments: option names, batches, generators and step callbacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from muralinpaint.diffusion.sampling import active_step_callback
from muralinpaint.errors import ConfigError, InputError
from muralinpaint.options import GUIDE_OPTIONS
from muralinpaint.restoration.request import Request, read_request
from muralinpaint.restoration.results.result import Result

if TYPE_CHECKING:
    from muralinpaint.pipelines.base import Pipeline

type CallbackOnStepEnd = Callable[[Any, int, Tensor, dict[str, Tensor]], Mapping[str, Any] | None]

_PER_IMAGE_ARGUMENTS = ("image", "mask", "generator", "protect", "faded", *GUIDE_OPTIONS)
_MAX_CHANNELS = 4
_UNSUPPORTED_ARGUMENTS = {
    "strength": "a hole is always sampled from pure noise",
    "negative_prompt": "guidance is relative to no prompt",
    "output_type": "`.images` are PIL images, and `.image` is an array",
    "height": "an image is restored at its own resolution",
    "width": "an image is restored at its own resolution",
}


@dataclass(frozen=True)
class BatchResult:
    """What a pipeline returns for a list, a batched array or tensor, or `num_images_per_prompt`."""

    results: list[Result]
    """One for each output image, in input order."""

    @property
    def images(self) -> list[Image.Image]:
        """One 8-bit PIL image for each of `results`."""
        return [image for result in self.results for image in result.images]


def reject_unsupported_arguments(options: Mapping[str, Any]) -> None:
    """Raises a `ConfigError` with the reason for a diffusers argument that has no meaning here."""
    for name, reason in _UNSUPPORTED_ARGUMENTS.items():
        if name in options:
            raise ConfigError(f"Unknown pipeline option {name!r}: {reason}.")


def merge_alias(arguments: dict[str, Any], name: str, alias: str, value: Any) -> None:
    """Sets `arguments[name]` to `value`, which was passed as `alias`, unless that is None.

    Raises:
        InputError: Both names were passed.
    """
    if value is not None:
        if arguments.get(name) is not None:
            raise InputError(f"`{alias}` and `{name}` set the same argument: pass only one.")
        arguments[name] = value


def _split_batch(value: Any, mask_count: int = 0) -> list[Any] | None:
    """Returns the items of a batch, or None for a single item.

    A 3-D array is one image with channels, unless its shape is (`mask_count`, height, width).
    """
    if isinstance(value, list | tuple):
        return list(value)
    if not isinstance(value, np.ndarray | Tensor) or value.ndim < 3 or len(value) == 1:
        return None
    is_mask_batch = len(value) == mask_count and value.shape[2] > _MAX_CHANNELS
    return list(value) if value.ndim == 4 or is_mask_batch else None


def _split_arguments(arguments: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """Returns the arguments for each image of a batch, or None if no argument is a batch.

    Raises:
        InputError: A batch is empty, or two have different lengths.
    """
    image_count = len(_split_batch(arguments["image"]) or ())
    mask_counts = dict.fromkeys(("mask", "protect", "faded", "lines"), image_count)
    batches = {
        name: items
        for name in _PER_IMAGE_ARGUMENTS
        if (items := _split_batch(arguments.get(name), mask_counts.get(name, 0))) is not None
    }
    if not batches:
        return None
    lengths = {name: len(items) for name, items in batches.items()}
    count = max(lengths.values())
    if not count or not set(lengths.values()) <= {1, count}:
        raise InputError(f"The batches have lengths {lengths}: expected one positive length, or 1.")
    return [
        {**arguments, **{name: items[index % len(items)] for name, items in batches.items()}}
        for index in range(count)
    ]


def _split_by_output_generators(arguments: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """Returns the arguments for each output if each has its own generator, as in diffusers."""
    generators, sample_count = arguments["generator"], arguments["samples"]
    single = {**arguments, "generator": None, "samples": None}
    items = _split_arguments(single) or [single]
    if not isinstance(generators, list | tuple) or len(generators) == len(items):
        return None
    if len(generators) != len(items) * sample_count:
        raise InputError(
            f"`generator` has {len(generators)} items: expected one for each of the {len(items)} "
            f"images, or for each of the {sample_count} outputs of each."
        )
    return [{**items[i // sample_count], "generator": each} for i, each in enumerate(generators)]


def _draw_seed(generator: object) -> int | None:
    """Returns the next seed from a `torch.Generator`, whose state advances; None for None."""
    if generator is None:
        return None
    if not isinstance(generator, torch.Generator):
        raise InputError(
            f"`generator` is a {type(generator).__name__}: expected a torch.Generator, or a list "
            "of them. For an integer, use `seed`."
        )
    return int(torch.randint(2**31, (), generator=generator, device=generator.device))


@dataclass
class _StepCallbackAdapter:
    """Calls a diffusers-style `callback_on_step_end` from the sampling loop."""

    pipeline: Pipeline
    callback: CallbackOnStepEnd
    has_changed_latents: bool = False

    def __call__(self, index: int, timestep: Tensor, sample: Tensor) -> Tensor:
        tensors = {"latents": sample.clone()}
        with active_step_callback.set(None):  # the callback may run a pipeline itself
            returned = self.callback(self.pipeline, index, timestep, tensors)
        if vars(self.pipeline).pop("_interrupt", False):
            raise InputError(
                "`callback_on_step_end` set `_interrupt`, but partly denoised tiles are not a "
                "restoration. To cancel a call, raise an exception in the callback."
            )
        outputs = {**tensors, **returned} if isinstance(returned, Mapping) else tensors
        latents = outputs.pop("latents")
        is_valid = isinstance(latents, Tensor) and latents.shape == sample.shape
        if outputs or not is_valid or not isinstance(returned, Mapping | None):
            raise InputError(
                "`callback_on_step_end` must return None, or a dict whose only key is 'latents', "
                f"with a tensor of shape {tuple(sample.shape)}."
            )
        latents = latents.to(sample)
        self.has_changed_latents |= not torch.allclose(latents, sample, 0, 0, equal_nan=True)
        return latents


def _run_request(
    pipeline: Pipeline, request: Request, callback: CallbackOnStepEnd | None
) -> Result:
    if callback is None:
        return pipeline.run_request(request)
    if not callable(callback):
        raise InputError(f"`callback_on_step_end` is {callback!r}: expected a function.")
    pipeline.check_ready(*request.guides)
    pipeline.require_schedule("`callback_on_step_end`")
    adapter = _StepCallbackAdapter(pipeline, callback)
    with active_step_callback.set(adapter):
        result = pipeline.run_request(request)
    note = {"latents_changed_by_callback": True} if adapter.has_changed_latents else {}
    return replace(result, base_record={**result.base_record, **note})


def call_pipeline(
    pipeline: Pipeline,
    arguments: dict[str, Any],
    callback: CallbackOnStepEnd | None,
    return_candidates: bool,
) -> Result | BatchResult:
    """Validates every image's inputs, and then restores each.

    Args:
        pipeline: The pipeline that was called.
        arguments: `image`, `mask`, `generator` and the options of `restore`.
        callback: The value of `callback_on_step_end`.
        return_candidates: Whether each candidate is an output, in place of the best estimate.
    """
    if arguments["mask"] is None and arguments.get("faded") is None:
        raise InputError("The mask is missing: pass `mask` or `mask_image`.")
    for name in ("candidate", "picks"):
        if return_candidates and arguments.get(name) is not None:
            raise InputError(
                f"`{name}` selects among candidates, and `num_images_per_prompt` returns them all: "
                "pass `samples` in its place."
            )
    if return_candidates and (batch := _split_by_output_generators(arguments)):
        return_candidates = False
    else:
        batch = _split_arguments(arguments)
    requests = []
    for item in batch or [arguments]:
        merge_alias(item, "seed", "generator", _draw_seed(item.pop("generator")))
        requests.append(read_request(item.pop("image"), item.pop("mask"), item))
    results = [_run_request(pipeline, request, callback) for request in requests]
    if return_candidates:
        return BatchResult([each for result in results for each in result.candidates])
    return BatchResult(results) if batch else results[0]
