"""Simulators of patch-shaped damage: thresholded fractal noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from muralinpaint.config import PositiveFloat
from muralinpaint.damage.base import Mask, sample_log_uniform


def generate_fractal_noise(
    size: tuple[int, int], cell: float, roughness: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Returns three octaves of smooth noise. The largest features are about `cell` pixels wide."""
    height, width = size
    total = np.zeros(size, np.float32)
    for octave in range(3):
        rows, columns = (side * 2**octave / cell for side in size)
        grid = rng.standard_normal((int(rows) + 3, int(columns) + 3), np.float32)
        left, top = rng.uniform(0.5, 1.5, 2)
        box = (left, top, left + columns, top + rows)
        layer = Image.fromarray(grid).resize((width, height), Image.Resampling.BICUBIC, box)
        total += np.float32(roughness**octave) * np.asarray(layer)
    return total


@dataclass(frozen=True)
class Flaking:
    """Many small flakes, about `scale` pixels across."""

    scale: tuple[PositiveFloat, PositiveFloat] = (5, 22)

    def __call__(self, size: tuple[int, int], coverage: float, rng: np.random.Generator) -> Mask:
        field = generate_fractal_noise(
            size, sample_log_uniform(rng, self.scale), rng.uniform(0.2, 0.6), rng
        )
        mask: Mask = field > np.quantile(field, 1 - coverage)
        return mask


@dataclass(frozen=True)
class Lacunae(Flaking):
    """A few large holes, about `scale` pixels across."""

    scale: tuple[PositiveFloat, PositiveFloat] = (24, 80)
