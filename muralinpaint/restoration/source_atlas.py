"""Follows a coarser level's correspondences, so that each level copies from the same paint."""

from dataclasses import dataclass

import torch
from torch import Tensor

from muralinpaint.restoration.synthesis.exemplars import Exemplars
from muralinpaint.restoration.tile_batch import BLOCK_SIZE, MosaicReader

_HALO = 8
_CELL_SIZE = BLOCK_SIZE - 2 * _HALO
_MAX_BLOCKS = 256


@dataclass(frozen=True)
class SourceAtlas:
    """The blocks of the image that one tile's inherited correspondences point into."""

    exemplars: Exemplars
    rows: Tensor
    columns: Tensor
    """(height, width) each: where a pixel of the tile lies in `exemplars`; -1 if nowhere."""


def build_source_atlas(source_map: Tensor, image_width: int, read: MosaicReader) -> SourceAtlas:
    """Reads the most used blocks of a (height, width) map of flat image indices, -1 for none."""
    is_mapped = source_map >= 0
    rows, columns = source_map // image_width, source_map % image_width
    cells_per_row = image_width // _CELL_SIZE + 1
    cells = torch.where(is_mapped, rows // _CELL_SIZE * cells_per_row + columns // _CELL_SIZE, -1)
    used, counts = cells[is_mapped].unique(return_counts=True)
    used = used[counts.argsort(descending=True, stable=True)[:_MAX_BLOCKS]].sort().values
    corners = torch.stack([used // cells_per_row, used % cells_per_row], 1) * _CELL_SIZE - _HALO
    mosaic = read(corners.cpu().numpy())

    blocks = torch.searchsorted(used, cells).clamp_max(len(used) - 1)
    blocks_per_row = mosaic.mask.shape[3] // BLOCK_SIZE
    rows = blocks // blocks_per_row * BLOCK_SIZE + rows % _CELL_SIZE + _HALO
    columns = blocks % blocks_per_row * BLOCK_SIZE + columns % _CELL_SIZE + _HALO
    return SourceAtlas(mosaic.exemplars, torch.where(used[blocks] == cells, rows, -1), columns)
