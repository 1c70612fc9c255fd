"""The classifier's inputs for a window: DINOv2 features by patch, color and texture by pixel."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from muralinpaint.detection.backbones import Backbones
from muralinpaint.detection.color import convert_to_lab
from muralinpaint.detection.geometry import Window
from muralinpaint.features.filters import gaussian_blur
from muralinpaint.io.rasters import Raster

_PATCH_BUDGET = 8192
_MIN_PATCH_SIZE, _MAX_PATCH_SIZE = 8, 16
_MAX_TILE_PATCHES = 64
_TILE_OVERLAP = 4


@dataclass(frozen=True)
class WindowFeatures:
    """What is computed once for a window, whatever the examples."""

    window: Window
    rgb: np.ndarray
    """uint8 (height, width, 3)."""
    patches: Tensor
    """(channels, rows, columns), on a grid that spans the window."""
    cues: Tensor
    """(height * width, 8), scaled so that Euclidean distance is meaningful."""


def choose_patch_size(window: Window) -> float:
    """Returns the side of a DINOv2 patch in cells: smaller, and so finer, for a small window."""
    patch_size = math.sqrt(math.prod(window.size) / _PATCH_BUDGET)
    return min(max(patch_size, _MIN_PATCH_SIZE), _MAX_PATCH_SIZE)


def _compute_cues(rgb: np.ndarray, device: torch.device) -> Tensor:
    """Returns color at two scales, and the log energy of lightness in two frequency bands."""
    lab = torch.tensor(convert_to_lab(rgb), device=device).permute(2, 0, 1).contiguous()
    lightness = 2 * lab[:1]
    blurred = gaussian_blur(lightness, 1.0)
    fine_energy = gaussian_blur((lightness - blurred).abs(), 1.5)
    coarse_energy = gaussian_blur((blurred - gaussian_blur(lightness, 2.5)).abs(), 2.5)
    cues = [
        0.11 * gaussian_blur(lab, 0.6),
        0.03 * gaussian_blur(lab, 2.0),
        (fine_energy + 0.3).log(),
        0.5 * (coarse_energy + 0.3).log(),
    ]
    return torch.cat(cues).flatten(1).T.contiguous()


def _iter_tile_spans(patch_count: int) -> Iterator[slice]:
    """Splits one axis of the patch grid into overlapping spans of about equal length."""
    padding = 2 * _TILE_OVERLAP
    tile_count = max(1, math.ceil((patch_count - padding) / (_MAX_TILE_PATCHES - padding)))
    edges = np.linspace(0, patch_count - padding, tile_count + 1).round().astype(int).tolist()
    return (slice(start, stop + padding) for start, stop in pairwise(edges))


def _embed_tiles(rgb: np.ndarray, patch_size: float, backbones: Backbones) -> Tensor:
    """Runs DINOv2 on tiles, since attention is quadratic, and cross-fades their overlaps."""
    grid_size = [max(1, round(length / patch_size)) for length in rgb.shape[:2]]
    total, weight_sum = None, torch.zeros(grid_size, device=backbones.device)
    for spans in product(*map(_iter_tile_spans, grid_size)):
        rows, columns = (
            slice(span.start * length // count, span.stop * length // count)
            for span, length, count in zip(spans, rgb.shape, grid_size, strict=False)
        )
        row_count, column_count = weight_sum[spans].shape
        patches = backbones.embed_patches(rgb[rows, columns], (row_count, column_count))
        ramps = [torch.arange(1, count + 1, device=patches.device) for count in patches.shape[:2]]
        weight = torch.outer(*(torch.minimum(ramp, ramp.flip(0)).float() for ramp in ramps))
        if total is None:
            total = patches.new_zeros(*grid_size, patches.shape[2])
        total[spans] += weight[..., None] * patches
        weight_sum[spans] += weight
    assert total is not None
    return (total / weight_sum[..., None]).permute(2, 0, 1)


def extract_features(
    image: Raster, window: Window, patch_size: float, backbones: Backbones
) -> WindowFeatures:
    """Computes the features of one window of uint8 RGB, with patches of `patch_size` cells."""
    rgb = window.read_cells(image)
    patches = _embed_tiles(rgb, patch_size, backbones)
    return WindowFeatures(window, rgb, patches, _compute_cues(rgb, backbones.device))
