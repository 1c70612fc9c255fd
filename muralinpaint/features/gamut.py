"""Keeps a fill's colors within those of its surroundings."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.features.filters import LUMA, dilate, upsample
from muralinpaint.runtime.tensor_cache import cache_per_device

_CELL_SIZE = 16
_RADIUS = 2
"""In cells: how far the surroundings of a pixel extend."""


@cache_per_device
def _get_chroma_axes() -> Tensor:
    """Returns (4, 3): two orthonormal bases, 45 degrees apart, of the plane orthogonal to gray."""
    basis = F.normalize(torch.tensor([[1.0, 0, -1], [1, -2, 1]]))
    rotated = torch.tensor([[1.0, 1], [1, -1]]) @ basis / math.sqrt(2)
    return torch.cat([basis, rotated])


@cache_per_device
def _get_correction_axes() -> Tensor:
    """Returns the chroma axes, shifted along gray so that moving along them keeps luma."""
    axes = _get_chroma_axes(torch.device("cpu"))
    return axes - axes @ torch.tensor(LUMA)[:, None]


def _transform_channels(matrix: Tensor, image: Tensor) -> Tensor:
    return (matrix @ image.flatten(2)).unflatten(2, image.shape[2:])


def limit_gamut(image: Tensor, surroundings: Tensor) -> Tensor:
    """Clamps each pixel's chroma to an octagon around the chromas within about 40 px.

    Args:
        image: RGB (batch, 3, height, width).
        surroundings: RGB of the same shape, whose colors and their mixtures are allowed.

    Returns:
        `image` with its luma unchanged.
    """
    axes, corrections = _get_chroma_axes(image.device), _get_correction_axes(image.device)
    allowed = _transform_channels(axes, surroundings[..., ::2, ::2])
    bounds = F.max_pool2d(torch.cat([allowed, -allowed], 1), _CELL_SIZE // 2, ceil_mode=True)
    upper, negated_lower = upsample(dilate(bounds, _RADIUS), _CELL_SIZE, image.shape).chunk(2, 1)
    for basis in (slice(2, 4), slice(0, 2)):
        chroma = _transform_channels(axes[basis], image)
        excess = chroma - chroma.clamp(-negated_lower[:, basis], upper[:, basis])
        image = image - _transform_channels(corrections[basis].T, excess)
    return image
