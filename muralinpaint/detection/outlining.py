"""Outlines one loss with SAM, from a point or a box."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from muralinpaint.detection.backbones import Backbones
from muralinpaint.detection.color import (
    convert_to_lab,
    find_color_region,
    sample_colors,
)
from muralinpaint.detection.edges import (
    SHADOW_RADIUS,
    add_shadows,
    apply_guided_filter,
    upscale_mask,
)
from muralinpaint.detection.geometry import (
    Point,
    Selection,
    Window,
    contains_box,
    expand_box,
    find_bounding_box,
    make_pixel_box,
    reaches_inner_side,
)
from muralinpaint.detection.morphology import draw_disks, keep_seeded_regions, remove_small_regions
from muralinpaint.io.geometry import Box
from muralinpaint.io.rasters import Raster, cache_raster

MODEL_SIDE = 1024
_MIN_SIDE = 512
_ZOOM_STEP = 3
_MAX_WINDOWS, _MAX_OUTLINES = 16, 64
_SNAP_RADIUS = 3
_MIN_HOLE_AREA = 30
_MAX_COLOR_SAMPLES = 2000
_SPREAD_TOLERANCE = 4.0
_MIN_FLAKE_CONTRAST, _NOISE_LEVEL = 12.0, 4.0
_FLAKE_SEARCH_RADIUS = 48
_LOW_CONFIDENCE = 0.3


class Prompt(NamedTuple):
    """What to outline."""

    target: Box
    """One pixel for a click, or else a box around the loss."""
    excluded: tuple[Point, ...] = ()
    smallest: bool = False
    """Whether to take SAM's smallest candidate, which is the most precise, or its best."""


class Outline(NamedTuple):
    """A loss without its rim."""

    selection: Selection
    factor: int
    """The downscaling factor at which it was found."""


