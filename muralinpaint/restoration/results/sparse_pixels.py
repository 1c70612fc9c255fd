"""New values for some pixels of an image, and the connected regions that they form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from muralinpaint.io.colour import Levels, convert_from_rgb, to_rgb
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.rasters import Raster, overlay_values

_CHUNK_LENGTH = 2**18


def iter_chunks(stop: int, start: int = 0) -> Iterator[slice]:
    """Splits a range of pixels, so that temporary arrays stay small on a large wall."""
    for first in range(start, stop, _CHUNK_LENGTH):
        yield slice(first, min(first + _CHUNK_LENGTH, stop))


def _concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.repeat(starts + lengths - lengths.cumsum(), lengths) + np.arange(lengths.sum())


def label_regions(flat_indices: np.ndarray, width: int) -> np.ndarray:
    """Returns the label, from 0, of the 8-connected region of each sorted flat index.

    It joins runs along rows, so its cost is proportional to the damage and not to the image.
    """
    from scipy import sparse

    if not len(flat_indices):
        return np.zeros(0, np.int32)
    padded = flat_indices + flat_indices // width  # a gap after each row, so that no run wraps
    is_start = np.diff(padded, prepend=-2) > 1
    firsts, lasts = padded[is_start], padded[np.roll(is_start, -1)]
    first_below = np.searchsorted(lasts, firsts + width)
    neighbor_counts = np.searchsorted(firsts, lasts + width + 2, "right") - first_below
    pairs = (
        np.repeat(np.arange(len(firsts)), neighbor_counts),
        _concatenate_ranges(first_below, neighbor_counts),
    )
    graph = sparse.coo_array((np.ones(neighbor_counts.sum(), bool), pairs), (len(firsts),) * 2)
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    return np.repeat(labels, lasts - firsts + 1)


def compute_region_bounds(
    flat_indices: np.ndarray, labels: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns (regions, 2) arrays: each region's first row and column, and one past its last."""
    shape = (2, labels.max(initial=-1) + 1)
    starts, stops = np.full(shape, np.iinfo(np.int64).max), np.zeros(shape, np.int64)
    for chunk in iter_chunks(len(labels)):
        for axis, coordinates in enumerate(np.divmod(flat_indices[chunk], width)):
            np.minimum.at(starts[axis], labels[chunk], coordinates)
            np.maximum.at(stops[axis], labels[chunk], coordinates + 1)
    return starts.T, stops.T


@dataclass(frozen=True, eq=False)
class SparsePixels:
    """Values are (pixels, channels), in the source's dtype."""

    source: ImageData
    value_ranges: Sequence[Levels]
    """One for each channel."""
    flat_indices: np.ndarray
    """The flat index of each pixel, in ascending order."""
    best: np.ndarray
    candidates: Sequence[np.ndarray]
    errors: Sequence[np.ndarray]
    """Expected errors in the image's units: each candidate's, then the best's. Empty with one."""
    retoned: RetonedPixels | None = None
    """The faded pixels around a fill, with their new values as `best`."""

    @cached_property
    def region_labels(self) -> np.ndarray:
        """The region label of each pixel."""
        return label_regions(self.flat_indices, self.source.size[1])

    def get_background(self) -> Raster:
        """Returns the pixels that these values are laid over: the source's, after retoning."""
        if self.retoned is None:
            return self.source.pixels
        return overlay_values(self.source.pixels, self.retoned.flat_indices, self.retoned.best)

    def make_mask(self) -> np.ndarray:
        """Returns bool (height, width), True at `flat_indices`."""
        mask = np.zeros(self.source.size, bool)
        mask.reshape(-1)[self.flat_indices] = True
        return mask

    def select_region(self, x: int, y: int) -> np.ndarray:
        """Returns for each pixel whether it is in the region that holds (x, y)."""
        index = np.searchsorted(self.flat_indices, y * self.source.size[1] + x)
        return np.asarray(self.region_labels == self.region_labels[index])

    def to_rgb(self, values: np.ndarray) -> np.ndarray:
        """Converts values to RGB in [0, 1]. NaN, which damaged pixels may hold, becomes black."""
        colors = np.nan_to_num(values[..., : self.source.color_channel_count])
        return to_rgb(self.value_ranges[0].to_unit(colors))

    def replace_colors(self, values: np.ndarray, rgb: np.ndarray) -> np.ndarray:
        """Returns a copy of `values` with the colors `rgb`, and its other channels unchanged."""
        color_count, levels = self.source.color_channel_count, self.value_ranges[0]
        changed = values.copy()
        unit = convert_from_rgb(rgb, levels.to_unit(values[:, :color_count]))
        changed[:, :color_count] = levels.from_unit(unit, values.dtype)
        return changed

    def avoid_nodata(self, values: np.ndarray) -> np.ndarray:
        """Moves each color value that equals the no-data value by the smallest possible step.

        GIS programs would otherwise show that filled pixel as a gap.
        """
        nodata, levels = self.source.nodata, self.value_ranges[0]
        color_count = self.source.color_channel_count
        if nodata is None or not (is_equal := values[:, :color_count] == nodata).any():
            return values
        direction = 1 if nodata < levels.white else -1
        step = np.spacing(values.dtype.type(abs(nodata) or levels.white))
        moved = values.copy()
        moved[:, :color_count][is_equal] = nodata + direction * (
            step if values.dtype.kind == "f" else 1
        )
        return moved


@dataclass(frozen=True, eq=False, kw_only=True)
class RetonedPixels(SparsePixels):
    """The pixels of a faded mask whose values changed."""

    mask_labels: np.ndarray
    """For each pixel, the label of its region in the faded mask."""
    is_reference_matched: np.ndarray
    """For each pixel, whether the reference contributed to its tone."""

    @cached_property
    def region_labels(self) -> np.ndarray:
        """Follows the faded mask, so that unchanged pixels do not split a region."""
        return np.unique(self.mask_labels, return_inverse=True)[1].astype(np.int32)
