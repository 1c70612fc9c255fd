"""Reads and validates the inputs of a restoration, before a model is loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from muralinpaint.config import validate_and_call
from muralinpaint.errors import InputError
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.loader import load_damage_mask
from muralinpaint.io.pictures import ImageSource, get_source_path, open_image
from muralinpaint.io.rasters import Raster, lazily
from muralinpaint.options import GUIDE_OPTIONS, Options
from muralinpaint.restoration.results.input_snapshot import InputSnapshot
from muralinpaint.restoration.results.render_options import RenderOptions
from muralinpaint.restoration.retoning.masks import FadedMasks, load_faded_masks

DAMAGE_MASK_OPTIONS = ("damage", "mask_color", "labels", "grow")


@dataclass(frozen=True)
class Request:
    """An image, its mask at the same size, the guides' unread sources, and the options."""

    image: ImageData
    mask: Raster
    guides: dict[str, Any]
    options: Options
    render_options: RenderOptions
    input_records: dict[str, dict[str, Any]]
    """The record's entries for the inputs that are not guides, as they were read, by role."""
    input_paths: dict[str, Path]
    """The paths of those that are files, by role."""
    inputs: tuple[Path, ...]
    """Every input file, which no output may replace."""
    faded: FadedMasks | None = None


def collect_guides(options: Options) -> dict[str, Any]:
    """Returns each given guide's source by name, from `guides` and from its own option."""
    guides = {
        name: value for name, value in (options.get("guides") or {}).items() if value is not None
    }
    for name in GUIDE_OPTIONS:
        if (value := options.get(name)) is not None:
            if name in guides:
                raise InputError(
                    f"The guide {name!r} is given twice: as an option, and in `guides`."
                )
            guides[name] = value
    return guides


def _load_optional_mask(image: ImageData, mask: ImageSource | None, options: Options) -> Raster:
    if mask is not None:
        return load_damage_mask(image, mask, options)
    if options.get("faded") is None:
        raise InputError("The mask is missing: pass `mask`, `faded` or both.")
    for name in DAMAGE_MASK_OPTIONS:
        if options.get(name) not in (None, 0):
            advice = " Use `faded_labels` for the classes of `faded`." * (name == "labels")
            raise InputError(f"`{name}` applies to the damage mask, and none is given.{advice}")
    for name in sorted(collect_guides(options).keys() - {"reference"}):
        raise InputError(
            f"`{name}` guides the fill of the damage mask, and none is given: pass `mask`, or "
            f"omit `{name}`. Of the guides, only `reference` applies to `faded`."
        )
    if options.get("protect") is None and options.get("protect_labels") is not None:
        raise InputError("`protect_labels` needs a mask: pass `protect` as well.")
    empty = np.broadcast_to(False, image.size)
    return lazily(image.size, empty.dtype, lambda *window: empty[window].copy())


def read_request(
    image: ImageSource, mask: ImageSource | None, raw_options: Mapping[str, Any]
) -> Request:
    """Reads and checks the inputs of a restoration."""
    options = validate_and_call(Options, raw_options, "restore")
    guides = collect_guides(options)
    masks = {"mask": mask, "protect": options.get("protect"), "faded": options.get("faded")}
    snapshot = InputSnapshot({"image": image, **masks})
    image_data = open_image(image)
    dtype = image_data.pixels.dtype
    if dtype.kind != "f" and (dtype.kind != "u" or dtype.itemsize > 2):
        raise InputError(f"The image has {dtype} values: expected uint8, uint16 or floats.")
    if isinstance(image_data.pixels, np.ndarray) and not isinstance(image, str | Path):
        # The result is built from these pixels later, when the caller may have changed theirs.
        image_data = replace(image_data, pixels=image_data.pixels.copy())
    damage_mask = _load_optional_mask(image_data, mask, options)
    faded = load_faded_masks(image_data, mask, damage_mask, options)
    sources = (*masks.values(), *guides.values())
    input_files = tuple(filter(None, (image_data.path, *map(get_source_path, sources))))
    render_options = RenderOptions.from_options(options).validate(
        options.get("samples") or 1, damage_mask
    )
    records = snapshot.describe_inputs()
    return Request(
        image_data,
        damage_mask,
        guides,
        options,
        render_options,
        records,
        snapshot.paths,
        input_files,
        faded,
    )
