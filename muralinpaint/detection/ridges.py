"""A ridge filter for dark hairlines. It cannot tell a crack from a fine brush line."""

import numpy as np
from scipy import ndimage

from muralinpaint.detection.color import compute_colors
from muralinpaint.detection.morphology import EIGHT_CONNECTED, remove_small_regions

RADIUS = 28
"""`find_cracks` at a pixel depends only on pixels within this distance."""

_MIN_AREA = 14


def _compute_ridge_strength(lightness: np.ndarray, sigma: float) -> np.ndarray:
    """Returns scale-normalized curvature: positive on a dark line, negative on a light one."""
    dyy, dxy, dxx, dy, dx = (
        ndimage.gaussian_filter(lightness, sigma, order, truncate=3.5)
        for order in ((2, 0), (1, 1), (0, 2), (1, 0), (0, 1))
    )
    # The principal curvatures differ on a line and not on a spot; an edge has a gradient too.
    strength = sigma**2 * np.hypot(dyy - dxx, 2 * dxy) - 0.5 * sigma * np.hypot(dy, dx)
    return np.asarray(np.sign(dyy + dxx) * strength.clip(0))


def find_cracks(rgb: np.ndarray, sensitivity: float) -> np.ndarray:
    """Marks dark lines of 1 or 2 px in uint8 RGB, more of them as `sensitivity` approaches 1."""
    lightness = compute_colors(rgb)[..., 0]
    fine, coarse = (_compute_ridge_strength(lightness, sigma) for sigma in (0.8, 2.4))
    threshold = 3.0 * (1 - sensitivity) ** 2 + 0.25
    hairlines = (fine > 0.5 * threshold) & (np.abs(coarse) < 1.05 * fine)
    cracks = ndimage.binary_dilation(hairlines & (fine > threshold), EIGHT_CONNECTED, 3, hairlines)
    return np.asarray(ndimage.binary_dilation(remove_small_regions(cracks, _MIN_AREA)))
