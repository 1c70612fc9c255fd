"""Damage that is painted in one color on a copy of the image."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import ImageColor

from muralinpaint.errors import InputError
from muralinpaint.io.colour import to_rgb8
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.morphology import dilate_mask
from muralinpaint.io.rasters import (
    Raster,
    cache_raster,
    count_nonzero,
    map_rasters,
    subsample_raster,
)

# In 8-bit units. Soft brushes and JPEG both leave an edge that only approximates the color.
_EXACT_TOLERANCE, _NOISE_LEVEL = 12, 24
_EDGE_WIDTH = 2
_MAX_STROKE_WIDTH = 96
_MIN_OPACITY = 0.2


def _parse_color(color: str | Sequence[int]) -> np.ndarray:
    try:
        text = color if isinstance(color, str) else ",".join(map(str, color))
        rgb = ImageColor.getcolor(f"rgb({text})" if text[:1].isdigit() else text, "RGB")
        if np.max(rgb) > 255:
            raise ValueError
    except ValueError:
        raise InputError(
            f"Invalid mask_color {color!r}: expected a CSS name, '#ff0000' or 255,0,0."
        ) from None
    return np.array(rgb, np.int16)


def _compute_distance(rgb: np.ndarray, other: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(np.abs(rgb.astype(np.int16) - other), -1, 0)
    return np.asarray(np.maximum(np.maximum(red, green), blue))


def _match_color(color: np.ndarray, copy: np.ndarray) -> np.ndarray:
    distance = _compute_distance(copy, color)
    exact = distance <= _EXACT_TOLERANCE
    if not exact.any():
        return exact
    from scipy.ndimage import minimum_filter  # slow to import

    # An edge pixel counts if it is clearly closer to the color than every pixel just outside it.
    edge = dilate_mask(exact, _EDGE_WIDTH)
    outside_distance = minimum_filter(np.where(edge, 255, distance), 4 * _EDGE_WIDTH + 1)
    soft = edge & ~exact & (distance < 0.8 * outside_distance)
    # The fainter pixels of a soft edge are tinted too, though none passes that test alone.
    return np.asarray(exact | soft | (dilate_mask(exact, 1) & dilate_mask(soft, _EDGE_WIDTH)))


def _match_blend(color: np.ndarray, copy: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Marks where `copy` is `original` blended with `color`, at any opacity."""
    painted = _compute_distance(copy, original) > _NOISE_LEVEL
    before = original[painted].astype(np.float32)
    change, full_change = copy[painted] - before, color - before
    projection, squared_norm = (change * full_change).sum(1), np.square(full_change).sum(1)
    squared_cosine = np.square(projection) / np.maximum(squared_norm * np.square(change).sum(1), 1)
    # JPEG keeps a thin stroke's luma but little of its chroma, so a large change may deviate more.
    is_aligned = squared_cosine > np.where(np.abs(change).max(1) > 3 * _NOISE_LEVEL, 0.25, 0.7)
    painted[painted] = is_aligned & (projection > _MIN_OPACITY * squared_norm)
    distance = _compute_distance(copy, color)
    exact = distance <= _EXACT_TOLERANCE
    if not painted.any() or not (exact & ~painted).any():
        return painted
    from scipy import ndimage

    # Over plaster of nearly that color, a stroke changes little, or only its outline.
    faint = exact & (2 * distance < _compute_distance(original, color))
    painted = ndimage.binary_propagation(painted, mask=painted | faint)
    enclosed = ndimage.binary_fill_holes(dilate_mask(painted, _EDGE_WIDTH))
    return np.asarray(painted | (exact & enclosed))


def _is_copy(first: Raster, second: Raster) -> bool:
    distance = _compute_distance(subsample_raster(first, 256), subsample_raster(second, 256))
    return bool(np.median(distance) < _NOISE_LEVEL / 2)


def find_keyed_pixels(copy: ImageData, image: ImageData, color: str | Sequence[int]) -> Raster:
    """Finds where `copy` was painted with `color`.

    Args:
        copy: The painted copy.
        image: The image. If it is the unpainted original, its own pixels of `color` are not marked.
        color: A CSS color, or (red, green, blue) in [0, 255].

    Returns:
        A boolean raster of the copy's size.

    Raises:
        InputError: `color` is invalid, is absent, or is nearly all in the original too.
    """
    rgb, painted = _parse_color(color), to_rgb8(copy)
    matches = cache_raster(map_rasters(partial(_match_color, rgb), painted, halo=4 * _EDGE_WIDTH))
    match_count = count_nonzero(matches)
    if copy.size == image.size and _is_copy(painted, original := to_rgb8(image)):
        added = cache_raster(
            map_rasters(partial(_match_blend, rgb), painted, original, halo=_MAX_STROKE_WIDTH)
        )
        if (added_count := count_nonzero(added)) > 0.02 * match_count:
            return added
        if added_count:
            raise InputError(
                f"Nearly all pixels of mask_color={color!r} have that color in the image too: "
                "paint in another color, or pass the painted copy as the image as well."
            )
    if not match_count:
        raise InputError(f"The mask has no pixels of mask_color={color!r}.")
    return matches
