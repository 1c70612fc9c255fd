"""Wide holes are first inpainted at half the resolution, recursively, until a model spans them."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.features.filters import (
    apply_linear_ramp,
    dilate,
    gaussian_blur,
    pad_to,
    pyramid_blur,
    upsample,
)
from muralinpaint.io.geometry import Box
from muralinpaint.restoration.synthesis.patch_match import upsample_source_map
from muralinpaint.restoration.tile_output import TileOutput
from muralinpaint.restoration.tiling import CELL_SIZE, Tile

_INTERPOLATION_MARGIN = 2


def _dilate_cells(cells: np.ndarray, radius: int) -> np.ndarray:
    return dilate(torch.from_numpy(cells)[None, None].byte(), radius)[0, 0].bool().numpy()


def _downsample_cells(cells: np.ndarray) -> np.ndarray:
    for axis in (0, 1):
        cells = np.logical_or.reduceat(cells, np.arange(0, cells.shape[axis], 2), axis)
    return cells


@dataclass(frozen=True)
class CellMap:
    """One pyramid level on the planning grid. Each array is bool (rows, columns)."""

    requested: np.ndarray
    """The cells to inpaint."""
    has_known_pixels: np.ndarray
    """The cells with any intact pixel."""
    model_context: int
    """The margin that the model sees around a tile's core, in pixels."""

    @property
    def _radius(self) -> int:
        return max(2, self.model_context // CELL_SIZE - 1)

    @cached_property
    def deep(self) -> np.ndarray:
        """The requested cells that are too far from paint for the model."""
        if self.has_known_pixels.all():
            return ~self.has_known_pixels
        return self.requested & ~_dilate_cells(self.has_known_pixels, self._radius)

    @cached_property
    def wide_holes(self) -> np.ndarray:
        """The deep cells, extended to the boundaries of their holes."""
        return _dilate_cells(self.deep, self._radius + 1)

    def downsample(self) -> CellMap:
        """Returns the next coarser level, which has to cover this one's wide holes."""
        requested = _downsample_cells(_dilate_cells(self.wide_holes, 1))
        return CellMap(requested, _downsample_cells(self.has_known_pixels), self.model_context)


def get_cell_slices(box: Box) -> tuple[slice, slice]:
    """Returns the rows and columns of the cells that `box` touches."""
    rows, columns = (
        slice(span.start // CELL_SIZE, -(-span.stop // CELL_SIZE)) for span in box.slices
    )
    return rows, columns


class CoarseEstimate:
    """The inpainted tiles of a coarser level, which the next finer level reads by window."""

    def __init__(
        self,
        wide_holes: np.ndarray,
        outputs: Mapping[Tile, TileOutput],
        finer_width: int,
        feather: int,
    ) -> None:
        """`wide_holes` is in the finer level's cells. The rest is in the coarser level's pixels."""
        self._wide_holes, self._feather = wide_holes, feather
        self._finer_width = finer_width
        self._tiles, self._outputs = list(outputs), list(outputs.values())
        self._windows = np.array([astuple(tile.window) for tile in self._tiles])
        self._cores = np.array([astuple(tile.core) for tile in self._tiles])

    @staticmethod
    def _find_overlapping(boxes: np.ndarray, box: Box) -> np.ndarray:
        overlaps = (boxes[:, :2] < (box.bottom, box.right)) & (boxes[:, 2:] > (box.top, box.left))
        return np.flatnonzero(overlaps.all(1))

    def _read_source_maps(self, box: Box, image_count: int) -> Tensor:
        """Returns the finer level's maps over `box` doubled. Each pixel takes one tile's."""
        device = self._outputs[0].images.device
        source_maps = torch.full((image_count, *box.size), -1, device=device)
        for index in self._find_overlapping(self._cores, box):
            tile, tile_maps = self._tiles[index], self._outputs[index].source_maps
            if tile_maps is not None:
                overlap = box.intersect(tile.core)
                window = overlap.relative_to(tile.window).slices
                source_maps[:, *overlap.relative_to(box).slices] = tile_maps[:, *window]
        widths = -(-self._finer_width // 2), self._finer_width
        return torch.stack([upsample_source_map(each, *widths) for each in source_maps])

    def _blend_tiles(self, box: Box) -> Tensor:
        """Returns the packed outputs over `box`, which may extend past the image."""
        first = self._outputs[0].pack()
        total, weight_sum = first.new_zeros(len(first), *box.size), first.new_zeros(box.size)
        for index in self._find_overlapping(self._windows, box):
            tile = self._tiles[index]
            overlap = box.intersect(tile.window)
            # The floor extends the outermost tiles from their cores to their windows.
            rows, columns = np.ogrid[overlap.slices]
            weights = tile.get_blend_weights(rows, columns, self._feather) + 1e-6
            weight = torch.from_numpy(weights).to(total.device)
            planes = self._outputs[index].pack()[:, *overlap.relative_to(tile.window).slices]
            total[:, *overlap.relative_to(box).slices].addcmul_(planes, weight)
            weight_sum[overlap.relative_to(box).slices].add_(weight)
        return total / weight_sum.clamp_min(1e-12)

    def read_upsampled(self, window: Box, padded_size: Sequence[int]) -> TileOutput:
        """Returns the estimate under a finer tile, whose corner lies on the planning grid."""
        (height, width), top, left = window.size, window.top // 2, window.left // 2
        box = Box(top, left, top + -(-height // 2), left + -(-width // 2))
        limits = np.maximum(self._windows[:, 2:].max(0), (box.bottom, box.right))
        grown = box.expand(_INTERPOLATION_MARGIN, tuple(limits.tolist()))
        planes = F.interpolate(self._blend_tiles(grown)[None], scale_factor=2, mode="bicubic")
        planes = planes[..., 2 * (top - grown.top) :, 2 * (left - grown.left) :]
        output = self._outputs[0].unpack(pad_to(planes[..., :height, :width], padded_size)[0])
        source_maps = self._read_source_maps(box, len(output.images) // 3)[:, :height, :width]
        padding = (0, padded_size[1] - width, 0, padded_size[0] - height)
        return replace(output, source_maps=F.pad(source_maps, padding, value=-1))

    def compute_weight(self, windows: Sequence[Box], mask: Tensor) -> Tensor:
        """Returns how much of the estimate a batch of finer tiles inherits.

        In a wide hole it is 0 within about 10 px of intact paint, and 1 from about 18 px.
        """
        regions = []
        for window in windows:
            cells = torch.from_numpy(self._wide_holes[get_cell_slices(window)]).to(mask)
            regions.append(
                pad_to(upsample(cells[None, None], CELL_SIZE, window.size), mask.shape[2:])
            )
        depth = apply_linear_ramp(pyramid_blur(mask, 8), 0.89, 0.988)
        return (
            torch.cat(regions)
            * depth
            * apply_linear_ramp(gaussian_blur(mask, 1.2), 0.7, 0.999)
            * mask
        )
