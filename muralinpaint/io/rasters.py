"""Rasters that are read one window at a time, so that an image need not fit in memory.

Each function also accepts NumPy arrays, and most return one unless the raster is large.
"""

import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedRandom
from typing import Self

import numpy as np

from muralinpaint.errors import InputError, OutputError

LAZY_THRESHOLD_PIXELS = 2**24
"""A raster with more pixels than this is not loaded into memory."""
MAX_ARRAY_PIXELS = 2_000_000_000
BAND_PIXELS = 2**20
"""The approximate number of pixels in each band of a pass over a raster."""
BAND_STEP = 16
"""The first row of each band is a multiple of this."""

WindowReader = Callable[[slice, slice], np.ndarray]


class LazyRaster:
    """Supports `[rows, columns]` slicing, and reads or computes only the requested window."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, read: WindowReader) -> None:
        self.shape, self.dtype, self._read = shape, np.dtype(dtype), read

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        rows, columns = (
            range(*span.indices(length)) for span, length in zip(window, self.shape, strict=False)
        )
        column_slice = slice(columns.start, columns.stop)
        if rows.step == 1:
            return self._read(slice(rows.start, rows.stop), column_slice)[:, :: columns.step]
        return np.concatenate(
            [
                self._read(slice(row, row + 1), column_slice)[:, :: columns.step].copy()
                for row in rows
            ]
        )

    def __reduce__(self) -> tuple[Callable[[np.ndarray], Raster], tuple[np.ndarray]]:
        """Pickles the pixels, since `read` is a closure over a temporary file."""
        return _unpickle_raster, (to_array(self),)

    def __copy__(self) -> Self:
        return self  # it is immutable

    def __deepcopy__(self, memo: object) -> Self:
        return self


type Raster = np.ndarray | LazyRaster
"""(height, width), or (height, width, channels)."""


def get_byte_size(raster: Raster) -> int:
    """Returns the size in bytes of the raster as an array."""
    return math.prod(raster.shape) * raster.dtype.itemsize


def iter_row_bands(raster: Raster) -> Iterator[tuple[int, np.ndarray]]:
    """Yields (first row's index, pixels) for full-width bands, from top to bottom."""
    height = max(1, BAND_PIXELS // raster.shape[1] // BAND_STEP) * BAND_STEP
    for top in range(0, raster.shape[0], height):
        yield top, raster[top : top + height, :]


@contextmanager
def open_backing_file(raster: Raster) -> Iterator[BufferedRandom]:
    """Yields an anonymous temporary file for the pixels of `raster`, which stays open afterwards.

    Raises:
        OutputError: The temporary directory lacks the space, or writing fails.
    """
    directory, byte_count = tempfile.gettempdir(), get_byte_size(raster)
    advice = (
        f"a temporary copy needs {byte_count / 1e9:.1f} GB in {directory}, "
        "so free space there or set TMPDIR"
    )
    if byte_count > shutil.disk_usage(directory).free:
        raise OutputError(f"Insufficient disk space: {advice}.")
    try:
        with ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile())
            yield file
            file.flush()
            on_failure.pop_all()
    except OSError as error:
        raise OutputError(f"{error.strerror or 'Insufficient disk space'}: {advice}.") from error


class _DiskBackedRaster(LazyRaster):
    """A copy in a temporary file, which is deleted when this object or its process ends."""

    def __init__(self, raster: Raster) -> None:
        with open_backing_file(raster) as file:
            for _, band in iter_row_bands(raster):
                file.write(np.ascontiguousarray(band).data)
        weakref.finalize(self, file.close)
        shape, dtype, lock = raster.shape, raster.dtype, threading.Lock()
        bytes_per_pixel = get_byte_size(raster) // (shape[0] * shape[1])

        # Not memory-mapped: every page that is read would count toward the resident set size.
        def read(rows: slice, columns: slice) -> np.ndarray:
            size = (rows.stop - rows.start, columns.stop - columns.start)
            window = np.empty(size + shape[2:], dtype)
            with lock:
                for row, buffer in enumerate(
                    [window] if size[1] == shape[1] else window, rows.start
                ):
                    file.seek((row * shape[1] + columns.start) * bytes_per_pixel)
                    file.readinto(buffer.data)
            return window

        super().__init__(shape, dtype, read)


def _unpickle_raster(pixels: np.ndarray) -> Raster:
    """Moves large pixel arrays back to disk."""
    return (
        _DiskBackedRaster(pixels)
        if pixels.shape[0] * pixels.shape[1] > LAZY_THRESHOLD_PIXELS
        else pixels
    )


def to_array(raster: Raster) -> np.ndarray:
    """Returns the raster as an array, or raises `InputError` above `MAX_ARRAY_PIXELS`."""
    if isinstance(raster, np.ndarray):
        return raster
    if raster.shape[0] * raster.shape[1] > MAX_ARRAY_PIXELS:
        raise InputError(
            f"Cannot load {raster.shape[1]} x {raster.shape[0]} px into one array: "
            f"the limit is {MAX_ARRAY_PIXELS:,} pixels."
        )
    if raster.shape[0] * raster.shape[1] <= BAND_PIXELS:
        return raster[:, :]
    array = np.empty(raster.shape, raster.dtype)
    for top, band in iter_row_bands(raster):
        array[top : top + len(band)] = band
    return array


def lazily(shape: tuple[int, ...], dtype: np.dtype, read: WindowReader) -> Raster:
    """Makes a raster from a function that computes its windows.

    Args:
        shape: (height, width) or (height, width, channels).
        dtype: The dtype that `read` returns.
        read: Maps a row slice and a column slice to the pixels of that window.

    Returns:
        A `LazyRaster` above `LAZY_THRESHOLD_PIXELS`, and otherwise the whole array.
    """
    if shape[0] * shape[1] > LAZY_THRESHOLD_PIXELS:
        return LazyRaster(shape, dtype, read)
    return read(slice(0, shape[0]), slice(0, shape[1]))


def cache_raster(raster: Raster) -> Raster:
    """Evaluates a lazy raster once: into memory, or into a temporary file if it is large."""
    if isinstance(raster, np.ndarray | _DiskBackedRaster):
        return raster
    return (
        _DiskBackedRaster(raster)
        if raster.shape[0] * raster.shape[1] > LAZY_THRESHOLD_PIXELS
        else to_array(raster)
    )


def map_rasters(transform: Callable[..., np.ndarray], *rasters: Raster, halo: int = 0) -> Raster:
    """Applies `transform` to rasters of one size. It may read `halo` pixels around each one."""
    if all(isinstance(raster, np.ndarray) for raster in rasters):
        return transform(*rasters)

    def read(rows: slice, columns: slice) -> np.ndarray:
        top, left = max(0, rows.start - halo), max(0, columns.start - halo)
        padded_window = slice(top, rows.stop + halo), slice(left, columns.stop + halo)
        transformed = transform(*(raster[padded_window] for raster in rasters))
        return transformed[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]

    probe = read(slice(0, 1), slice(0, 1))
    return LazyRaster(rasters[0].shape[:2] + probe.shape[2:], probe.dtype, read)


def overlay_values(raster: Raster, flat_indices: np.ndarray, values: np.ndarray) -> LazyRaster:
    """Returns a lazy copy of `raster` with `values` at `flat_indices`, which must be sorted."""
    width = raster.shape[1]

    def read(rows: slice, columns: slice) -> np.ndarray:
        window = raster[rows, columns].copy()
        span = slice(*np.searchsorted(flat_indices, (rows.start * width, rows.stop * width)))
        ys, xs = np.divmod(flat_indices[span], width)
        inside = (xs >= columns.start) & (xs < columns.stop)
        window[ys[inside] - rows.start, xs[inside] - columns.start] = values[span][inside]
        return window

    return LazyRaster(raster.shape, raster.dtype, read)


def scatter_values(
    size: tuple[int, int], flat_indices: np.ndarray, values: np.ndarray
) -> LazyRaster:
    """Returns a lazy raster of zeros with `values` at `flat_indices`, which must be sorted."""
    zeros = np.broadcast_to(np.zeros((), values.dtype), size + values.shape[1:])
    return overlay_values(zeros, flat_indices, values)


def gather_values(raster: Raster, flat_indices: np.ndarray) -> np.ndarray:
    """Returns the pixels at sorted `flat_indices`. Bands without any index are not read."""
    width, chunks, offset = raster.shape[1], [raster[:1, :1][0, :0]], 0
    while offset < len(flat_indices):
        top = int(flat_indices[offset]) // width
        band = raster[top : top + BAND_PIXELS // width + 1, :]
        band_indices = flat_indices[
            offset : np.searchsorted(flat_indices, (top + len(band)) * width)
        ]
        chunks.append(band[np.divmod(band_indices - top * width, width)])
        offset += len(band_indices)
    return np.concatenate(chunks)


def subsample_raster(raster: Raster, max_size: int) -> np.ndarray:
    """Returns every nth row and column, so that neither dimension exceeds `max_size`."""
    row_stride, column_stride = (-(-length // max_size) for length in raster.shape[:2])
    return raster[::row_stride, ::column_stride]


def compute_min_max(raster: Raster) -> tuple[float, float]:
    """Returns the minimum and the maximum; both are NaN if any value is."""
    extrema = np.array([(band.min(), band.max()) for _, band in iter_row_bands(raster)], float)
    return float(extrema.min()), float(extrema.max())


def count_nonzero(raster: Raster) -> int:
    """Returns the number of nonzero values."""
    return sum(int(np.count_nonzero(band)) for _, band in iter_row_bands(raster))


def find_nonzero_indices(raster: Raster) -> np.ndarray:
    """Returns the sorted flat indices of the nonzero pixels of a (height, width) raster."""
    width = raster.shape[1]
    return np.concatenate(
        [np.flatnonzero(band) + top * width for top, band in iter_row_bands(raster)]
    )
