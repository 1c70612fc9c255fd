"""A simulator that samples windows from masks of real damage."""

from pathlib import Path

import numpy as np
from PIL import Image

from muralinpaint.config import PositiveFloat
from muralinpaint.damage.base import Mask, sample_log_uniform
from muralinpaint.io.masks.loader import read_mask
from muralinpaint.io.pictures import find_images

_MAX_ATTEMPTS = 24


class TracedDamage:
    """Crops, scales and flips windows of the masks in `folder`, in which white is damage."""

    def __init__(
        self, folder: Path, zoom: tuple[PositiveFloat, PositiveFloat] = (0.5, 1.6)
    ) -> None:
        self.masks = [read_mask(path) for path in find_images(folder)]
        self.zoom = zoom

    def _sample_window(self, size: tuple[int, int], rng: np.random.Generator) -> Mask:
        mask = self.masks[rng.integers(len(self.masks))]
        mask = mask.T if rng.random() < 0.5 else mask
        zoom = max(sample_log_uniform(rng, self.zoom), *np.divide(size, mask.shape))
        height, width = (max(1, int(side / zoom)) for side in size)
        top, left = rng.integers(np.subtract(mask.shape, (height, width)) + 1)
        return mask[top : top + height, left : left + width][:: rng.choice((-1, 1))]

    def __call__(self, size: tuple[int, int], coverage: float, rng: np.random.Generator) -> Mask:
        windows = (self._sample_window(size, rng) for _ in range(_MAX_ATTEMPTS))
        best = min(
            windows, key=lambda window: abs(np.count_nonzero(window) / window.size - coverage)
        )
        scaled = Image.fromarray(best * np.uint8(255)).resize(size[::-1], Image.Resampling.BILINEAR)
        return np.asarray(scaled) > 127
