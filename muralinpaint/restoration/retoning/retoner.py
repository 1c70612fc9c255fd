"""Retones a wall of any size: estimates on a bounded grid, and applies at full resolution."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from tqdm.auto import tqdm

from muralinpaint.io.colour import convert_from_rgb, to_rgb
from muralinpaint.io.geometry import Box
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.rasters import Raster, find_nonzero_indices, gather_values
from muralinpaint.options import get_tqdm_disable
from muralinpaint.restoration.results.sparse_pixels import (
    RetonedPixels,
    compute_region_bounds,
    iter_chunks,
    label_regions,
)
from muralinpaint.restoration.retoning.color_corrections import apply_generators
from muralinpaint.restoration.retoning.fitting import estimate_fading
from muralinpaint.restoration.retoning.masks import FadedMasks
from muralinpaint.restoration.retoning.reference_match import (
    apply_reference_match,
    fit_reference_match,
)
from muralinpaint.restoration.tile_source import TileSource

_GROUP_SIDE = 512
"""Regions up to this size are estimated together if their centers share a square of it."""
_MAX_GRID_SIDE, _MAX_FADED_CELLS = 1024, 60_000
_MARGIN_CELLS = 48
_MIN_CHANGE = 1 / 255
"""A region is not faded, and stays bit-exact, if no value in it would change by more."""


@dataclass(frozen=True)
class _Grid:
    """A window of the image, in square cells of `cell_side` pixels."""

    box: Box
    cell_side: int
    image_width: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(math.ceil(side / self.cell_side) for side in self.box.size)

    def locate(self, flat_indices: np.ndarray) -> np.ndarray:
        """Returns (2, pixels) coordinates in which the center of a cell is a whole number."""
        rows, columns = np.divmod(flat_indices, self.image_width)
        return (
            np.array([rows - self.box.top, columns - self.box.left]) + 0.5
        ) / self.cell_side - 0.5

    def sum_cells(self, read_window: Callable[[tuple[slice, slice]], np.ndarray]) -> np.ndarray:
        """Sums (height, width, channels) windows over each cell, a band of rows at a time."""
        side, box, sums = self.cell_side, self.box, []
        band_height = side * math.ceil(64 / side)
        for top in range(box.top, box.bottom, band_height):
            band = read_window(
                Box(top, box.left, top + band_height, box.right).intersect(box).slices
            )
            for axis in (0, 1):
                band = np.add.reduceat(band, range(0, band.shape[axis], side), axis, float)
            sums.append(band)
        return np.concatenate(sums)


def _iter_groups(
    flat_indices: np.ndarray, labels: np.ndarray, size: tuple[int, int]
) -> Iterator[tuple[np.ndarray, _Grid]]:
    """Yields the positions in `flat_indices` of each group of regions, and its grid."""
    starts, stops = compute_region_bounds(flat_indices, labels, size[1])
    keys = (starts + stops) // (2 * _GROUP_SIDE) @ (size[1], 1)
    is_large = (stops - starts).max(1) > _GROUP_SIDE
    keys[is_large] = -1 - np.flatnonzero(is_large)
    groups = np.unique(keys, return_inverse=True)[1].astype(np.int32)
    order, counts = np.argsort(groups[labels], kind="stable"), np.bincount(groups[labels])
    for group, members in enumerate(np.split(order, counts.cumsum()[:-1])):
        box = Box(*starts[groups == group].min(0).tolist(), *stops[groups == group].max(0).tolist())
        side = math.ceil(
            max(max(box.size) / _MAX_GRID_SIDE, (len(members) / _MAX_FADED_CELLS) ** 0.5)
        )
        yield members, _Grid(box.expand(_MARGIN_CELLS * side, size), side, size[1])


def _interpolate(field: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.map_coordinates(field, coordinates, order=1, mode="nearest"))


@dataclass(frozen=True)
class _Retoner:
    source: TileSource
    unreliable: Raster
    reference: Raster | None

    def _to_unit(self, values: np.ndarray) -> np.ndarray:
        return self.source.value_ranges[0].to_unit(values[..., : self.source.color_channel_count])

    def _read_intact(self, window: tuple[slice, slice]) -> np.ndarray:
        """Returns RGB and 1 for intact pixels, and zeros for all others."""
        pixels, is_intact = self.source.pixels[window], ~self.unreliable[window]
        if self.source.find_missing:
            is_intact &= ~self.source.find_missing(pixels)
        rgb = to_rgb(self._to_unit(np.where(is_intact[..., None], pixels, 0)))
        return np.dstack([rgb * is_intact[..., None], is_intact])

    def _downsample(
        self, grid: _Grid, flat_indices: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns RGB, faded and intact cells. No cell averages faded with intact paint."""
        faded_sums = np.zeros((*grid.shape, 4))
        for chunk in iter_chunks(len(values)):
            cells = tuple(grid.locate(flat_indices[chunk]).round().astype(int))
            rgb = to_rgb(self._to_unit(values[chunk]))
            np.add.at(faded_sums, cells, np.column_stack([rgb, np.ones(len(rgb))]))
        faded = faded_sums[..., 3] > 0
        sums = np.where(faded[..., None], faded_sums, grid.sum_cells(self._read_intact))
        return sums[..., :3] / sums[..., 3:].clip(1), faded, ~faded & (sums[..., 3] > 0)

    def _replace_colors(self, values: np.ndarray, rgb: np.ndarray) -> None:
        """Adds the change to `values`, so that any beyond the value range are not clipped."""
        levels, unit = self.source.value_ranges[0], self._to_unit(values)
        change = convert_from_rgb(rgb.clip(0, 1), unit) - convert_from_rgb(to_rgb(unit), unit)
        colors = values[:, : self.source.color_channel_count]
        changed = colors + ((unit + change).clip(0, 1) - unit) * (levels.white - levels.black)
        if values.dtype.kind != "f":
            changed = changed.round().clip(0, np.maximum(colors, levels.white))
        colors[:] = changed

    def retone_group(
        self, grid: _Grid, flat_indices: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Changes the (pixels, channels) `values` of one group in place.

        Returns:
            `values`, and for each pixel whether the reference contributed to it.
        """
        rgb, faded, intact = self._downsample(grid, flat_indices, values)
        fading, match = estimate_fading(rgb, faded, intact), None
        # Fields continue past the faded cells, so that interpolation does not weaken their edge.
        nearest = tuple(ndimage.distance_transform_edt(~faded, None, False, True))
        strengths = fading.strengths[nearest]
        if (reference := self.reference) is not None:
            sums = grid.sum_cells(lambda window: np.insert(reference[window], 4, 255, axis=2))
            match = fit_reference_match(rgb, fading, sums[..., :4] / sums[..., 4:], faded, intact)
        is_matched = np.zeros(len(values), bool)
        for chunk in iter_chunks(len(values)):
            coordinates = grid.locate(flat_indices[chunk])
            colors = apply_generators(
                to_rgb(self._to_unit(values[chunk])).astype(float),
                _interpolate(strengths, coordinates),
                fading.generators,
                fading.labels[tuple(coordinates.round().astype(int))],
            )
            if match is not None:
                fields = np.moveaxis(match, 2, 0)
                samples = np.column_stack([_interpolate(field, coordinates) for field in fields])
                colors = apply_reference_match(colors.clip(0, 1), samples)
                is_matched[chunk] = samples.any(1)
            self._replace_colors(values[chunk], colors)
        return values, is_matched


def _select_changed(
    original: np.ndarray, values: np.ndarray, labels: np.ndarray, threshold: float
) -> np.ndarray:
    """Returns for each pixel whether it differs, in a region whose change exceeds `threshold`."""
    is_changed = np.zeros(len(values), bool)
    is_faded_region = np.zeros(labels.max(initial=-1) + 1, bool)
    for chunk in iter_chunks(len(values)):
        changes = np.abs(values[chunk].astype(float) - original[chunk]).max(1)
        is_changed[chunk] = changes > 0
        is_faded_region[labels[chunk][changes > threshold]] = True
    return np.asarray(is_changed & is_faded_region[labels])


def retone_faded_paint(
    image: ImageData, source: TileSource, masks: FadedMasks, progress: bool | None
) -> RetonedPixels:
    """Retones the faded pixels that hold paint, and returns those that change.

    Args:
        image: The image to restore.
        source: Its value ranges and guides, of which the reference is used.
        masks: The pixels to retone, and those that must not serve as intact paint.
        progress: The option `progress`.

    Raises:
        InputError: A pixel that is read is NaN or infinite.
    """
    flat_indices = find_nonzero_indices(masks.retoned)
    values = gather_values(source.pixels, flat_indices)
    if source.find_missing:
        has_paint = ~source.find_missing(values)
        flat_indices, values = flat_indices[has_paint], values[has_paint]
    reference = source.guides["reference"][1] if "reference" in source.guides else None
    retoner = _Retoner(source, masks.unreliable, reference)
    labels = label_regions(flat_indices, image.size[1])
    groups = list(_iter_groups(flat_indices, labels, image.size)) if len(values) else []
    color_count, levels = source.color_channel_count, source.value_ranges[0]
    original, is_matched = values[:, :color_count].copy(), np.zeros(len(values), bool)
    disable = get_tqdm_disable(progress)
    for members, grid in tqdm(groups, "Retoning", leave=False, delay=2, disable=disable):
        values[members], is_matched[members] = retoner.retone_group(
            grid, flat_indices[members], values[members]
        )
    threshold = _MIN_CHANGE * (levels.white - levels.black)
    is_changed = _select_changed(original, values[:, :color_count], labels, threshold)
    values = values[is_changed]
    retoned = RetonedPixels(
        image,
        source.value_ranges,
        flat_indices[is_changed],
        values,
        [values],
        [],
        mask_labels=labels[is_changed],
        is_reference_matched=is_matched[is_changed],
    )
    values[:] = retoned.avoid_nodata(values)
    return retoned
