"""What the stages return for a tile, and its accumulation over the damaged pixels of an image."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from muralinpaint.io.colour import convert_from_rgb


@dataclass(frozen=True)
class TileOutput:
    """Values in [0, 1]. The leading axes are shown; the rest are pixels, as a grid or a list."""

    images: Tensor
    """(images * 3, ...): the RGB of each candidate and then, if there are several, of the best."""
    channels: Tensor
    """(channels, ...): every channel of the source, filled smoothly."""
    errors: Tensor
    """(images, ...): each image's expected error; (0, ...) with one candidate."""
    source_maps: Tensor | None = None
    """int64 (images, ...): the flat image index that each pixel was copied from, or -1."""

    def pack(self) -> Tensor:
        """Concatenates the float fields, so that one operation resamples or transfers them."""
        return torch.cat([self.images, self.channels, self.errors])

    def unpack(self, planes: Tensor) -> TileOutput:
        """Splits what `pack` returned, after any change to its pixel axes."""
        return TileOutput(*planes.split([len(self.images), len(self.channels), len(self.errors)]))


class SparseAccumulator:
    """The weighted mean of overlapping tiles, at the damaged pixels alone."""

    def __init__(
        self, flat_indices: np.ndarray, channel_count: int, color_count: int, candidate_count: int
    ) -> None:
        """`flat_indices` lists the damaged pixels in ascending order."""
        self._flat_indices, self._color_count = flat_indices, color_count
        image_count, pixel_count = candidate_count + (candidate_count > 1), len(flat_indices)
        self.images = np.zeros((image_count, pixel_count, channel_count), np.float32)
        """In the source's channels."""
        self.errors = np.zeros((image_count * (candidate_count > 1), pixel_count), np.float32)
        self._weights = np.zeros(pixel_count, np.float32)

    def add(self, flat_indices: np.ndarray, weights: np.ndarray, output: TileOutput) -> None:
        """Adds one tile's pixels. `output` is on the CPU, with one pixel axis."""
        slots = np.searchsorted(self._flat_indices, flat_indices)
        colors, extra_channels = np.split(output.channels.numpy().T, [self._color_count], 1)
        for total, rgb in zip(self.images, output.images.split(3), strict=True):
            values = np.hstack([convert_from_rgb(rgb.numpy().T, colors), extra_channels])
            total[slots] += weights[:, None] * values
        self.errors[:, slots] += weights * output.errors.numpy()
        self._weights[slots] += weights

    def normalize(self) -> None:
        """Turns the sums into means, after the last tile."""
        self.images /= self._weights[:, None]
        self.errors /= self._weights