def _sample_region_colors(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns (count, 3) colors from all over a non-empty mask."""
    indices = np.flatnonzero(mask)
    return convert_to_lab(rgb.reshape(-1, 3)[indices[:: len(indices) // _MAX_COLOR_SAMPLES + 1]])


def _choose_candidate(
    rgb: np.ndarray, masks: np.ndarray, scores: np.ndarray, excluded: np.ndarray
) -> int:
    """Returns the index of the best mask for a click, among masks in order of increasing area.

    SAM scores an object, such as a robe or a whole fragment, above the loss in it. So a larger
    candidate is eligible only if what it adds has the colors of the smallest.
    """
    colors, eligible = _sample_region_colors(rgb, masks[0]), [0]
    median = np.median(colors, 0)

    def measure_spread(samples: np.ndarray) -> float:
        return float(np.quantile(np.linalg.norm(samples - median, axis=1), 0.8))

    max_spread = measure_spread(colors) + _SPREAD_TOLERANCE
    for index in range(1, len(masks)):
        added = masks[index] & ~masks[0]
        is_negligible = np.count_nonzero(added) < 0.15 * np.count_nonzero(masks[0])
        if not (added & excluded).any() and (
            is_negligible or measure_spread(_sample_region_colors(rgb, added)) < max_spread
        ):
            eligible.append(index)
    return max(eligible, key=lambda index: scores[index])


def _find_flake(
    rgb: np.ndarray, mask: np.ndarray, cell: Point, predicted_iou: float
) -> np.ndarray | None:
    """Returns the clicked flake, if SAM outlined the paint around it instead.

    The evidence is a click whose color is far from the outline's, or, where SAM has little
    confidence, merely atypical of it.
    """
    colors = _sample_region_colors(rgb, mask)
    median = np.median(colors, 0)
    contrast = float(np.linalg.norm(median - sample_colors(rgb, [cell])))
    spread = np.median(np.linalg.norm(colors - median, axis=1))
    is_atypical = contrast > max(1.1 * spread, _NOISE_LEVEL)
    if contrast < _MIN_FLAKE_CONTRAST and not (is_atypical and predicted_iou < _LOW_CONFIDENCE):
        return None
    return find_color_region(rgb, cell, contrast / 2, _FLAKE_SEARCH_RADIUS)


def _snap_mask(rgb: np.ndarray, mask: np.ndarray, device: torch.device) -> np.ndarray:
    """Moves the boundary of `mask` to the nearby edges of `rgb`; adds shadows and pinholes."""
    snapped = np.zeros_like(mask)
    if box := find_bounding_box(mask):
        window = box.expand(SHADOW_RADIUS, mask.shape).slices
        values = torch.tensor(mask[window], device=device).float()
        filtered = apply_guided_filter(rgb[window], values, _SNAP_RADIUS)
        shaded = add_shadows(rgb[window], (filtered > 0.5).cpu().numpy())
        snapped[window] = ~remove_small_regions(~shaded, _MIN_HOLE_AREA)
    return snapped


def _mark_nearer_pixels(box: Box, point: Point, other: Point) -> np.ndarray:
    """Marks the pixels of `box` that are nearer to `point` than to `other`."""
    y, x = np.ogrid[box.slices]
    direction, middle = np.subtract(point, other), np.add(point, other) / 2
    return np.asarray((x - middle[0]) * direction[0] >= (middle[1] - y) * direction[1])


class Outliner:
    """Outlines losses in one image, and reuses each window's embedding for nearby prompts."""

    def __init__(self, image: Raster, backbones: Backbones) -> None:
        self._image, self._backbones = image, backbones
        self._size = image.shape[0], image.shape[1]
        self._windows: OrderedDict[Window, np.ndarray] = OrderedDict()
        self._outlines: OrderedDict[tuple[Prompt, Window], Outline] = OrderedDict()

    def _open_window(self, target: Box, side: int, extent: Box) -> tuple[Window, np.ndarray]:
        """Returns a window of about `side` pixels that contains `target`, with its RGB cells.

        An earlier window is reused if possible. A new one is centered on `extent`.
        """
        side = min(max(side, _MIN_SIDE), max(self._size))
        if 1.5 * side >= max(self._size):
            side = max(self._size)
        for window, rgb in self._windows.items():
            is_similar = side / 1.5 <= max(window.box.size) <= side * 1.5
            if is_similar and contains_box(window.box, target.expand(side // 32, self._size)):
                return window, rgb
        window = Window(expand_box(extent, side, self._size), max(1, round(side / MODEL_SIDE)))
        if window not in self._windows:
            self._windows[window] = window.read_cells(self._image)
        if len(self._windows) > _MAX_WINDOWS:
            self._windows.popitem(last=False)
        return window, self._windows[window]

    def _open_first_window(self, target: Box, viewport: Box | None) -> tuple[Window, np.ndarray]:
        side = max(viewport.size) if viewport else MODEL_SIDE
        # One window serves the whole viewport, wherever the first click is.
        if viewport and contains_box(viewport, target):
            return self._open_window(target, side, viewport)
        return self._open_window(target, max(side, 3 * max(target.size) // 2), target)

    def _predict_mask(self, window: Window, rgb: np.ndarray, prompt: Prompt) -> np.ndarray:
        target, size = window.locate_box(prompt.target), window.size
        is_click = prompt.target.size == (1, 1)
        corners = np.array([(target.left, target.top), (target.right, target.bottom)])
        excluded = window.locate_points(prompt.excluded)
        points = np.concatenate([corners[:1] + 0.5 if is_click else corners, excluded + 0.5])
        labels = ([1] if is_click else [2, 3]) + [0] * len(excluded)
        logits, scores = self._backbones.predict_masks(rgb, points / size[::-1], labels)
        predicted_ious = scores.cpu().numpy()
        # SAM's stability score: the IoU of the masks at a high and a low threshold.
        scores = scores * (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp_min(1)
        logits = F.interpolate(logits[None], size, mode="bilinear")[0]
        masks = (logits > 0).cpu().numpy()
        if not is_click:
            index, mask = int(scores.argmax()), np.zeros(size, bool)
            mask[target.slices] = _snap_mask(rgb, masks[index], logits.device)[target.slices]
            return remove_small_regions(mask, 4)
        click = draw_disks(size, corners[:1], 1)
        masks = np.stack([keep_seeded_regions(mask | click, click) for mask in masks])
        order = np.argsort(np.count_nonzero(masks, (1, 2)))
        masks, index = masks[order], 0
        if not prompt.smallest:
            is_excluded = draw_disks(size, excluded, 0)
            index = _choose_candidate(rgb, masks, scores.cpu().numpy()[order], is_excluded)
        cell, predicted_iou = (target.left, target.top), float(predicted_ious[order[index]])
        if (flake := _find_flake(rgb, masks[index], cell, predicted_iou)) is not None:
            return flake
        return keep_seeded_regions(_snap_mask(rgb, masks[index], logits.device) | click, click)

    def _predict_outline(self, prompt: Prompt, viewport: Box | None) -> Outline:
        """Outlines a loss at the scale of `viewport`, zooming out while it exceeds the window."""
        window, rgb = self._open_first_window(prompt.target, viewport)
        key = prompt, window
        if key in self._outlines:
            return self._outlines[key]
        mask = self._predict_mask(window, rgb, prompt)
        while not prompt.smallest and reaches_inner_side(window.box, mask, self._size):
            side = _ZOOM_STEP * max(window.box.size)
            window, rgb = self._open_window(window.box, side, window.box)
            mask = self._predict_mask(window, rgb, prompt)
        cells = find_bounding_box(mask) or window.locate_box(prompt.target)
        cells = cells.expand(2, window.size)
        selection = upscale_mask(
            self._image,
            window.crop(cells),
            rgb[cells.slices],
            mask[cells.slices].copy(),
            self._backbones.device,
        )
        outline = Outline(Selection(selection.box, cache_raster(selection.raster)), window.factor)
        self._outlines[key] = outline
        if len(self._outlines) > _MAX_OUTLINES:
            self._outlines.popitem(last=False)
        return outline

    def find_outline(
        self, target: Box, paint: Sequence[Point], viewport: Box | None, *, smallest: bool = False
    ) -> Outline:
        """Outlines the loss at `target`. Each `paint` point in it can only subtract from it."""
        outline = self._predict_outline(Prompt(target, (), smallest), viewport)
        box = outline.selection.box
        center = (target.left + target.right) // 2, (target.top + target.bottom) // 2
        for point in paint:
            if outline.selection.contains_point(point):
                # A negative point in the loss's own prompt would change all of its outline.
                prompt = Prompt(make_pixel_box(point), (center,), smallest=True)
                removed = self._predict_outline(prompt, viewport).selection
                is_paint = removed.read_mask(box)
                if removed.contains_point(center):
                    is_paint &= _mark_nearer_pixels(box, point, center)
                outline = Outline(
                    Selection(box, outline.selection.mask & ~is_paint), outline.factor
                )
        return outline
