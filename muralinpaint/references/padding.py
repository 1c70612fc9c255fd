"""Detects padding in a reference: the fill of a rotated scan, or the margin of a printed plate."""

import cv2
import numpy as np

from muralinpaint.references.image_ops import dilate_mask
from muralinpaint.references.refinement import LumaImage

_FLOOD_TOLERANCE = 10 / 255
_FLOOD_FLAGS = 4 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | (1 << 8)
_MIN_AREA = 16
_MAX_MORE_EXTREME_FRACTION = 0.03
_PAINT_QUANTILE = 0.15
_EDGE_RADIUS = 3


def exclude_padding(image: LumaImage, reference: LumaImage, homography: np.ndarray) -> LumaImage:
    """Returns `reference` with zero weight on its padding.

    Padding is a uniform area at a corner that is darker, or lighter, than nearly all the rest,
    unless `image` is just as extreme there. `homography` maps `image` approximately to `reference`.
    """
    smoothed = cv2.blur(reference.values, (3, 3))
    height, width = smoothed.shape
    weights = reference.weights
    flooded = np.zeros((height + 2, width + 2), np.uint8)
    areas = []
    for x, y in ((0, 0), (width - 1, 0), (0, height - 1), (width - 1, height - 1)):
        if flooded[y + 1, x + 1]:
            continue
        before = flooded[1:-1, 1:-1].copy()
        tolerance = (_FLOOD_TOLERANCE,)
        count = cv2.floodFill(smoothed, flooded, (x, y), (0,), tolerance, tolerance, _FLOOD_FLAGS)[
            0
        ]
        if count >= _MIN_AREA:
            areas.append((smoothed[y, x], flooded[1:-1, 1:-1] > before))
    others = smoothed[::3, ::3][flooded[1:-1:3, 1:-1:3] == 0]
    for sign in (1, -1):  # dark padding, then light
        extreme = [
            area
            for value, area in areas
            if np.count_nonzero(sign * others < sign * value)
            < _MAX_MORE_EXTREME_FRACTION * len(others)
        ]
        if not extreme:
            continue
        padding = np.any(extreme, 0)
        warped = LumaImage(padding.astype(np.float32), weights).warp(homography, image.values.shape)
        overlap = image.weights * warped.weights > 0
        paint, under_padding = sign * image.values[overlap], warped.values[overlap] > 0.5
        if under_padding.any() and not under_padding.all():
            limit = np.quantile(paint[~under_padding][::7], _PAINT_QUANTILE)
            if np.median(paint[under_padding]) <= limit:
                continue
        weights = weights * ~dilate_mask(padding, _EDGE_RADIUS)
    return LumaImage(reference.values, weights)
