"""Snaps masks to an image's edges with the color guided filter (He, Sun and Tang, 2013)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.detection.geometry import Selection, Window, merge_selections
from muralinpaint.detection.morphology import keep_seeded_regions
from muralinpaint.io.masks.morphology import dilate_mask
from muralinpaint.io.rasters import LazyRaster, Raster, map_rasters

_EPSILON = 3e-4
"""The variance of RGB in [0, 1] below which a neighborhood counts as flat."""
_BAND_PIXELS = 2**18
_MAX_SHADOW_VALUE = 80
_SHADOW_WIDTH = 10
SHADOW_RADIUS = 2 * _SHADOW_WIDTH


def _compute_box_mean(planes: Tensor, radius: int) -> Tensor:
    height, width = planes.shape[1:]
    padded = F.pad(planes, (radius,) * 4, mode="replicate")
    for axis, length in ((1, height), (2, width)):
        total = padded.narrow(axis, 0, length).clone()
        for start in range(1, 2 * radius + 1):
            total += padded.narrow(axis, start, length)
        padded = total
    return padded.div_((2 * radius + 1) ** 2)


def _make_guide(rgb: np.ndarray, device: torch.device) -> Tensor:
    """Returns (3, ...) floats centered on zero, which keeps the covariances accurate."""
    return torch.tensor(np.moveaxis(rgb, -1, 0).copy(), device=device).float() / 255 - 0.5


def _fit_band(guide: Tensor, values: Tensor, radius: int) -> Tensor:
    """Returns (4, height, width): the local linear model of `values`, as 3 slopes and a bias."""
    mean, value_mean = _compute_box_mean(guide, radius), _compute_box_mean(values[None], radius)
    cross = _compute_box_mean(guide * values, radius) - mean * value_mean
    rr, gg, bb = _compute_box_mean(guide**2, radius) - mean**2 + _EPSILON
    rb, rg, gb = _compute_box_mean(guide * guide.roll(1, 0), radius) - mean * mean.roll(1, 0)
    # A Cholesky solve for each pixel, written out: a batched solver is many times slower.
    green_red, blue_red = rg / rr, rb / rr
    gg, gb = gg - green_red * rg, gb - green_red * rb
    green_cross, blue_green = cross[1] - green_red * cross[0], gb / gg
    blue = (cross[2] - blue_red * cross[0] - blue_green * green_cross) / (
        bb - blue_red * rb - blue_green * gb
    )
    green = green_cross / gg - blue_green * blue
    slopes = torch.stack([cross[0] / rr - green_red * green - blue_red * blue, green, blue])
    bias = value_mean - (slopes * mean).sum(0, keepdim=True)
    return _compute_box_mean(torch.cat([slopes, bias]), radius)


def _fit_coefficients(guide: Tensor, values: Tensor, radius: int) -> Tensor:
    """Runs `_fit_band` on overlapping bands of rows, whose temporaries fit the CPU's cache."""
    height, width = values.shape
    step, bands = max(8 * radius, _BAND_PIXELS // width), []
    for top in range(0, height, step):
        rows = slice(max(0, top - 2 * radius), top + step + 2 * radius)
        band = _fit_band(guide[:, rows], values[rows], radius)
        bands.append(band[:, top - rows.start :][:, :step])
    return torch.cat(bands, 1)


def apply_guided_filter(rgb: np.ndarray, values: Tensor, radius: int) -> Tensor:
    """Smooths (height, width) `values` along the edges of uint8 RGB of that size."""
    guide = _make_guide(rgb, values.device)
    coefficients = _fit_coefficients(guide, values, radius)
    return (coefficients[:3] * guide).sum(0) + coefficients[3]


def upscale_mask(
    image: Raster, window: Window, rgb: np.ndarray, mask: np.ndarray, device: torch.device
) -> Selection:
    """Converts a mask of cells to pixels, deciding the boundary cells by each pixel's color.

    Args:
        image: The whole image, as uint8 RGB.
        window: The cells of `rgb` and `mask`.
        rgb: `window.read_cells(image)`.
        mask: Boolean, of the window's size.
        device: Where the filter runs.

    Returns:
        A selection of the window's box, computed as it is read.
    """
    if window.factor == 1:
        return Selection(window.box, mask)
    values = torch.tensor(mask, device=device).float()
    coefficients = _fit_coefficients(_make_guide(rgb, device), values, 1)
    is_boundary = dilate_mask(mask, 1) & dilate_mask(~mask, 1)
    origin, extent = window.box, np.multiply(window.size[::-1], window.factor)

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        ys, xs = (np.arange(span.start, span.stop) for span in (rows, columns))
        pixels, undecided = (
            cells.take(ys // window.factor, 0).take(xs // window.factor, 1)
            for cells in (mask, is_boundary)
        )
        y, x = np.divmod(np.flatnonzero(undecided), len(xs))
        if len(y):
            top, left = origin.top + rows.start, origin.left + columns.start
            guide = _make_guide(image[top : top + len(ys), left : left + len(xs)][y, x], device)
            positions = (np.stack([xs[x], ys[y]], 1) + 0.5) / extent
            local = sample_bilinear(coefficients, positions).T
            pixels[y, x] = ((local[:3] * guide).sum(0) + local[3] > 0.5).cpu().numpy()
        return pixels

    return Selection(window.box, LazyRaster(window.box.size, np.dtype(bool), read_window))


def sample_bilinear(planes: Tensor, positions: np.ndarray) -> Tensor:
    """Samples (channels, height, width) at (count, 2) fractions (x, y), as (count, channels)."""
    half_cell = 0.5 / np.array(planes.shape[:0:-1])
    grid = 2 * positions.clip(half_cell, 1 - half_cell) - 1
    grid_tensor = torch.tensor(grid[None, None], dtype=torch.float32, device=planes.device)
    return F.grid_sample(planes[None], grid_tensor, align_corners=False)[0, :, 0].T


def add_shadows(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Adds the shadows that the edge of a deep loss casts, which inpainting would spread.

    A shadow is a dark region that touches the mask and stays near it. A painted line leads away.
    """
    interior = ~dilate_mask(~mask, _SHADOW_WIDTH)
    if not interior.any():  # a small loss is shallow
        return mask
    brightness: np.ndarray = rgb[..., 0].copy()
    for channel in (1, 2):
        np.maximum(brightness, rgb[..., channel], out=brightness)
    median = float(np.median(brightness[interior]))
    is_dark: np.ndarray = brightness < min(_MAX_SHADOW_VALUE, 0.45 * median)
    is_dark = dilate_mask(is_dark & ~mask, 1)  # includes the penumbra, and bridges gaps in a line
    is_far = ~dilate_mask(interior, SHADOW_RADIUS)
    is_far[[0, -1]] = is_far[:, [0, -1]] = True
    is_dark &= ~keep_seeded_regions(is_dark, is_far)
    return mask | keep_seeded_regions(is_dark, dilate_mask(mask, 1))


def add_rim(selection: Selection, radius: int, size: tuple[int, int]) -> Selection:
    """Dilates a selection by `radius` pixels, within an image of (height, width)."""
    box = selection.box.expand(radius, size)
    padded = merge_selections([selection], box)
    return Selection(box, map_rasters(lambda mask: dilate_mask(mask, radius), padded, halo=radius))
