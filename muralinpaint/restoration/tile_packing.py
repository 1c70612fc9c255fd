"""Packs the windows around sparse, thin damage into a small image, so cost follows the damage."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from muralinpaint.io.geometry import Box
from muralinpaint.restoration.tile_batch import TileBatch
from muralinpaint.restoration.tile_stages import TileStages, get_size_multiple
from muralinpaint.scene import Scene

_CELL, _CORE, _MARGIN = 4, 20, 6
_WINDOW = _CORE + 2 * _MARGIN
_MAX_AREA_RATIO = 0.5
"""Packing costs about 0.06 dB, so it must save half of the area."""


def cover_mask(mask: np.ndarray, max_rows: int) -> list[Box] | None:
    """Covers a bool mask greedily with boxes `_CORE` px wide and at most that high.

    Args:
        mask: (height, width), whose sides divide by `_CELL`.
        max_rows: The limit on the total height of the boxes with their margins.

    Returns:
        The boxes, which may extend past the right edge; None if they would exceed the limit.
    """
    side = _CORE // _CELL
    cores: list[Box] = []
    cells = mask.reshape(-1, _CELL, mask.shape[1]).any(1)
    cells = cells.reshape(len(cells), -1, _CELL).any(2)
    if cells.sum() * _CELL > max_rows * side / 2:  # thin damage never fills half of its windows
        return None
    # Each box takes the first uncovered cell in its top row, and as many others as it can.
    while cells.any():
        top, column = divmod(int(cells.argmax()), cells.shape[1])
        start = max(0, column - side + 1)
        counts = cells[top : top + side, start : column + side].sum(0)
        sums = np.convolve(counts, np.ones(side, int))[side - 1 :][: column - start + 1]
        left = start + int(sums.argmax())
        covered = cells[top : top + side, left : left + side]
        bottom = top + int(np.flatnonzero(covered.any(1))[-1]) + 1
        covered[:] = False
        cores.append(Box(top * _CELL, left * _CELL, bottom * _CELL, left * _CELL + _CORE))
        max_rows -= cores[-1].size[0] + 2 * _MARGIN
        if max_rows < 0:
            return None
    return cores


@dataclass(frozen=True)
class TilePacking:
    """A mapping between a batch of tiles and one column of windows."""

    source_indices: Tensor
    """int64 (height, width): each packed pixel's flat index into (batch, rows, columns)."""
    packed_indices: Tensor
    """int64 (batch, rows, columns): the packed pixel that holds each requested pixel's fill."""

    def pack(self, tensor: Tensor) -> Tensor:
        """Returns (1, channels, height, width) from (batch, channels, rows, columns)."""
        return tensor.transpose(0, 1).flatten(1)[None, :, self.source_indices]

    def unpack(self, packed: Tensor) -> Tensor:
        """Inverts `pack` at the requested pixels. Other pixels are arbitrary."""
        return packed[0].flatten(1)[:, self.packed_indices].transpose(0, 1)

    def pack_batch(self, batch: TileBatch) -> TileBatch:
        """Returns a batch of one tile that holds all the windows."""
        scene = Scene(self.pack(batch.scene.picture), self.pack(batch.scene.mask), {})
        noise = replace(batch.noise, keys=batch.noise.keys[:1])
        requested, windows = self.pack(batch.requested), [Box(0, 0, *self.source_indices.shape)]
        return replace(batch, scene=scene, noise=noise, requested=requested, windows=windows)


def _is_packable(batch: TileBatch, stages: TileStages) -> bool:
    return (
        batch.requested.is_cpu  # planning on the host would force a device synchronization
        and stages.is_textured
        and _WINDOW % get_size_multiple(stages.model) == 0
        and not batch.scene.guides
        and batch.coarse is None
        and min(batch.requested.shape[2:]) >= _WINDOW
    )


def plan_packing(batch: TileBatch, stages: TileStages) -> TilePacking | None:
    """Returns a packing if the damage is thin and sparse enough, and otherwise None."""
    count, _, height, width = batch.requested.shape
    if not _is_packable(batch, stages):
        return None
    max_rows, row_count = int(_MAX_AREA_RATIO * count * height * width / _WINDOW), 0
    packed_indices = np.zeros((count, height, width), np.int64)
    windows: list[np.ndarray] = []
    for sample, requested in enumerate(batch.requested[:, 0].bool().numpy()):
        if (cores := cover_mask(requested, max_rows - row_count)) is None:
            return None
        for core in reversed(cores):
            window_height = core.size[0] + 2 * _MARGIN
            top = min(max(core.top - _MARGIN, 0), height - window_height)
            left = min(max(core.left - _MARGIN, 0), width - _WINDOW)
            rows, columns = np.arange(window_height)[:, None], np.arange(_WINDOW)
            indices = ((row_count + rows) * _WINDOW + columns)[core.top - top :, core.left - left :]
            packed_indices[sample, *core.slices] = indices[: core.size[0], :_CORE]
            windows.append((sample * height + top + rows) * width + left + columns)
            row_count += window_height
    if not windows or batch.large_hole_rows:  # these need more context than a window has
        return None
    padding = (0, -row_count % get_size_multiple(stages.model)), (0, 0)
    source_indices = np.pad(np.concatenate(windows), padding, "reflect")
    return TilePacking(torch.from_numpy(source_indices), torch.from_numpy(packed_indices))
