"""Palette images, whose indices may be class numbers."""

from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps

from muralinpaint.io import rasters
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.binarization import SAMPLE_SIDE
from muralinpaint.io.masks.label_images import is_piecewise_constant, list_values
from muralinpaint.io.pictures import ImageSource
from muralinpaint.io.rasters import (
    Raster,
    cache_raster,
    compute_min_max,
    map_rasters,
    subsample_raster,
)

_MAX_BLACK_LEVEL = 16


def _get_palette(image: Image.Image) -> np.ndarray:
    """Returns the (256, 3) colors of a palette image, without decoding its pixels."""
    palette = np.zeros((256, 3), np.int32)
    if image.palette is not None:
        strip = Image.new("P", (1, 1))
        strip.putpalette(image.palette.palette, image.palette.rawmode or image.palette.mode)
        colors = np.reshape(strip.getpalette("RGB") or [], (-1, 3))
        palette[: len(colors)] = colors
    return palette


def _look_up_indices(colors: Raster, palette: np.ndarray) -> Raster:
    """Recovers the indices from a streamed image. A repeated color gets its first index."""
    weights = np.array([65536, 256, 1], np.int32)
    codes, indices = np.unique(palette @ weights, return_index=True)

    def look_up(window: np.ndarray) -> np.ndarray:
        rgb = window >> 8 * (window.dtype.itemsize - 1)
        positions = np.searchsorted(codes, np.broadcast_to(rgb, (*rgb.shape[:2], 3)) @ weights)
        return np.asarray(indices.astype(np.uint8).take(positions, mode="clip"))

    return cache_raster(map_rasters(look_up, colors))


def read_palette_indices(source: ImageSource, mask: ImageData) -> tuple[Raster, np.ndarray] | None:
    """Reads the indices that decoding replaced by colors.

    Args:
        source: The mask as it was passed.
        mask: The same mask, decoded.

    Returns:
        The uint8 (height, width) indices and the (256, 3) palette; None without a palette.
    """

    def read_indices(image: Image.Image) -> tuple[Raster, np.ndarray] | None:
        if image.mode != "P":
            return None
        palette = _get_palette(image)
        if mask.size[0] * mask.size[1] > rasters.LAZY_THRESHOLD_PIXELS:
            return _look_up_indices(mask.color_channels, palette), palette
        return np.asarray(ImageOps.exif_transpose(image)), palette

    if isinstance(source, Image.Image):
        return read_indices(source)
    if mask.path and (name := Image.registered_extensions().get(mask.path.suffix.lower())):
        # The plugin's constructor reads only the header, and has no limit on the image's size.
        # It raises SyntaxError for a layout that Pillow does not support.
        with suppress(SyntaxError), mask.path.open("rb") as file:
            return read_indices(Image.OPEN[name][0](file, str(mask.path)))
    return None


def has_class_indices(indices: Raster, palette: np.ndarray) -> bool:
    """Whether index 0 is the background of flat regions, rather than one color of a drawing."""
    if palette.any() and not np.ptp(palette, axis=1).any():
        return False  # a gray ramp, whose colors are the values
    low, high = compute_min_max(indices)
    if low != 0 or not is_piecewise_constant(indices, low, high, skip_high=high == 255):
        return False
    is_black = palette[[int(value) for value in list_values(indices)]].max(1) <= _MAX_BLACK_LEVEL
    is_most_frequent = np.bincount(subsample_raster(indices, SAMPLE_SIDE).ravel()).argmax() == 0
    return bool(is_black[0] or (is_most_frequent and not is_black.any()))
