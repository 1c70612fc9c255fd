"""Turns a request and a model into a result. The guarantees of `restore` are enforced here."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from muralinpaint.errors import InputError, ModelError
from muralinpaint.io.rasters import find_nonzero_indices
from muralinpaint.models.base import Inpainter, Sampling
from muralinpaint.options import DEFAULT_TILE, MIN_TILE
from muralinpaint.restoration.guide_loader import load_guides
from muralinpaint.restoration.record_builder import ModelInfo, build_record
from muralinpaint.restoration.request import Request
from muralinpaint.restoration.results.result import Result
from muralinpaint.restoration.results.sparse_pixels import SparsePixels
from muralinpaint.restoration.tile_output import SparseAccumulator
from muralinpaint.restoration.tile_source import TileSource, make_tile_source
from muralinpaint.restoration.tile_stages import TileStages, get_default_sampling
from muralinpaint.restoration.tiled_inpainter import TiledInpainter
from muralinpaint.restoration.uncertainty import (
    CALIBRATED_SAMPLE_COUNTS,
    DEFAULT_COEFFICIENTS,
    Coefficients,
)
from muralinpaint.runtime.policy import Runtime


def _resolve_sampling(model: Inpainter, model_name: str, options: Mapping[str, Any]) -> Sampling:
    defaults = get_default_sampling(model)
    requested = Sampling(**{option: options.get(option) for option in vars(Sampling())})
    for option in requested.stated().keys() - defaults.stated().keys():
        raise InputError(f"The model {model_name!r} does not support the option {option!r}.")
    sampling = requested.over(defaults)
    if sampling.steps == 1 and requested.scheduler not in (None, defaults.scheduler):
        raise InputError(
            f"The scheduler {requested.scheduler!r} has no effect on a single step: pass `steps` "
            "(or a pipeline's `num_inference_steps`) of 2 or more."
        )
    return sampling


def _get_calibration(
    model: Inpainter, model_info: ModelInfo, sampling: Sampling, samples: int
) -> Coefficients | None:
    """The step count changes how candidates differ, so a fit holds for the default count only."""
    if samples < 2 or sampling.steps != model.defaults.steps:
        return None
    count = max(count for count in CALIBRATED_SAMPLE_COUNTS if count <= samples)
    return (model_info.calibration or {}).get(str(count))


def _convert_fill(
    request: Request, source: TileSource, flat_indices: np.ndarray, fill: SparseAccumulator
) -> SparsePixels:
    """Converts unit floats to the image's own dtype and value ranges."""
    images = np.empty(fill.images.shape, source.pixels.dtype)
    for index, channel in np.ndindex(len(images), len(source.value_ranges)):
        values = fill.images[index, :, channel]
        images[index, :, channel] = source.value_ranges[channel].from_unit(values, images.dtype)
    errors = fill.errors * np.float32(source.value_ranges[0].white - source.value_ranges[0].black)
    candidates = list(images[: request.options.get("samples") or 1])
    return SparsePixels(
        request.image, source.value_ranges, flat_indices, images[-1], candidates, list(errors)
    )


def _run_with_tile_fallback(
    inpainter: TiledInpainter, source: TileSource, flat_indices: np.ndarray, may_shrink: bool
) -> tuple[TiledInpainter, SparseAccumulator, int]:
    """Inpaints, halving the tile size while one tile exceeds the device's memory."""
    model, runtime = inpainter.stages.model, inpainter.stages.runtime
    while True:
        try:
            with runtime.apply_settings(model.networks() if runtime.compile else ()):
                return inpainter, *inpainter.inpaint(source, flat_indices)
        except torch.OutOfMemoryError as error:
            if not may_shrink or inpainter.tile_size // 2 < MIN_TILE:
                raise ModelError(
                    f"{runtime.device} has too little free memory for a tile of "
                    f"{inpainter.tile_size} px: free some, or choose another tile or device."
                ) from error
        inpainter = replace(inpainter, tile_size=inpainter.tile_size // 2)


def run_restoration(
    model: Inpainter, model_info: ModelInfo, runtime: Runtime, request: Request
) -> Result:
    """Restores with a trained model that is on the runtime's device and can use the guides."""
    options = request.options
    sampling, samples = (
        _resolve_sampling(model, model_info.name, options),
        options.get("samples") or 1,
    )
    calibration = _get_calibration(model, model_info, sampling, samples)
    inpainter = TiledInpainter(
        TileStages(model, runtime, sampling, samples),
        options.get("seed") or 0,
        options.get("tile") or DEFAULT_TILE,
        options.get("batch"),
        options.get("progress"),
        calibration or DEFAULT_COEFFICIENTS,
    )
    flat_indices = find_nonzero_indices(request.mask)
    source = make_tile_source(request.image, request.mask)
    if request.faded is None:
        guides, retoned = load_guides(request, source), None
    else:
        from muralinpaint.restoration.retoning.preparation import retone_source  # imports SciPy

        guides, retoned = retone_source(request, source, request.faded, flat_indices)
    source, input_paths = guides.source, request.input_paths | guides.input_paths
    may_shrink = options.get("tile") is None
    inpainter, fill, tile_count = _run_with_tile_fallback(
        inpainter, source, flat_indices, may_shrink
    )
    record = build_record(
        request,
        model_info,
        guides,
        inpainter,
        tile_count=tile_count,
        replaced_count=len(flat_indices),
        is_calibrated=calibration is not None,
    )
    pixels = replace(_convert_fill(request, source, flat_indices, fill), retoned=retoned)
    input_paths |= {"model folder": model_info.directory} if model_info.directory else {}
    return Result(
        pixels,
        request.render_options,
        record,
        input_paths,
        guides.input_files,
        loaded_guides=source.guides,
    )
