"""The restoration as it is displayed: the last full result, and the previews made since."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from muralinpaint.detection.geometry import (
    Selection,
    crop_selection,
    enclose_boxes,
    intersect_boxes,
    merge_selections,
)
from muralinpaint.detection.morphology import keep_seeded_regions
from muralinpaint.io.display import window_to_rgb8
from muralinpaint.io.geometry import Box
from muralinpaint.notebook.pyramid import Pyramid, scale_box, scale_selection
from muralinpaint.notebook.state import Changes, is_damaged
from muralinpaint.restoration.results.protocol import LayerKind
from muralinpaint.restoration.results.result import Result

type RestoreWindow = Callable[[np.ndarray, int, Box], np.ndarray]
"""Restores the uint8 RGB of a box of a pyramid level."""

MAX_COST = 240_000
"""An edit that would cost more, in pixels of context, is previewed at a coarser level."""
_DAMAGED_PIXEL_COST = 6
_UPDATE_RADIUS, _CONTEXT_RADIUS = 24, 32
_MIN_INTACT_FRACTION = 0.1


class _Region(NamedTuple):
    """A selection in the coordinates of a pyramid level."""

    level: int
    selection: Selection


class _Preview(NamedTuple):
    """A restored box of a pyramid level."""

    level: int
    box: Box
    rgb: Image.Image
    alpha: Image.Image
    """255 where it replaces what was displayed."""


def _rasterize_regions(regions: Sequence[_Region], level: int, box: Box) -> np.ndarray:
    """Returns the union of `regions` within a box of `level`, as a boolean array."""
    mask = np.zeros(box.size, bool)
    for region in regions:
        scaled = scale_selection(region.selection, level - region.level)
        if min((overlap := intersect_boxes(scaled.box, box)).size):
            mask[overlap.relative_to(box).slices] |= scaled.read_mask(overlap)
    return mask


def _resample_preview(
    preview: _Preview, plane: Image.Image, level: int, box: Box, method: Image.Resampling
) -> np.ndarray:
    """Returns the preview's `rgb` or `alpha` within a box of another level."""
    corners = np.array([box.left, box.top, box.right, box.bottom]) * 2.0 ** (level - preview.level)
    corners = (corners - (preview.box.left, preview.box.top) * 2).clip(0, plane.size * 2)
    left, top, right, bottom = corners.tolist()
    return np.asarray(plane.resize(box.size[::-1], method, (left, top, right, bottom)))


def _paste_preview(
    preview: _Preview, rgb: np.ndarray, is_pending: np.ndarray, level: int, box: Box
) -> None:
    """Writes `preview` to the pending pixels of a box of `level`, and clears their flag."""
    overlap = intersect_boxes(scale_box(preview.box, level - preview.level), box)
    window = overlap.relative_to(box).slices
    if not (min(overlap.size) and is_pending[window].any()):
        return
    alpha = _resample_preview(preview, preview.alpha, level, overlap, Image.Resampling.NEAREST)
    if (is_visible := is_pending[window] & (alpha > 0)).any():
        values = _resample_preview(preview, preview.rgb, level, overlap, Image.Resampling.BILINEAR)
        rows, columns = np.divmod(np.flatnonzero(is_visible), overlap.size[1])
        rgb[window][rows, columns] = values[rows, columns]
        is_pending[window] &= ~is_visible


class RestoredView:
    """Composites restorations over an image, wherever its mask layer currently marks damage."""

    def __init__(self, image: Pyramid, mask: Pyramid) -> None:
        self._image, self._mask = image, mask
        self._background = self._restored = image
        self._previews: list[_Preview] = []

    def set_result(self, result: Result) -> None:
        """Replaces all previews with a full result, whose retoned paint becomes the background."""
        pixels = result.sparse_pixels
        channel_count, value_range = pixels.source.color_channel_count, pixels.value_ranges[0]

        def overlay_changes(base: Pyramid, kind: LayerKind) -> Pyramid:
            flat_indices, values = result.collect_changes(kind)
            if not len(flat_indices):
                return base
            rgb = base.levels[0].copy()
            rgb.reshape(-1, 3)[flat_indices] = window_to_rgb8(values, channel_count, value_range)
            return Pyramid.from_array(rgb)

        self._background = overlay_changes(self._image, "faded")
        self._restored, self._previews = overlay_changes(self._background, "fill"), []

    def _find_affected_regions(self, changes: Changes, level: int, box: Box) -> list[_Region]:
        """Returns `changes`, and what is in view of each loss whose color dabs changed."""
        regions = [_Region(0, selection) for _, selection in changes]
        if dabs := [_Region(0, selection) for layer, selection in changes if layer == "colors"]:
            damage = is_damaged(self._mask.levels[level][box.slices])
            losses = keep_seeded_regions(damage, _rasterize_regions(dabs, level, box) & damage)
            level_box = Box(0, 0, *self._mask.levels[level].shape)
            if cropped := crop_selection(merge_selections([Selection(box, losses)], level_box)):
                regions.append(_Region(level, cropped))
        return regions

    def _choose_window(self, regions: Sequence[_Region], max_cost: int) -> tuple[int, Box]:
        """Returns the finest level at which `regions` are affordable, and their box there."""
        bounds = enclose_boxes(scale_box(r.selection.box, -r.level) for r in regions)
        for level, mask in enumerate(self._mask.levels):
            box = scale_box(bounds, level).expand(_UPDATE_RADIUS + _CONTEXT_RADIUS, mask.shape)
            if (pixel_count := math.prod(box.size)) <= max_cost:
                damaged_count = np.count_nonzero(is_damaged(mask[box.slices]))
                is_affordable = pixel_count + _DAMAGED_PIXEL_COST * damaged_count <= max_cost
                if is_affordable and damaged_count <= (1 - _MIN_INTACT_FRACTION) * pixel_count:
                    break
        return level, box

    def add_preview(
        self, changes: Changes, view: tuple[int, Box], restore: RestoreWindow, max_cost: int
    ) -> int:
        """Restores the surroundings of an edit.

        Args:
            changes: The edit's pixels, of which there is at least one.
            view: The pyramid level and the box that are on screen.
            restore: Runs the model.
            max_cost: The time budget, in the unit of `MAX_COST`.

        Returns:
            The pyramid level of the preview.
        """
        regions = self._find_affected_regions(changes, *view)
        level, box = self._choose_window(regions, max_cost)
        alpha = _rasterize_regions(regions, level, box) * np.uint8(255)
        alpha = ndimage.maximum_filter(alpha, 2 * _UPDATE_RADIUS + 1)
        if alpha[is_damaged(self._mask.levels[level][box.slices])].any():
            rgb = Image.fromarray(restore(self._background.levels[level][box.slices], level, box))
            self._previews.append(_Preview(level, box, rgb, Image.fromarray(alpha)))
        return level

    def read_window(self, level: int, box: Box) -> Image.Image:
        """Returns a box of a pyramid level of the restoration."""
        rgb = self._background.levels[level][box.slices].copy()
        is_pending = is_damaged(self._mask.levels[level][box.slices])
        for preview in reversed(self._previews):
            _paste_preview(preview, rgb, is_pending, level, box)
        restored = Image.fromarray(self._restored.levels[level][box.slices])
        return Image.composite(restored, Image.fromarray(rgb), Image.fromarray(is_pending))
