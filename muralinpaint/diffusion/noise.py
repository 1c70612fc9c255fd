"""Noise that is a function of seed and position, so that overlapping tiles share it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

# Large odd constants: one for each of seed, stream, channel, row and column, and two for mixing.
_COORDINATE_MULTIPLIERS = (
    0x6A09E667F3BCC909,
    0x3B67AE8584CAA73B,
    0x3C6EF372FE94F82B,
    0x254FF53A5F1D36F1,
    0x510E527FADE682D1,
)
_MIX_MULTIPLIERS = (0x1B05688C2B3E6C1F, 0x5BE0CD19137E2179)
_MANTISSA_BITS = 23


@dataclass(frozen=True)
class Noise:
    """`keys` has a row for each tile of a batch: its seed, and its top and left in the image.

    Each value is a hash of its coordinates, so it is the same on any device, with no generator.
    """

    keys: Tensor

    @classmethod
    def from_seeds(
        cls, seeds: Sequence[int], origins: Sequence[tuple[int, int]] | None = None
    ) -> Self:
        """Returns the noise of tiles with `seeds`, at (top, left) `origins` or else at (0, 0)."""
        pairs = zip(seeds, origins or [(0, 0)] * len(seeds), strict=True)
        return cls(torch.tensor([(seed % (2**61 - 1), *origin) for seed, origin in pairs]))

    def get_seed(self, row: int) -> int:
        """Returns a generator seed that depends on the seed and position of tile `row`."""
        return int(np.random.default_rng(self.keys[row].tolist()).integers(2**62))

    def sample_normal(self, like: Tensor, stream: int = 0, stride: int = 1) -> Tensor:
        """Returns unit Gaussian noise.

        Args:
            like: Sets the shape, (batch, channels, height, width), and the device.
            stream: Selects one of several independent noises for the same position.
            stride: The number of image pixels between adjacent values.
        """
        seed, top, left = self.keys.to(like.device).T[..., None, None, None]
        channel, row, column = (torch.arange(n, device=like.device) for n in like.shape[1:])
        coordinates = (
            seed,
            torch.full_like(seed, stream),
            channel[:, None, None],
            row[:, None] + top // stride,
            column + left // stride,
        )
        first, *others = (
            value * multiplier
            for value, multiplier in zip(coordinates, _COORDINATE_MULTIPLIERS, strict=True)
        )
        bits = sum(others, first)
        for multiplier in _MIX_MULTIPLIERS:
            bits.bitwise_xor_(bits >> 31).mul_(multiplier)
        uniform = ((bits >> (64 - _MANTISSA_BITS)).float() + 0.5) / 2 ** (_MANTISSA_BITS - 1)
        return uniform.erfinv() * math.sqrt(2)
