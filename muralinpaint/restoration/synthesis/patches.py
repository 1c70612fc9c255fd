"""Square patches of an image: gathering, describing and overlapping them."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.runtime.tensor_cache import cache_per_device

STRIDE = 3
PATCH_SIZE = 2 * STRIDE
CHANNELS = 4
"""RGB, then texture energy."""
MEAN_WEIGHT = 0.45 * PATCH_SIZE
"""The scale of a patch's channel means in its descriptor, where they are the first entries."""

_LUMA_ORDER, _CHROMA_ORDER = 4, 2
_MIN_WEIGHT = 0.02


@cache_per_device
def _get_descriptor_basis() -> Tensor:
    """Returns (PATCH_SIZE**2 * CHANNELS, descriptor size): means, then low DCT coefficients."""
    cosines = np.cos(np.outer(range(PATCH_SIZE), np.arange(PATCH_SIZE) + 0.5) * np.pi / PATCH_SIZE)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    columns = [np.tile(axis, PATCH_SIZE**2) * MEAN_WEIGHT / PATCH_SIZE**2 for axis in np.eye(4)]
    opponent_axes = {(1, 1, 1): _LUMA_ORDER, (1, 0, -1): _CHROMA_ORDER, (1, -2, 1): _CHROMA_ORDER}
    for axis, order in opponent_axes.items():
        color = np.append(axis, 0) / math.hypot(*axis)
        columns += [
            np.multiply.outer(np.outer(cosines[u], cosines[v]), color).ravel()
            for u in range(order + 1)
            for v in range(order + 1 - u)
            if u or v
        ]
    return torch.from_numpy(np.stack(columns, 1)).float()


def flatten_pixels(image: Tensor) -> Tensor:
    """Converts (1, channels, height, width) to a contiguous (height * width, channels) table."""
    return image[0].permute(1, 2, 0).contiguous().flatten(0, 1)


def describe_patches(pixels: Tensor, width: int, corners: Tensor) -> Tensor:
    """Returns a descriptor for each patch. Their distances approximate those of the patches.

    Args:
        pixels: (height * width, CHANNELS), from `flatten_pixels`.
        width: The image's width.
        corners: The flat indices of the patches' top left pixels, in any shape.
    """
    patches = pixels.as_strided(
        (len(pixels) - (PATCH_SIZE - 1) * (width + 1), PATCH_SIZE, PATCH_SIZE * CHANNELS),
        (CHANNELS, width * CHANNELS, 1),
    )
    return patches[corners].flatten(-2) @ _get_descriptor_basis(pixels.device)


def average_patches(image: Tensor) -> Tensor:
    """Returns each patch's mean at its top left pixel, so sides shrink by PATCH_SIZE - 1."""
    for axis in (-2, -1):
        size = image.shape[axis] - 1
        pairs = image.narrow(axis, 0, size) + image.narrow(axis, 1, size)
        first, *others = (pairs.narrow(axis, start, size - 4) for start in (0, 2, 4))
        image = sum(others, first)
    return image / PATCH_SIZE**2


class PatchGrid:
    """The half-overlapping patches that cover the pixels to synthesize. Each pixel is in four.

    Coordinates refer to the image after `pad`.
    """

    def __init__(self, weight: Tensor) -> None:
        """`weight` is (1, 1, height, width), and nonzero at the pixels to synthesize."""
        height, width = weight.shape[-2:]
        self.padding = (STRIDE, STRIDE + -width % STRIDE, STRIDE, STRIDE + -height % STRIDE)
        self.width = width + sum(self.padding[:2])
        self.rows, self.columns = (weight[0, 0] > _MIN_WEIGHT).nonzero().T
        """Of the pixels to synthesize, before padding."""
        self.pixel_indices = (self.rows + STRIDE) * self.width + self.columns + STRIDE

        self.column_count = self.width // STRIDE + 1
        steps = torch.arange(4, device=weight.device)
        dy, dx = steps // 2, steps % 2
        cells = (self.rows // STRIDE + 1) * self.column_count + self.columns // STRIDE + 1
        covering_cells = cells[:, None] + dy * self.column_count + dx
        is_active = weight.new_zeros((height // STRIDE + 4) * self.column_count, dtype=torch.bool)
        is_active[covering_cells] = True
        self.cells = is_active.nonzero()[:, 0]
        self.patch_at_cell = torch.where(is_active, is_active.cumsum(0) - 1, -1)
        self.tops = (self.cells // self.column_count - 1) * STRIDE
        self.lefts = (self.cells % self.column_count - 1) * STRIDE

        self.covering_patches = self.patch_at_cell[covering_cells]
        """(pixels, 4): the patches that contain each pixel."""
        self.row_offsets = (self.rows % STRIDE)[:, None] + STRIDE * (1 - dy)
        self.column_offsets = (self.columns % STRIDE)[:, None] + STRIDE * (1 - dx)
        window = torch.hann_window(PATCH_SIZE + 2, periodic=False, device=weight.device)[1:-1]
        self.window = window[self.row_offsets] * window[self.column_offsets]

    def pad(self, image: Tensor) -> Tensor:
        """Returns the pixel table of (1, channels, height, width), padded to whole patches."""
        return flatten_pixels(F.pad(image, self.padding, mode="replicate"))

    def get_neighbors(self, dy: int, dx: int) -> Tensor:
        """Returns the index of the patch `dy` rows and `dx` columns from each patch, or -1."""
        return self.patch_at_cell[self.cells + dy * self.column_count + dx]

    def get_source_indices(self, matches: Tensor, source_width: int) -> Tensor:
        """Returns (pixels, 4): the source pixel that each covering patch maps a pixel to."""
        offsets = self.row_offsets * source_width + self.column_offsets
        return matches[self.covering_patches] + offsets
