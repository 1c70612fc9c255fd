"""Samples the intact paint around wide holes, for the tiles inside them that contain none."""

from dataclasses import replace
from functools import partial
from itertools import batched

import numpy as np
import torch
from torch.nn import functional as F

from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.io.geometry import Box
from muralinpaint.restoration.coarse_to_fine import CellMap, get_cell_slices
from muralinpaint.restoration.pyramid import PyramidLevel, TileInput
from muralinpaint.restoration.tile_batch import BLOCK_SIZE, Mosaic
from muralinpaint.restoration.tiling import CELL_SIZE

_BLOCK_COUNT, _BLOCKS_PER_ROW = 24, 8
_SEARCH_MARGIN = 8
"""In cells."""


class SurroundingsSampler:
    """Labels the wide holes of a pyramid level, and chooses blocks of paint around each."""

    def __init__(self, cells: CellMap) -> None:
        from scipy import ndimage  # slow to import, and most images have no wide hole

        self._cells = cells
        self._labels = ndimage.label(cells.wide_holes)[0]
        self._bounds = ndimage.find_objects(self._labels)

    def get_label(self, box: Box) -> int:
        """Returns the label of the wide hole that covers most of `box`, or 0 if none does."""
        counts = np.bincount(self._labels[get_cell_slices(box)].ravel())[1:]
        return int(counts.argmax()) + 1 if counts.any() else 0

    def choose_blocks(self, label: int) -> np.ndarray:
        """Returns (count, 2) corners of the nearest blocks with paint, all around the hole."""
        from scipy import ndimage

        rows, columns = self._bounds[label - 1]
        bounds = Box(rows.start, columns.start, rows.stop, columns.stop)
        box = bounds.expand(_SEARCH_MARGIN, self._labels.shape)
        is_hole = self._labels[box.slices] == label
        paint = self._cells.has_known_pixels[box.slices] & ~is_hole
        if not paint.any():
            paint = self._cells.has_known_pixels[box.slices]
        coverage = ndimage.uniform_filter(paint.astype(np.float32), BLOCK_SIZE // CELL_SIZE)
        distance = ndimage.distance_transform_edt(~is_hole)
        distance[coverage < 0.9 * coverage.max()] = np.inf
        centers = np.argwhere(distance <= distance.min() + BLOCK_SIZE // CELL_SIZE)
        angles = np.arctan2(*(centers - np.argwhere(is_hole).mean(0)).T)
        count = _BLOCK_COUNT
        ranks = np.arange(count) * len(centers) // count
        cells = centers[np.argsort(angles, kind="stable")[ranks]] + (box.top, box.left)
        return CELL_SIZE * cells - BLOCK_SIZE // 2


def read_mosaic(level: PyramidLevel, corners: np.ndarray, device: torch.device) -> Mosaic:
    """Returns a grid of the blocks with these (count, 2) top left corners, row by row.

    What lies outside the image is masked.
    """
    image, blocks_per_row = Box(0, 0, *level.size), min(len(corners), _BLOCKS_PER_ROW)
    corners = np.resize(corners, (len(corners) + -len(corners) % blocks_per_row, 2))
    blocks = []
    for top, left in corners.tolist():
        box = Box(top, left, top + BLOCK_SIZE, left + BLOCK_SIZE)
        inside = box.intersect(image)
        block = level.read_tile(inside)
        if inside != box:
            padding = (
                inside.left - left,
                box.right - inside.right,
                inside.top - top,
                box.bottom - inside.bottom,
            )
            block = replace(
                block.map(partial(F.pad, pad=padding)), mask=F.pad(block.mask, padding, value=1)
            )
        blocks.append(block)
    rows = [TileInput.concatenate(row, 3) for row in batched(blocks, blocks_per_row, strict=True)]
    grid = TileInput.concatenate(rows, 2).to(device)

    offsets = torch.arange(BLOCK_SIZE, device=device)
    is_seam = (offsets == 0) | (offsets == BLOCK_SIZE - 1)
    seams = (is_seam[:, None] | is_seam).float().repeat(1, 1, len(rows), blocks_per_row)
    starts = (
        torch.from_numpy(corners @ (level.size[1], 1)).to(device).view(-1, 1, blocks_per_row, 1)
    )
    indices = starts + (offsets[:, None] * level.size[1] + offsets)[:, None]
    return Mosaic(
        fill_smoothly(level.convert_to_rgb(grid.channels), grid.mask),
        torch.maximum(grid.mask, seams),
        seams,
        indices.view_as(seams),
        grid.guide_values,
    )
