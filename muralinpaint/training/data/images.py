"""Training images, whose marked damage is erased before any crop is sampled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product

import numpy as np
from PIL import Image

from muralinpaint.errors import ConfigError
from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.io.geometry import Box
from muralinpaint.io.tensors import to_batch_tensor, to_uint8_array

TILE_SIZE = 32
"""Crops of a damaged image are centered in tiles, which are sampled by their intact area."""
_BLOCK_SIZE, _OVERLAP = 1024, 32


def fill_masked_pixels(rgb: np.ndarray, damage: np.ndarray) -> np.ndarray:
    """Fills `damage` in uint8 RGB smoothly, so that resampling cannot leak it to intact pixels."""
    filled = rgb.copy()
    for top, left in product(*(range(0, side, _BLOCK_SIZE) for side in damage.shape)):
        block = Box(top, left, top + _BLOCK_SIZE, left + _BLOCK_SIZE).expand(0, damage.shape)
        if damage[block.slices].any():
            window = block.expand(_OVERLAP, damage.shape)
            smooth = fill_smoothly(
                to_batch_tensor(rgb[window.slices]), to_batch_tensor(damage[*window.slices, None])
            )
            pixels = to_uint8_array(smooth[0])
            inner = pixels[top - window.top :, left - window.left :]
            filled[block.slices] = inner[: block.size[0], : block.size[1]]
    return filled


@dataclass(frozen=True, eq=False)
class TrainingImage:
    """uint8 RGB, already filled where `unknown` is True, with the user's drawing and caption."""

    name: str
    pixels: np.ndarray = field(repr=False)
    unknown: np.ndarray | None = field(default=None, repr=False)
    line_map: np.ndarray | None = field(default=None, repr=False)
    caption: str = ""

    @cached_property
    def tile_intact_fractions(self) -> np.ndarray:
        """The intact fraction of each tile of a damaged image."""
        assert self.unknown is not None
        return np.asarray(Image.fromarray(~self.unknown * np.uint8(255)).reduce(TILE_SIZE)) / 255

    @cached_property
    def tile_cdf(self) -> np.ndarray:
        """The tiles' cumulative sampling probabilities, in row-major order."""
        totals = np.cumsum(self.tile_intact_fractions**2 + 1e-9)
        return np.asarray(totals / totals[-1])

    @property
    def intact_pixel_count(self) -> int:
        """The number of pixels that have a ground truth."""
        damaged_count = 0 if self.unknown is None else np.count_nonzero(self.unknown)
        return int(self.pixels.shape[0] * self.pixels.shape[1] - damaged_count)

    def crop(self, slices: tuple[slice, slice], name: str) -> TrainingImage:
        """Returns a view of a rectangle."""
        arrays = {key: getattr(self, key) for key in ("pixels", "unknown", "line_map")}
        views = {key: array[slices] for key, array in arrays.items() if array is not None}
        return replace(self, name=name, **views)


def match_names(names: Iterable[str], pattern: str) -> list[str]:
    """Returns the names that match a glob `pattern`, and raises `ConfigError` if none does."""
    matches = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
    if not matches:
        raise ConfigError(f"The recipe's pattern {pattern!r} matches no usable image.")
    return matches


class ImageSampler:
    """Samples a glob pattern by weight, then an image by the square root of its intact area."""

    def __init__(
        self, images: Sequence[TrainingImage], weights: Mapping[str, float] | None = None
    ) -> None:
        names = [image.name for image in images]
        sides = np.sqrt([image.intact_pixel_count for image in images])
        totals = np.zeros(len(names))
        for pattern, weight in (weights or {"*": 1}).items():
            group_sides = sides * np.isin(names, match_names(names, pattern))
            totals += weight * group_sides / group_sides.sum()
        self.images, self.probabilities = images, totals / totals.sum()

    def sample_image(self, rng: np.random.Generator) -> TrainingImage:
        """Returns a random image."""
        return self.images[rng.choice(len(self.images), p=self.probabilities)]
