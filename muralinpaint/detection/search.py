"""Finds the losses that resemble some examples."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from muralinpaint.detection.backbones import Backbones
from muralinpaint.detection.classifier import Samples, fit_classifier
from muralinpaint.detection.color import find_color_region
from muralinpaint.detection.edges import (
    add_rim,
    add_shadows,
    apply_guided_filter,
    sample_bilinear,
    upscale_mask,
)
from muralinpaint.detection.geometry import (
    Point,
    Selection,
    Window,
    contains_box,
    expand_box,
    intersect_boxes,
    make_pixel_box,
    merge_selections,
)
from muralinpaint.detection.morphology import (
    EIGHT_CONNECTED,
    draw_disks,
    keep_seeded_regions,
    remove_small_regions,
)
from muralinpaint.detection.pixel_features import (
    WindowFeatures,
    choose_patch_size,
    extract_features,
)
from muralinpaint.errors import InputError
from muralinpaint.io.geometry import Box
from muralinpaint.io.rasters import Raster

MAX_CELLS = 2**22
"""A region of more pixels than this is classified at a reduced resolution."""

_MAX_SINGLE_WINDOW_PIXELS = 2**20
_MIN_SIDE, _EXAMPLE_SIDE, _GRID_STEP = 512, 384, 128
_LOSS_SAMPLES, _PAINT_SAMPLES, _UNLABELED_SAMPLES = 800, 200, 3000
_MIN_PAINT_RADIUS, _MAX_PAINT_RADIUS, _PAINT_TOLERANCE = 4, 32, 3.0
_LOGIT_RANGE = 8.0
"""How much the logits change from sensitivity 0 to 1."""
_SNAP_RADIUS = 4
_THRESHOLD, _SEED_PROBABILITY = 0.6, 0.9
_MIN_AREA, _MIN_HOLE_AREA = 8, 30


def _choose_window(region: Box, size: tuple[int, int]) -> Window:
    """Returns `region` with context, aligned to a grid so that similar regions share features."""
    if math.prod(size) <= _MAX_SINGLE_WINDOW_PIXELS:
        return Window(Box(0, 0, *size), 1)
    grid = Window(Box(0, 0, *size), _GRID_STEP)
    box = grid.crop(grid.locate_box(expand_box(region, _MIN_SIDE, size))).box
    return Window(box, math.ceil(math.sqrt(math.prod(box.size) / MAX_CELLS)))


def _rasterize_examples(
    examples: Sequence[Selection], window: Window, size: tuple[int, int]
) -> np.ndarray:
    """Marks the cells that are mostly covered, or the best covered cell of a tiny example."""
    mask = np.zeros(window.size, bool)
    for example in examples:
        if min(intersect_boxes(example.box, window.box).size):
            cells = window.locate_box(example.box)
            coverage = window.crop(cells).read_cells(merge_selections([example], Box(0, 0, *size)))
            mask[cells.slices] |= coverage > coverage.max() // 2
    return mask


def _grow_paint_points(rgb: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Marks a disk at each (x, y), and the paint of the same color that is connected to it."""
    mask = draw_disks((rgb.shape[0], rgb.shape[1]), cells, _MIN_PAINT_RADIUS)
    for x, y in cells.tolist():
        if 0 <= y < mask.shape[0] and 0 <= x < mask.shape[1]:
            mask |= find_color_region(rgb, (x, y), _PAINT_TOLERANCE, _MAX_PAINT_RADIUS)
    return mask


def _weigh_examples(mask: np.ndarray) -> np.ndarray:
    """Returns sampling weights that favor interiors, and give a small example a fair share."""
    labels, _ = ndimage.label(mask, EIGHT_CONNECTED)
    weights = np.where(ndimage.binary_erosion(mask), 1, np.float32(0.01) * mask)
    return np.asarray(weights / np.sqrt(np.bincount(labels.ravel()).clip(1))[labels], np.float32)


