"""The color method: marks pixels whose color is close to a sample's. It needs no weights."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.color import rgb2lab

from muralinpaint.detection.geometry import Point, make_pixel_box
from muralinpaint.detection.morphology import (
    EIGHT_CONNECTED,
    draw_disks,
    keep_seeded_regions,
    remove_small_regions,
)
from muralinpaint.io.rasters import Raster, subsample_raster

RADIUS = 16
"""`match_colors` at a pixel depends only on pixels within this distance."""

_MIN_AREA = 6
_SAMPLE_RADIUS = 1
_SURVEY_SIDE = 256
# Lightness has half weight: plaster is unevenly lit and soiled, but keeps its hue.
_LAB_WEIGHTS = np.array([0.5, 1, 1], np.float32)


def convert_to_lab(rgb: np.ndarray) -> np.ndarray:
    """Converts uint8 (..., 3) sRGB to float32 CIELAB, with lightness at half weight."""
    return np.asarray(rgb2lab(rgb / np.float32(255)) * _LAB_WEIGHTS)


def compute_colors(rgb: np.ndarray) -> np.ndarray:
    """Returns `convert_to_lab` of (height, width, 3), with sensor and JPEG noise blurred."""
    return np.asarray(ndimage.gaussian_filter(convert_to_lab(rgb), (0.7, 0.7, 0), radius=2))


def sample_colors(rgb: Raster, points: Sequence[Point]) -> np.ndarray:
    """Returns the median color around each point, as (count, 3)."""
    colors = []
    for x, y in points:
        rows, columns = (
            slice(max(0, center - _SAMPLE_RADIUS), center + _SAMPLE_RADIUS + 1) for center in (y, x)
        )
        colors.append(np.median(compute_colors(rgb[rows, columns]), (0, 1)))
    return np.array(colors, np.float32).reshape(-1, 3)


def compute_distance(colors: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Returns each pixel's distance to the nearest of `samples`, or infinity if there are none."""
    nearest = np.full(colors.shape[:2], np.inf, np.float32)
    for sample in samples:
        difference = colors - sample
        np.minimum(nearest, np.einsum("ijk,ijk->ij", difference, difference), out=nearest)
    return np.sqrt(nearest)


def find_color_region(rgb: np.ndarray, point: Point, tolerance: float, radius: int) -> np.ndarray:
    """Marks the connected pixels within `radius` of `point` and `tolerance` of its color."""
    size = rgb.shape[0], rgb.shape[1]
    window, center = make_pixel_box(point).expand(radius, size).slices, np.array([point])
    distance = compute_distance(compute_colors(rgb[window]), sample_colors(rgb, [point]))
    mask, seed = draw_disks(size, center, radius), draw_disks(size, center, 1)[window]
    mask[window] = keep_seeded_regions(mask[window] & (distance < tolerance) | seed, seed)
    return mask


def estimate_tolerance(rgb: Raster, plaster_colors: np.ndarray) -> float:
    """Returns 2 to 6. It is lower on a faded wall, whose paint is close to plaster in color."""
    distance = compute_distance(compute_colors(subsample_raster(rgb, _SURVEY_SIDE)), plaster_colors)
    return float(np.clip(0.3 * np.median(distance), 2, 6))


def threshold_distance(distance: np.ndarray, tolerance: float) -> np.ndarray:
    """Marks the regions within `tolerance`, with their rim and without pinholes."""
    mask = remove_small_regions(distance <= tolerance, _MIN_AREA)
    mask = ndimage.binary_dilation(mask, EIGHT_CONNECTED, 2, distance <= 1.6 * tolerance)
    # One more pixel, because inpainting would extend any plaster left on the boundary.
    mask = ~remove_small_regions(~mask, _MIN_AREA)
    return np.asarray(ndimage.binary_dilation(mask, EIGHT_CONNECTED))


def match_colors(
    rgb: np.ndarray, plaster_colors: np.ndarray, paint_colors: np.ndarray, tolerance: float
) -> np.ndarray:
    """Marks colors within `tolerance` of a plaster sample, unless a paint sample is nearer."""
    colors = compute_colors(rgb)
    distance = compute_distance(colors, plaster_colors)
    distance[compute_distance(colors, paint_colors) < distance] = np.inf
    return threshold_distance(distance, tolerance)
