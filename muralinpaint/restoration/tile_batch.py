"""The input of the tile stages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from muralinpaint.diffusion.noise import Noise
from muralinpaint.features.filters import apply_linear_ramp, pyramid_blur
from muralinpaint.guides.base import GuideKind
from muralinpaint.io.geometry import Box
from muralinpaint.restoration.synthesis.exemplars import Exemplars, append_texture_energy
from muralinpaint.scene import Scene

BLOCK_SIZE = 64
"""The side of a mosaic's blocks."""
_MIN_INTERIOR_PIXELS = 48
"""In a tile. A smaller interior is not seen as a smudge."""


def compute_interior_weight(mask: Tensor) -> Tensor:
    """Returns 0 within about 4 px of intact paint, where a model is accurate, and 1 from 8 px."""
    return apply_linear_ramp(pyramid_blur(mask, 5), 0.82, 0.95) * mask


@dataclass(frozen=True)
class Mosaic:
    """Blocks of the paint around a wide hole, as a batch of 1."""

    image: Tensor
    """RGB, with its own holes filled smoothly."""
    mask: Tensor
    """1 on those holes and on the joints between blocks."""
    seams: Tensor
    """1 on the joints alone."""
    image_indices: Tensor
    """int64: each pixel's flat index in the image."""
    guide_values: Mapping[str, Tensor]

    @cached_property
    def exemplars(self) -> Exemplars:
        """The blocks as a source of patches."""
        coarse_mask = torch.maximum(compute_interior_weight(self.mask), self.seams)
        features = append_texture_energy(self.image, self.mask)
        return Exemplars(features, self.mask, coarse_mask, self.image_indices)


type MosaicReader = Callable[[np.ndarray], Mosaic]
"""Reads the blocks with these (count, 2) top left corners, which may lie outside the image."""


@dataclass(frozen=True)
class CoarseFill:
    """A coarser level's result, upsampled to a batch of tiles."""

    images: Sequence[Tensor]
    """RGB, in the order of `TileFills.images`."""
    errors: Sequence[Tensor]
    """Their expected errors, if there are several candidates."""
    source_maps: Tensor
    """int64 (batch, images, height, width): the flat index of each pixel's source; < 0 for none."""
    weight: Tensor
    """One channel: 1 where the tile inherits them."""
    mosaic: Mosaic
    """Paint from around the wide hole that the tiles lie in."""
    read_mosaic: MosaicReader


@dataclass(frozen=True)
class TileBatch:
    """The input of the stages. Tensors are (batch, channels, height, width) on one device."""

    scene: Scene
    """It has every guide, including those that the model does not take."""
    noise: Noise
    guide_kinds: Mapping[str, GuideKind]
    guide_values: Mapping[str, Tensor]
    """Each guide before `GuideKind.guide`."""
    requested: Tensor
    """1 on the hole pixels whose fill is used."""
    windows: Sequence[Box]
    """Where the tiles lie, without their padding, at this pyramid level."""
    image_width: int
    scale: int = 1
    coarse: CoarseFill | None = None

    @cached_property
    def interior(self) -> Tensor:
        """The `compute_interior_weight` of the holes."""
        return compute_interior_weight(self.scene.mask)

    @cached_property
    def large_hole_rows(self) -> list[int]:
        """The samples whose requested pixels have an interior."""
        pixel_counts = (self.interior * self.requested).sum((1, 2, 3))
        return (pixel_counts >= _MIN_INTERIOR_PIXELS).nonzero()[:, 0].tolist()
