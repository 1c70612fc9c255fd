"""A bounded sample of windows on the boundary of a mask of any size."""

import numpy as np

from muralinpaint.io.rasters import Raster, iter_row_bands

_WINDOW_SIZE = 512
_MAX_WINDOW_COUNT = 6
_CELL_SIZE = _WINDOW_SIZE // 2
_BOUNDARY_STRIDE = 7


def _find_boundary_points(hole: Raster) -> np.ndarray:
    """Returns one (row, column, boundary length) for each grid cell that the boundary crosses."""
    points = []
    for top, band in iter_row_bands(hole):
        edge = np.zeros_like(band)
        np.not_equal(band[:, 1:], band[:, :-1], out=edge[:, 1:])
        edge[1:] |= band[1:] != band[:-1]
        rows, columns = np.divmod(np.flatnonzero(edge)[::_BOUNDARY_STRIDE], band.shape[1])
        cells = rows // _CELL_SIZE * band.shape[1] + columns // _CELL_SIZE
        _, first, length = np.unique(cells, return_index=True, return_counts=True)
        points.append(np.stack([top + rows[first], columns[first], length], 1))
    return np.concatenate(points)


def sample_boundary_windows(hole: Raster) -> list[tuple[slice, slice]]:
    """Returns up to 6 (rows, columns) windows, each on a boundary that earlier ones miss."""
    if max(hole.shape) <= _WINDOW_SIZE:
        return [(slice(_WINDOW_SIZE), slice(_WINDOW_SIZE))]
    points, windows = _find_boundary_points(hole), list[tuple[slice, slice]]()
    while len(points) and len(windows) < _MAX_WINDOW_COUNT:
        positions, cumulative_lengths = points[:, :2], points[:, 2].cumsum()
        quantile = (0.5 + 0.618 * len(windows)) % 1  # the golden ratio spaces any count evenly
        center = positions[np.searchsorted(cumulative_lengths, quantile * cumulative_lengths[-1])]
        start = np.minimum(center - _WINDOW_SIZE // 2, np.subtract(hole.shape, _WINDOW_SIZE)).clip(
            0
        )
        stop = start + _WINDOW_SIZE
        windows.append((slice(start[0], stop[0]), slice(start[1], stop[1])))
        points = points[((positions < start) | (positions >= stop)).any(1)]
    return windows
