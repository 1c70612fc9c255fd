"""Array operations that alignment, warping and tone matching share.

A homography is a float64 (3, 3) matrix that acts on (x, y), with pixel centers at integers.
"""

import math

import cv2
import numpy as np

from muralinpaint.scene import Overview


def transform_points(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Applies `homography` to non-empty (..., 2) points, in float64."""
    column = np.ascontiguousarray(points, np.float64).reshape(1, -1, 2)
    return cv2.perspectiveTransform(column, homography).reshape(points.shape)


def make_translation(x: float, y: float) -> np.ndarray:
    """Returns the homography that adds (x, y)."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def make_scaling(source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> np.ndarray:
    """Returns the homography of a resize between two shapes that start with (height, width)."""
    scale_y, scale_x = np.divide(target_shape[:2], source_shape[:2])
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])


def make_pixel_grid(rows: range, columns: range) -> np.ndarray:
    """Returns the (x, y) of each pixel of a window, as float64 (height, width, 2)."""
    grid = np.empty((len(rows), len(columns), 2))
    grid[..., 0], grid[..., 1] = columns, np.array(rows)[:, None]
    return grid


def compute_area_ratio(homography: np.ndarray, point: np.ndarray) -> float:
    """Returns the Jacobian determinant at `point`, which is negative for a reflection."""
    return float(np.linalg.det(homography) / (homography[2] @ [*point, 1]) ** 3)


def downscale_image(image: np.ndarray, scale: float) -> np.ndarray:
    """Resizes (height, width, ...) by area averaging. A `scale` of 1 or more returns `image`."""
    if scale >= 1:
        return image
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    # OpenCV halves an image several times faster than it resizes by any other factor.
    while len(image) >= 4 * height and not (image.shape[0] % 2 or image.shape[1] % 2):
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def convert_to_luma(rgb: np.ndarray) -> np.ndarray:
    """Returns the Rec. 601 luma (height, width) of uint8 or float32 (height, width, 3)."""
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def is_grayscale(rgb: np.ndarray) -> bool:
    """Returns whether the channels of (height, width, 3) are equal."""
    return np.array_equal(rgb[..., 1:], rgb[..., :-1])


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilates bool (height, width) with a square of side 2 * `radius` + 1."""
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


def blur_weighted(image: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    """Blurs float32 (height, width, ...) with float32 (height, width) weights (normalized)."""
    size = (2 * math.ceil(2.5 * sigma) + 1,) * 2
    weights = weights.reshape(weights.shape + (1,) * (image.ndim - 2))
    total = cv2.GaussianBlur(weights, size, sigma).reshape(weights.shape)
    blurred = cv2.GaussianBlur(image * weights, size, sigma).reshape(image.shape)
    return blurred / np.maximum(total, 1e-4)


def unpack_overview(overview: Overview) -> tuple[np.ndarray, np.ndarray]:
    """Returns uint8 RGB (height, width, 3), and bool (height, width), True where intact."""
    planes = [cv2.convertScaleAbs(plane, alpha=255) for plane in overview.scene.picture[0].numpy()]
    return cv2.merge(planes), overview.scene.mask[0, 0].numpy() == 0
