"""Plans tiles that cover the masked pixels at a low total cost."""

from dataclasses import astuple, dataclass

import numpy as np

from muralinpaint.io.geometry import Box
from muralinpaint.io.rasters import BAND_STEP, Raster, iter_row_bands

CELL_SIZE = BAND_STEP
"""The cell size of the planning grid, in pixels."""
FEATHER_RADIUS = 16
"""Adjacent tiles are cross-faded over this many pixels on each side of their border."""

_THICK_SIZE = 8
"""Damage that fills an aligned square of this side needs a model's whole context."""
_CALL_OVERHEAD_PIXELS = 128 * 128
"""The fixed cost of one model call, as an equivalent number of pixels."""


@dataclass(frozen=True)
class Tile:
    """The model's input is `window`, and its output is used for the masked pixels in `core`."""

    core: Box
    window: Box

    def get_blend_weights(self, rows: np.ndarray, columns: np.ndarray, feather: int) -> np.ndarray:
        """Returns weights that fall from 1 to 0 within `feather` px of the core's border."""

        def compute_ramp(position: np.ndarray, start: int, end: int) -> np.ndarray:
            distance = np.minimum(position - start, end - 1 - position) + 0.5
            return np.asarray((0.5 + distance / (2 * feather)).clip(0, 1), np.float32)

        core = self.core
        return np.asarray(
            compute_ramp(rows, core.top, core.bottom) * compute_ramp(columns, core.left, core.right)
        )


def _reduce_to_cells(mask: np.ndarray) -> np.ndarray:
    aligned_height = len(mask) // CELL_SIZE * CELL_SIZE
    rows = [mask[:aligned_height].reshape(-1, CELL_SIZE, mask.shape[1]).any(1)]
    if aligned_height < len(mask):
        rows.append(mask[aligned_height:].any(0, keepdims=True))
    return np.logical_or.reduceat(np.concatenate(rows), np.arange(0, mask.shape[1], CELL_SIZE), 1)


def find_marked_cells(mask: Raster) -> np.ndarray:
    """Returns a bool array with an entry for each grid cell: whether `mask` has a True in it."""
    return np.concatenate([_reduce_to_cells(band) for _, band in iter_row_bands(mask)])


def _estimate_cost(tiles: list[Tile]) -> int:
    return sum(tile.window.size[0] * tile.window.size[1] + _CALL_OVERHEAD_PIXELS for tile in tiles)


def plan_tiles(
    cells: np.ndarray, size: tuple[int, ...], tile_size: int, context: int
) -> list[Tile]:
    """Plans tiles whose cores cover each marked cell exactly once.

    The cells' bounding box is split recursively while it is too large or splitting lowers the cost.

    Args:
        cells: A bool grid, as `find_marked_cells` returns.
        size: The image's (height, width) in pixels.
        tile_size: The maximum height and width of a window, in pixels.
        context: The number of pixels by which a window extends its core on each side.

    Returns:
        The tiles; an empty list if no cell is marked.
    """
    max_core_cells = (tile_size - 2 * context) // CELL_SIZE

    def plan_region(top: int, left: int, region: np.ndarray) -> list[Tile]:
        rows, columns = np.flatnonzero(region.any(1)), np.flatnonzero(region.any(0))
        if not len(rows):
            return []
        region = region[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        top, left = top + int(rows[0]), left + int(columns[0])
        height, width = region.shape
        core = Box(
            *(CELL_SIZE * position for position in (top, left, top + height, left + width))
        ).expand(0, size)
        single_tile = [Tile(core, core.expand(context, size))]
        fits = max(single_tile[0].window.size) <= tile_size
        if fits and (
            region.mean() > 0.3 or _estimate_cost(single_tile) <= 4 * _CALL_OVERHEAD_PIXELS
        ):
            return single_tile
        length = max(height, width)
        piece_count = max(2, -(-length // max_core_cells))
        split = length * (piece_count // 2) // piece_count
        if height >= width:
            halves = plan_region(top, left, region[:split]) + plan_region(
                top + split, left, region[split:]
            )
        else:
            halves = plan_region(top, left, region[:, :split]) + plan_region(
                top, left + split, region[:, split:]
            )
        return (
            single_tile
            if fits and _estimate_cost(single_tile) <= _estimate_cost(halves)
            else halves
        )

    return plan_region(0, 0, cells)


def trim_context(tile: Tile, mask: Raster, context: int) -> Tile:
    """Shrinks a tile's window to one cell around thin damage, and `context` px around the rest.

    Args:
        tile: A tile from `plan_tiles`.
        mask: The image's bool (height, width) damage mask.
        context: The margin with which `tile` was planned.
    """
    hole, size = mask[tile.core.slices], mask.shape
    height, width = (side // _THICK_SIZE for side in hole.shape)
    blocks = hole[: height * _THICK_SIZE, : width * _THICK_SIZE]
    blocks = blocks.reshape(height, _THICK_SIZE, width * _THICK_SIZE).all(1)
    is_thick = blocks.reshape(height, width, _THICK_SIZE).all(2)
    window = astuple(tile.core.expand(CELL_SIZE, size))
    if is_thick.any():
        corners = (
            np.argwhere(is_thick) * _THICK_SIZE // CELL_SIZE * CELL_SIZE + astuple(tile.core)[:2]
        )
        thick = astuple(Box(*corners.min(0), *corners.max(0) + CELL_SIZE).expand(context, size))
        window = (*np.minimum(window, thick)[:2], *np.maximum(window, thick)[2:])
    return Tile(tile.core, Box(*map(int, window)).intersect(tile.window))
