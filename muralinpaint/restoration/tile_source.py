"""A damaged image and its guides, from which tiles are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from muralinpaint.guides.base import GuideKind
from muralinpaint.io.colour import Levels
from muralinpaint.io.geometry import Box
from muralinpaint.io.image_data import ImageData, MissingPredicate, choose_missing_predicate
from muralinpaint.io.masks.boundary_windows import sample_boundary_windows
from muralinpaint.io.rasters import Raster, map_rasters
from muralinpaint.io.tensors import to_batch_tensor
from muralinpaint.io.value_ranges import estimate_value_ranges
from muralinpaint.restoration.chroma_bleed import detect_chroma_bleed, remove_chroma_bleed


@dataclass(frozen=True)
class TileSource:
    """`pixels` (height, width, channels) still contain the damage; `read_tile` erases it."""

    pixels: Raster
    mask: Raster
    color_channel_count: int
    value_ranges: Sequence[Levels]
    """One for each channel."""
    guides: Mapping[str, tuple[GuideKind, Any]]
    """Each guide's kind, and what its `read` returned."""
    has_chroma_bleed: bool = False
    """Whether the holes' color has bled into the pixels around them."""
    find_missing: MissingPredicate | None = None
    """Marks the (..., channels) values that are transparent or no-data, if there can be any."""

    def read_tile(self, box: Box) -> tuple[Tensor, Tensor]:
        """Returns (1, channels, height, width) in [0, 1] with the hole erased, and the mask.

        The mask is 1 wherever there is no usable paint: damage, full transparency and no-data.
        """
        hole, pixels = self.mask[box.slices], self.pixels[box.slices]
        if self.find_missing:
            hole = hole | self.find_missing(pixels)
        erased = []
        for index, levels in enumerate(self.value_ranges):
            values = np.where(hole, 0, pixels[..., index])
            if index >= self.color_channel_count and values.dtype.kind == "f":
                values = np.nan_to_num(values)  # an extra channel may have gaps of its own
            erased.append(levels.to_unit(values))
        channels, mask = torch.from_numpy(np.stack(erased))[None], to_batch_tensor(hole[..., None])
        if self.has_chroma_bleed and hole.any():
            channels[:, :3] = remove_chroma_bleed(channels[:, :3], mask)
        return channels, mask

    def get_known_mask(self) -> Raster:
        """Returns bool (height, width): True where `read_tile`'s mask is 0."""
        if (find_missing := self.find_missing) is None:
            return map_rasters(np.logical_not, self.mask)
        return map_rasters(
            lambda hole, pixels: ~(hole | find_missing(pixels)), self.mask, self.pixels
        )


def make_tile_source(image: ImageData, mask: Raster) -> TileSource:
    """Returns a source with no guides."""
    levels, find_missing = estimate_value_ranges(image, mask), choose_missing_predicate(image, mask)

    def has_chroma_bleed(window: tuple[slice, slice]) -> bool:
        pixels, hole = image.pixels[window], mask[window]
        hole = hole | find_missing(pixels) if find_missing else hole
        return detect_chroma_bleed(pixels[..., :3], hole, levels[0].white - levels[0].black)

    is_bleeding = image.color_channel_count == 3 and any(
        map(has_chroma_bleed, sample_boundary_windows(mask))
    )
    return TileSource(
        image.pixels, mask, image.color_channel_count, levels, {}, is_bleeding, find_missing
    )
