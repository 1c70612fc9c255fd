"""The soft edge of a mask through which the image was blanked.

Each pixel of such an edge mixes paint with the blanking color, which a fill would continue.
"""

from functools import partial

import numpy as np

from muralinpaint.io.colour import Levels
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.boundary_windows import sample_boundary_windows
from muralinpaint.io.masks.morphology import dilate_mask
from muralinpaint.io.rasters import Raster, map_rasters

_MAX_EDGE_WIDTH = 8
_MIN_STRENGTH, _MIN_TESTED_STRENGTH = 0.03, 0.2
"""Fractions of a mark's full strength."""
_MIN_PIXEL_COUNT = 40
_MIN_AGREEMENT = 0.85
_MIN_COLOR_SHIFT = 0.03


def _compute_strength(intensity: np.ndarray, background: float) -> np.ndarray:
    return np.abs(intensity.astype(np.float32) - background)


def _is_stained(colors: np.ndarray, edge: np.ndarray, unmarked: np.ndarray) -> bool:
    """Whether nearly all `edge` pixels differ in one direction from the nearest `unmarked` one."""
    from scipy.ndimage import distance_transform_edt

    rows, columns = distance_transform_edt(~unmarked, return_distances=False, return_indices=True)
    levels, colors = Levels.of(colors[unmarked]), np.nan_to_num(colors, posinf=0, neginf=0)
    shifts = levels.to_unit(colors[edge]) - levels.to_unit(colors[rows[edge], columns[edge]])
    median_shift = np.median(shifts, 0)
    agreement = (shifts * np.sign(median_shift) > 0).mean(0)
    return bool(((np.abs(median_shift) > _MIN_COLOR_SHIFT) & (agreement > _MIN_AGREEMENT)).any())


def _detect_stain(
    hole: np.ndarray, intensity: np.ndarray, colors: np.ndarray
) -> tuple[float, float] | None:
    """If a window's edges are stained, returns the mask's background and the minimum strength."""
    outside = intensity[dilate_mask(hole, 1) & ~hole]
    if not len(outside) or (outside == outside[0]).all():  # a hard edge
        return None
    background = float(np.median(intensity[~hole]))
    strength = _compute_strength(intensity, background)
    peak = float(strength[hole].max())
    edge = (strength > _MIN_TESTED_STRENGTH * peak) & dilate_mask(hole, _MAX_EDGE_WIDTH) & ~hole
    unmarked = (strength <= _MIN_STRENGTH * peak) & ~hole
    if min(edge.sum(), unmarked.sum()) < _MIN_PIXEL_COUNT or not _is_stained(
        colors, edge, unmarked
    ):
        return None
    return background, _MIN_STRENGTH * peak


def add_stained_edge(hole: Raster, intensity: Raster, image: ImageData) -> Raster:
    """Extends a thresholded mask over its soft edge, if the image is stained there.

    Args:
        hole: The boolean (height, width) mask.
        intensity: The (height, width) values that were thresholded.
        image: The image, of the same size.

    Returns:
        A boolean raster; `hole` itself if no stain is found.
    """
    stains = (
        _detect_stain(hole[window], intensity[window], image.color_channels[window])
        for window in sample_boundary_windows(hole)
    )
    if (stain := next(filter(None, stains), None)) is None:
        return hole
    background, min_strength = stain
    edge = map_rasters(
        lambda window: _compute_strength(window, background) > min_strength, intensity
    )
    nearby = map_rasters(partial(dilate_mask, radius=_MAX_EDGE_WIDTH), hole, halo=_MAX_EDGE_WIDTH)
    return map_rasters(lambda hole, edge, nearby: hole | (edge & nearby), hole, edge, nearby)
