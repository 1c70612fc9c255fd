"""Reads tiles of a damaged image at its own resolution, or downsampled by a power of two."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.features.filters import pad_to
from muralinpaint.io.geometry import Box
from muralinpaint.io.rasters import to_array
from muralinpaint.io.tensors import to_batch_tensor
from muralinpaint.restoration.tile_source import TileSource

_STRIP_PIXELS = 2**20


@dataclass(frozen=True)
class TileInput:
    """A batch of tiles as they are read: float32 (batch, channels, height, width) in [0, 1]."""

    channels: Tensor
    """Every channel of the image, with the hole erased."""
    mask: Tensor
    """1 where there is no usable paint."""
    guide_values: Mapping[str, Tensor]
    """The pixel-aligned guides."""

    @staticmethod
    def concatenate(parts: Sequence[TileInput], axis: int) -> TileInput:
        """Joins tiles along the batch axis or a spatial one."""
        if len(parts) == 1:
            return parts[0]
        names = parts[0].guide_values
        return TileInput(
            torch.cat([part.channels for part in parts], axis),
            torch.cat([part.mask for part in parts], axis),
            {name: torch.cat([p.guide_values[name] for p in parts], axis) for name in names},
        )

    def map(self, transform: Callable[[Tensor], Tensor]) -> TileInput:
        """Applies `transform` to each tensor."""
        values = {name: transform(tensor) for name, tensor in self.guide_values.items()}
        return TileInput(transform(self.channels), transform(self.mask), values)

    def pad_to(self, size: Sequence[int]) -> TileInput:
        """Replicates the last row and column up to `size`, a (height, width)."""
        return self.map(lambda tensor: pad_to(tensor, size))

    def to(self, device: torch.device) -> TileInput:
        """Returns a copy on `device`."""
        return self.map(lambda tensor: tensor.to(device))


@dataclass(frozen=True)
class PyramidLevel:
    """An image and its guides, downsampled on demand so that no level is held in memory."""

    source: TileSource
    scale: int = 1
    """The downsampling factor."""

    @property
    def size(self) -> tuple[int, int]:
        """Height and width at this level."""
        height, width = self.source.mask.shape
        return -(-height // self.scale), -(-width // self.scale)

    def _read_native(self, box: Box) -> TileInput:
        values = {
            name: to_batch_tensor(raster[box.slices])
            for name, (kind, raster) in self.source.guides.items()
            if kind.aligned
        }
        return TileInput(*self.source.read_tile(box), values)

    def _downsample(self, tile: TileInput) -> TileInput:
        intact = 1 - tile.mask
        sums = F.avg_pool2d(
            torch.cat([tile.channels * intact, intact], 1), self.scale, ceil_mode=True
        )
        values = {
            name: self.source.guides[name][0].downsample(tensor, self.scale)
            for name, tensor in tile.guide_values.items()
        }
        # One intact pixel keeps its coarse pixel intact, so that no paint vanishes from a level.
        intact = sums[:, -1:]
        return TileInput(sums[:, :-1] / intact.clamp_min(1e-12), (intact == 0).float(), values)

    def read_tile(self, box: Box) -> TileInput:
        """Returns the pixels of `box`, which is in this level's coordinates, as a batch of 1."""
        if self.scale == 1:
            return self._read_native(box)
        row_count = max(1, _STRIP_PIXELS // (box.size[1] * self.scale**2))
        strips = []
        for top in range(box.top, box.bottom, row_count):
            bounds = (top, box.left, min(top + row_count, box.bottom), box.right)
            strip = Box(*(self.scale * bound for bound in bounds)).expand(0, self.source.mask.shape)
            strips.append(self._downsample(self._read_native(strip)))
        return TileInput.concatenate(strips, 2)

    def convert_to_rgb(self, channels: Tensor) -> Tensor:
        """Converts a batch's gray, RGB or CMYK channels like `io.colour.to_rgb`."""
        if self.source.color_channel_count == 4:
            return (1 - channels[:, :3]) * (1 - channels[:, 3:4])
        return (
            channels[:, :3]
            if self.source.color_channel_count == 3
            else channels[:, :1].repeat(1, 3, 1, 1)
        )

    def read_unaligned_guides(self) -> dict[str, Tensor]:
        """Returns the image guides that every tile sees whole, each as a batch of 1."""
        return {
            name: to_batch_tensor(to_array(raster))
            for name, (kind, raster) in self.source.guides.items()
            if not kind.aligned and not kind.is_text
        }