def _draw_samples(
    windows: Sequence[WindowFeatures], weights: Sequence[np.ndarray], count: int
) -> Samples:
    """Samples cells of all windows in proportion to `weights`, or none if all are zero."""
    rng, totals = np.random.default_rng(0), np.array([w.sum(dtype=float) for w in weights])
    counts = np.ceil(count * totals / max(totals.sum(), 1e-9)).astype(int)
    patches, cues = [], []
    for features, window_weights, window_count in zip(windows, weights, counts, strict=True):
        indices = np.flatnonzero(window_weights)
        if window_count:
            probabilities = window_weights.ravel()[indices].astype(float)
            indices = rng.choice(indices, window_count, p=probabilities / probabilities.sum())
        height, width = features.window.size
        positions = (np.stack([indices % width, indices // width], 1) + 0.5) / (width, height)
        patches.append(sample_bilinear(features.patches, positions))
        cues.append(features.cues[torch.tensor(indices, device=features.cues.device)])
    order = torch.tensor(rng.permutation(counts.sum()), device=cues[0].device)
    return Samples(torch.cat(patches)[order], torch.cat(cues)[order])


def _find_marked_point(selection: Selection) -> Point:
    """Returns a marked pixel, from the marked row that is nearest to the middle of the box."""
    box = selection.box
    for row in sorted(range(box.size[0]), key=lambda row: abs(2 * row - box.size[0])):
        if len(columns := np.flatnonzero(selection.raster[row : row + 1, :])):
            return box.left + int(columns[len(columns) // 2]), box.top + row
    return box.left, box.top


class SimilaritySearch:
    """Searches one image, and keeps the features of the last search's windows."""

    def __init__(self, image: Raster, backbones: Backbones) -> None:
        self._image, self._backbones = image, backbones
        self._size = image.shape[0], image.shape[1]
        self._features: dict[tuple[Window, float], WindowFeatures] = {}

    def _extract_windows(self, region: Box, points: Sequence[Point]) -> list[WindowFeatures]:
        """Returns the region's window, then one of the same scale for each point outside it."""
        windows = [_choose_window(region, self._size)]
        factor, patch_size = windows[0].factor, choose_patch_size(windows[0])
        for pixel in map(make_pixel_box, points):
            if not any(contains_box(window.box, pixel) for window in windows):
                box = expand_box(pixel, _EXAMPLE_SIDE * factor, self._size)
                windows.append(Window(box, factor))
        self._features = {
            (window, patch_size): self._features.get((window, patch_size))
            or extract_features(self._image, window, patch_size, self._backbones)
            for window in windows
        }
        return list(self._features.values())

    def find_losses(
        self,
        examples: Sequence[Selection],
        paint: Sequence[Point],
        region: Box,
        sensitivity: float,
    ) -> Selection:
        """Returns the losses, with their rim, in a box that contains `region`."""
        windows = self._extract_windows(region, [*map(_find_marked_point, examples), *paint])
        loss_masks = [_rasterize_examples(examples, f.window, self._size) for f in windows]
        paint_masks = [
            _grow_paint_points(f.rgb, f.window.locate_points(paint)) & ~loss_mask
            for f, loss_mask in zip(windows, loss_masks, strict=True)
        ]
        if all(mask.all() for mask in loss_masks):
            raise InputError("The examples of loss cover the whole region: expected some paint.")
        classifier = fit_classifier(
            _draw_samples(windows, [*map(_weigh_examples, loss_masks)], _LOSS_SAMPLES),
            _draw_samples(windows, paint_masks, _PAINT_SAMPLES),
            _draw_samples(windows, [~mask for mask in loss_masks], _UNLABELED_SAMPLES),
        )
        features, window = windows[0], windows[0].window
        logits = classifier.predict_logits(features) + _LOGIT_RANGE * (sensitivity - 0.5)
        probabilities = apply_guided_filter(features.rgb, logits.sigmoid(), _SNAP_RADIUS)
        mask = remove_small_regions((probabilities > _THRESHOLD).cpu().numpy(), _MIN_AREA)
        mask = keep_seeded_regions(mask, (logits.sigmoid() > _SEED_PROBABILITY).cpu().numpy())
        mask = add_shadows(features.rgb, mask | loss_masks[0])
        mask = ~remove_small_regions(~mask, _MIN_HOLE_AREA) & ~paint_masks[0]
        selection = upscale_mask(self._image, window, features.rgb, mask, self._backbones.device)
        return add_rim(selection, window.factor, self._size)
