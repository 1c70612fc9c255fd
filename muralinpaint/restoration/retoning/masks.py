"""Reads the `faded` mask."""

from dataclasses import dataclass

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.io.files import is_same_file
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.loader import load_mask, load_protect_mask
from muralinpaint.io.masks.spec import MaskSpec
from muralinpaint.io.pictures import ImageSource, get_source_path
from muralinpaint.io.rasters import Raster, cache_raster, compute_min_max, map_rasters
from muralinpaint.options import Options


@dataclass(frozen=True)
class FadedMasks:
    """Boolean (height, width) rasters."""

    retoned: Raster
    """The faded pixels that are neither damaged nor protected."""
    unreliable: Raster
    """The pixels that are faded or damaged, and so show nothing of the original tone."""


def _check_shared_source(mask: ImageSource | None, options: Options) -> None:
    faded = options["faded"]
    for role, source, labels_option in (
        ("mask", mask, "labels"),
        ("protect", options.get("protect"), "protect_labels"),
    ):
        is_shared = source is faded or is_same_file(get_source_path(source), get_source_path(faded))
        if is_shared and any(options.get(key) is None for key in (labels_option, "faded_labels")):
            raise InputError(
                f"`{role}` and `faded` are the same mask, which leaves nothing to retone: pass "
                f"{labels_option}= and faded_labels= to select different classes, or omit `{role}`."
            )


def load_faded_masks(
    image: ImageData, mask: ImageSource | None, damage: Raster, options: Options
) -> FadedMasks | None:
    """Reads the option `faded`, or returns None if it is not set.

    Args:
        image: The image to restore.
        mask: The source of the damage mask, if there is one.
        damage: The pixels that will be replaced.
        options: The validated options.

    Raises:
        InputError: The mask is unusable, the options conflict, or no intact pixel is left.
    """
    labels = options.get("faded_labels")
    if options.get("faded") is None:
        if labels is not None:
            raise InputError(f"faded_labels={labels!r} needs a mask: pass faded= as well.")
        return None
    _check_shared_source(mask, options)
    check_white = options.get("damage") == "black"
    faded = load_mask(image, options["faded"], MaskSpec("faded", labels), check_white=check_white)
    unreliable = cache_raster(map_rasters(np.logical_or, faded, damage))
    if compute_min_max(unreliable)[0]:
        raise InputError(
            "`faded` and the mask cover the whole image: expected unfaded paint to match."
        )
    if options.get("protect") is not None:
        faded = map_rasters(
            np.greater, faded, load_protect_mask(options["protect"], image, options)
        )
    return FadedMasks(map_rasters(np.greater, faded, damage), unreliable)
