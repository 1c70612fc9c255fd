"""Builds a warp from `reference_points`, the user's pairs of corresponding points."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import pdist, squareform

from muralinpaint.errors import InputError
from muralinpaint.references.image_ops import make_pixel_grid, transform_points
from muralinpaint.references.warping import Warp

_MAX_PAIRS = 1000
_GRID_SIZE = 256
_MIN_POINT_DISTANCE = 1.0
# Across a line, points must spread this fraction of their spread along it.
_MIN_SPREAD_RATIO = 0.02
# Where the local area ratio falls below this fraction of the overall one, the spline has folded.
_MIN_RELATIVE_AREA = 0.05
_MAX_FOLDED_FRACTION = 0.03
_CROP_PADDING = 8


@dataclass(frozen=True)
class PointAlignment:
    """A warp that maps each image point exactly to its reference point."""

    warp: Warp
    method: str
    """"similarity" for 2 pairs, "affine" for 3, and "thin-plate-spline" for more."""
    residual: float
    """The RMS error in image pixels of the best affine map, which the spline removes."""
    reference_window: tuple[slice, slice]
    """The rows and columns of the reference that the warp's region needs."""


def _parse_pairs(reference_points: Any) -> np.ndarray:
    """Returns float64 (count, 2, 2)."""
    try:
        pairs = np.array(reference_points, np.float64)
    except TypeError, ValueError:
        pairs = np.array(np.nan)
    if (pairs.size and pairs.shape[1:] != (2, 2)) or not np.isfinite(pairs).all():
        raise InputError(
            f"Invalid reference_points {reference_points!r:.80}: expected a list of "
            "((image x, image y), (reference x, reference y)) with finite numbers."
        )
    if not 2 <= len(pairs) <= _MAX_PAIRS:
        raise InputError(
            f"reference_points has {len(pairs)} pair(s), expected from 2 to {_MAX_PAIRS}."
        )
    return pairs


def _validate_points(points: np.ndarray, size: tuple[int, int], role: str) -> None:
    """Checks the (count, 2) points of the image or the reference, of `size` (height, width)."""
    for index, (x, y) in enumerate(points):
        if not (-0.5 <= x <= size[1] and -0.5 <= y <= size[0]):
            raise InputError(
                f"reference_points[{index}] has the {role} point ({x:g}, {y:g}), expected (x, y) "
                f"in pixels within the {role}'s width {size[1]} and height {size[0]}."
            )
    for first, second in np.argwhere(squareform(pdist(points) < _MIN_POINT_DISTANCE)):
        x, y = points[first]
        raise InputError(
            f"reference_points[{first}] and reference_points[{second}] have the duplicate {role} "
            f"point ({x:g}, {y:g}), expected points at least {_MIN_POINT_DISTANCE:g} pixel apart."
        )
    major, minor = np.linalg.svd(points - points.mean(0), compute_uv=False)
    if len(points) > 2 and minor < _MIN_SPREAD_RATIO * major:
        raise InputError(
            f"The {len(points)} {role} points of reference_points are collinear: add a pair away "
            "from their line, or pass only 2 pairs."
        )


def _fit_affine(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Returns the least-squares affine map as a homography; for 2 points, the similarity."""
    if len(source) == 2:
        source, target = (
            np.vstack([ends, ends[0] + (ends[1] - ends[0]) @ [[0, 1], [-1, 0]]])
            for ends in (source, target)
        )
    solution = np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target)[0]
    return np.vstack([solution.T, [0, 0, 1]])


def _make_grid(
    points: np.ndarray, margin: float, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns the homography to a grid around `points`, its nodes' (x, y), and their spacing."""
    start = np.maximum(points.min(0) - margin, 0)
    extent = np.minimum(points.max(0) + margin, size[::-1]) - start
    spacing = float(extent.max() / _GRID_SIZE)
    start -= 0.5
    to_grid = np.array([[1, 0, -start[0]], [0, 1, -start[1]], [0, 0, spacing]]) / spacing
    columns, rows = np.ceil(extent / spacing).astype(int) + 2
    return to_grid, make_pixel_grid(range(rows), range(columns)) * spacing + start, spacing


def align_points(
    reference_points: Any, image_size: tuple[int, int], reference_size: tuple[int, int]
) -> PointAlignment:
    """Interpolates point correspondences with a thin-plate spline.

    The warp is valid in the image points' convex hull, grown by their diameter over the square
    root of one less than their count, which is about the spacing between them.

    Args:
        reference_points: 2 to 1000 pairs ((image x, image y), (reference x, reference y)), in
            pixels. A reflection needs at least 3.
        image_size: The image's height and width.
        reference_size: The reference's height and width.

    Returns:
        The warp and its description.

    Raises:
        InputError: The pairs are malformed, too few, out of bounds, duplicate or collinear, or
            they fold the reference over itself.
    """
    source, target = _parse_pairs(reference_points).swapaxes(0, 1)
    _validate_points(source, image_size, "image")
    _validate_points(target, reference_size, "reference")
    affine = _fit_affine(source, target)
    area_ratio = float(np.linalg.det(affine))
    residuals = target - transform_points(affine, source)
    errors = np.hypot(*residuals.T)

    margin = pdist(source).max() / (len(source) - 1) ** 0.5
    to_grid, nodes, spacing = _make_grid(source, margin, image_size)
    outside = np.ones(nodes.shape[:2], np.uint8)
    hull = cv2.convexHull(transform_points(to_grid, source).round().astype(np.int32))
    cv2.fillConvexPoly(outside, hull, 0)
    region = spacing * cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= margin

    mapped, displacement = transform_points(affine, nodes), None
    if len(source) > 3:
        spline = RBFInterpolator(source, residuals, kernel="thin_plate_spline")
        displacement = spline(nodes.reshape(-1, 2)).reshape(nodes.shape).astype(np.float32)
        mapped += displacement
        by_y, by_x = np.gradient(mapped, spacing, axis=(0, 1))
        areas = by_x[..., 0] * by_y[..., 1] - by_x[..., 1] * by_y[..., 0]
        folded = areas * area_ratio <= _MIN_RELATIVE_AREA * area_ratio**2
        if abs(area_ratio) < 1e-9 or folded[outside == 0].mean() > _MAX_FOLDED_FRACTION:
            raise InputError(
                "reference_points fold the reference over itself: check that both points of each "
                f"pair mark one feature, starting with reference_points[{errors.argmax()}]."
            )
        region &= ~folded

    padding = _CROP_PADDING + spacing * abs(area_ratio) ** 0.5
    left, top = np.maximum(mapped[region].min(0) - padding, 0).astype(int).tolist()
    right, bottom = (mapped[region].max(0) + padding).astype(int).tolist()
    return PointAlignment(
        Warp(affine, area_ratio, to_grid, region, displacement),
        {2: "similarity", 3: "affine"}.get(len(source), "thin-plate-spline"),
        float(np.sqrt(np.square(errors).mean() / abs(area_ratio))),
        (slice(top, bottom), slice(left, right)),
    )
