"""Reads a request's guides. What each one needs is declared on its `GuideKind`."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.guides.base import GuideKind, Target
from muralinpaint.io.colour import to_rgb8
from muralinpaint.io.files import is_same_file
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.pictures import ImageSource, get_source_path, open_image
from muralinpaint.io.rasters import subsample_raster
from muralinpaint.options import GUIDE_DEPENDENT_OPTIONS
from muralinpaint.registry import build
from muralinpaint.restoration.overview import build_overview
from muralinpaint.restoration.request import Request
from muralinpaint.restoration.results.input_snapshot import InputSnapshot
from muralinpaint.restoration.results.records import describe_input
from muralinpaint.restoration.tile_source import TileSource

_COMPARED_SIDE = 1024
_MAX_COPY_DIFFERENCE = 24
"""In 8-bit units: what compression may change, and restoring a hole would exceed."""


@dataclass(frozen=True)
class LoadedGuides:
    """A request's guides, and what the record says of them."""

    source: TileSource
    """The image with the guides that provide any guidance."""
    record: dict[str, Any]
    """The entries that the guides add to the record."""
    input_records: dict[str, dict[str, Any]]
    input_paths: dict[str, Path]
    """This and `input_records` are by guide name."""
    input_files: tuple[Path, ...]
    """The request's input files, and any more that a guide read."""
    unused_names: frozenset[str] = frozenset()
    """The guides of `source` that apply to neither the fill nor retoned paint."""


def _is_copy(image: ImageData, source: ImageSource) -> bool:
    """Returns whether `source` shows `image`, damage included, in any file format."""
    if (path := get_source_path(source)) and (path.is_dir() or is_same_file(path, image.path)):
        return not path.is_dir()
    other = open_image(source, "guide")
    if other.size != image.size:
        return False
    first, second = (
        subsample_raster(to_rgb8(each), _COMPARED_SIDE).astype(int) for each in (other, image)
    )
    return bool((np.abs(first - second) > _MAX_COPY_DIFFERENCE).mean() < 1e-4)


def _check_guides(request: Request, kinds: dict[str, GuideKind]) -> None:
    used_options = {option for kind in kinds.values() for option in kind.options}
    for option, guide_name in GUIDE_DEPENDENT_OPTIONS.items():
        if request.options.get(option) is not None and option not in used_options:
            raise InputError(f"`{option}` is given without a `{guide_name}` to apply it to.")
    for name, kind in kinds.items():
        path = None if kind.is_text else get_source_path(request.guides[name])
        if is_same_file(path, request.image.path) and not kind.accepts_damaged_image(
            request.options
        ):
            advice = "".join(f", unless you pass `{option}`" for option in kind.options)
            raise InputError(
                f"The guide {name!r} is the damaged image, and would copy its damage{advice}."
            )


def load_guides(request: Request, source: TileSource) -> LoadedGuides:
    """Reads every guide of `request`, for the image that `source` holds.

    Raises:
        InputError: A guide is invalid, or an option needs a guide that is missing.
    """
    kinds: dict[str, GuideKind] = {name: build("guides", name) for name in request.guides}
    _check_guides(request, kinds)
    target = Target(
        request.image.size,
        partial(build_overview, source),
        list(request.inputs),
        {},
        request.options,
        request.mask,
        partial(_is_copy, request.image),
    )
    texts = {name: value for name, value in request.guides.items() if kinds[name].is_text}
    snapshot = InputSnapshot({k: v for k, v in request.guides.items() if k not in texts})
    values = {name: kind.read(request.guides[name], target) for name, kind in kinds.items()}
    guides = {name: (kinds[name], value) for name, value in values.items() if value is not None}
    input_records = snapshot.describe_inputs(target.files)
    input_records |= {name: describe_input(text, None) for name, text in texts.items()}
    return LoadedGuides(
        replace(source, guides=guides),
        target.record,
        input_records,
        snapshot.paths,
        tuple(target.files),
    )
