"""Builds the record of a restoration from its request, its model and its run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from muralinpaint.io.digests import compute_digest
from muralinpaint.restoration.guide_loader import LoadedGuides
from muralinpaint.restoration.request import Request
from muralinpaint.restoration.results.records import FORMAT, get_versions
from muralinpaint.restoration.tiled_inpainter import TiledInpainter
from muralinpaint.restoration.uncertainty import Coefficients


@dataclass(frozen=True)
class ModelInfo:
    """The metadata of a model, for the record and the uncertainty."""

    name: str
    pipeline: str
    identity: Mapping[str, Any]
    plugins: tuple[str, ...]
    directory: Path | None
    calibration: Mapping[str, Coefficients] | None


def _describe_settings(request: Request, inpainter: TiledInpainter) -> dict[str, Any]:
    options: Mapping[str, Any] = request.options
    mask_color, points = options.get("mask_color"), options.get("reference_points")
    return {
        "damage": options.get("damage"),
        "mask_color": list(mask_color) if isinstance(mask_color, tuple) else mask_color,
        "grow": options.get("grow") or 0,
        "labels": options.get("labels"),
        "faded_labels": options.get("faded_labels"),
        "protect_labels": options.get("protect_labels"),
        "reference_points": None if points is None else np.array(points).tolist(),
        "seed": inpainter.seed,
        "samples": inpainter.stages.candidate_count,
        **vars(inpainter.stages.sampling),
        "tile": inpainter.tile_size,
        "batch": inpainter.batch_size,
        "precision": inpainter.stages.runtime.precision,
        "compile": inpainter.stages.runtime.compile,
    }


def build_record(
    request: Request,
    model_info: ModelInfo,
    guides: LoadedGuides,
    inpainter: TiledInpainter,
    *,
    tile_count: int,
    replaced_count: int,
    is_calibrated: bool,
) -> dict[str, Any]:
    """Returns the entries that hold for every rendering, after `inpainter` has run."""
    stages, (height, width) = inpainter.stages, request.image.size
    return {
        "format": FORMAT,
        "model": model_info.name,
        **({"model_folder": {"name": model_info.directory.name}} if model_info.directory else {}),
        "pipeline": model_info.pipeline,
        "weights_sha256": model_info.identity["weights"],
        "configuration_sha256": compute_digest(
            [{**model_info.identity, "weights": None}, model_info.calibration]
        ),
        "trained_model": stages.model.learned,
        "inputs": request.input_records | guides.input_records,
        "settings": _describe_settings(request, inpainter),
        "guides": sorted(guides.source.guides.keys() - guides.unused_names),
        **guides.record,
        **({"calibrated": is_calibrated} if stages.candidate_count > 1 else {}),
        "versions": get_versions(*model_info.plugins),
        "device": str(stages.runtime.device),
        "processor": stages.runtime.hardware.name,
        "threads": torch.get_num_threads(),
        "tiles": tile_count,
        **({"rim_colour_ignored": True} if guides.source.has_chroma_bleed else {}),
        **inpainter.retry_counts,
        "height": height,
        "width": width,
        "replaced_pixels": replaced_count,
        "replaced_share": replaced_count / (height * width),
    }
