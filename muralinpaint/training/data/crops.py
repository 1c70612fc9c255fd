"""Crop selection and color augmentation."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from muralinpaint.damage.base import sample_log_uniform
from muralinpaint.io.geometry import Box
from muralinpaint.training.data.images import TILE_SIZE, TrainingImage

_MIN_STD = 0.045
_MAX_DAMAGED_FRACTION = 0.35
_MAX_ATTEMPTS = 4


@dataclass(frozen=True)
class Crop:
    """A box that is scaled to `size + 2 * margin`, rotated by `angle`, and cropped to `size`."""

    box: Box
    size: int
    margin: int
    angle: float

    def apply(self, array: np.ndarray, smooth: bool = False) -> NDArray[np.float32]:
        """Crops a uint8 or boolean array to floats in [0, 1]. `smooth` filters have no ringing."""
        filters, padded_size = Image.Resampling, self.size + 2 * self.margin
        square = array[self.box.slices]
        image = Image.fromarray(square * np.uint8(255) if square.dtype == bool else square)
        scaled = image.resize(
            (padded_size, padded_size), filters.BILINEAR if smooth else filters.LANCZOS
        )
        rotated = scaled.rotate(self.angle, filters.BILINEAR if smooth else filters.BICUBIC)
        inner = slice(self.margin, self.margin + self.size)
        return np.asarray(rotated, np.float32)[inner, inner] / np.float32(255)


def _sample_box(image: TrainingImage, span: int, rng: np.random.Generator) -> Box:
    max_corner = np.subtract(image.pixels.shape[:2], span)
    if image.unknown is None:
        corner = rng.integers(max_corner + 1)
    else:
        tile = np.unravel_index(
            image.tile_cdf.searchsorted(rng.random()), image.tile_intact_fractions.shape
        )
        corner = (TILE_SIZE * np.array(tile) + rng.integers(TILE_SIZE, size=2) - span // 2).clip(
            0, max_corner
        )
    top, left = corner.tolist()
    return Box(top, left, top + span, left + span)


def choose_crop(
    image: TrainingImage, size: int, zoom: float, angle: float, rng: np.random.Generator
) -> Crop:
    """Samples a square crop, and resamples it if it is nearly uniform or heavily damaged."""
    radians = math.radians(angle)
    margin = math.ceil(size * (abs(math.cos(radians)) + abs(math.sin(radians)) - 1) / 2)
    span = max(1, min(round((size + 2 * margin) / zoom), *image.pixels.shape[:2]))
    for _ in range(_MAX_ATTEMPTS):
        box = _sample_box(image, span, rng)
        damaged_fraction = 0 if image.unknown is None else image.unknown[box.slices].mean()
        if (
            damaged_fraction < _MAX_DAMAGED_FRACTION
            and image.pixels[box.slices][::4, ::4, 1].std() > 255 * _MIN_STD
        ):
            break
    return Crop(box, size, margin, angle)


def sample_color_transform(rng: np.random.Generator) -> NDArray[np.float32]:
    """Returns a random 3x3 matrix that changes hue, saturation and brightness; 5% give gray."""
    to_gray = np.full((3, 3), 1 / 3)
    saturation = 0 if rng.random() < 0.05 else sample_log_uniform(rng, (0.7, 1.4))
    matrix = (to_gray + saturation * (np.eye(3) - to_gray)) * sample_log_uniform(rng, (0.7, 1.2))
    if saturation:
        matrix *= rng.uniform(0.92, 1.08, 3)
    if rng.random() < 0.25:
        matrix = matrix[:, rng.permutation(3)]
    return matrix.astype(np.float32)
