"""Converts strokes, lassos and clicks to selections of pixels.

A point is (x, y) in the image's pixels, and the center of the first pixel is (0.5, 0.5).
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
from PIL import Image, ImageDraw

from muralinpaint.detection.color import (
    compute_colors,
    compute_distance,
    sample_colors,
    threshold_distance,
)
from muralinpaint.detection.geometry import (
    Point,
    Selection,
    find_bounding_box,
    intersect_boxes,
    make_pixel_box,
    reaches_inner_side,
)
from muralinpaint.detection.morphology import keep_seeded_regions
from muralinpaint.io.geometry import Box
from muralinpaint.io.rasters import LazyRaster
from muralinpaint.notebook.pyramid import Pyramid, scale_box, scale_selection

type Path = Sequence[Sequence[float]]
"""The points of a gesture, each as (x, y, brush width)."""

_TILE_SIDE = 512
_SEARCH_RADIUS = 256


def iter_tiles(selection: Selection) -> Iterator[Selection]:
    """Yields the non-empty tiles of a selection, so that an edit costs only what it touches."""
    box = selection.box
    tops = range(box.top - box.top % _TILE_SIDE, box.bottom, _TILE_SIDE)
    lefts = range(box.left - box.left % _TILE_SIDE, box.right, _TILE_SIDE)
    for top, left in product(tops, lefts):
        tile = intersect_boxes(Box(top, left, top + _TILE_SIDE, left + _TILE_SIDE), box)
        if min(tile.size) and (mask := selection.raster[tile.relative_to(box).slices]).any():
            yield Selection(tile, mask)


def _enclose_points(points: np.ndarray, margin: int, size: tuple[int, int]) -> Box:
    """Returns the bounding box of integer (count, 2) points, clipped and so possibly empty."""
    (left, top), (right, bottom) = points.min(0).tolist(), points.max(0).tolist()
    box = Box(top - margin, left - margin, bottom + margin + 1, right + margin + 1)
    return intersect_boxes(box, Box(0, 0, *size))


def select_stroke(path: Path, size: tuple[int, int]) -> Selection:
    """Selects the pixels under a round brush, in an image of (height, width)."""
    samples = np.array([path[0], *path], float)
    points, widths = np.floor(samples[:, :2]).astype(int), samples[:, 2]
    margin = int(widths.max() / 2) + 2
    box = _enclose_points(points, margin, size)
    points -= (box.left, box.top)
    lower = np.minimum(points[:-1], points[1:]) - margin
    upper = np.maximum(points[:-1], points[1:]) + margin

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        origin, corner = (columns.start, rows.start), (columns.stop, rows.stop)
        window_size = rows.stop - rows.start, columns.stop - columns.start
        segments = np.flatnonzero(((upper >= origin) & (lower < corner)).all(1))
        if not len(segments):
            return np.broadcast_to(False, window_size)
        canvas = Image.new("L", window_size[::-1])
        draw = ImageDraw.Draw(canvas)
        for index in segments:
            start, end = (points[index : index + 2] - origin).tolist()
            draw.line((*start, *end), 1, max(1, round(widths[index : index + 2].min())))
            if widths[index + 1] > 2:
                draw.circle(end, round(widths[index + 1] - 1) // 2, 1)
        return np.asarray(canvas).view(bool)

    return Selection(box, LazyRaster(box.size, np.dtype(bool), read_window))


def select_polygon(path: Path, size: tuple[int, int]) -> Selection:
    """Selects the pixels that a lasso encloses, by the even-odd rule. A click encloses none."""
    import cv2

    points = np.floor(np.array(path)[:, :2]).astype(np.int32)
    box = _enclose_points(points, 0, size)
    mask = np.zeros(box.size, np.uint8)
    if mask.size and len(np.unique(points, axis=0)) > 2:
        cv2.fillPoly(mask, [points], 1, offset=(-box.left, -box.top))
    return Selection(box, mask.view(bool))


def select_connected(
    pyramid: Pyramid, point: Point, find_members: Callable[[np.ndarray], np.ndarray]
) -> Selection:
    """Selects the connected region around a pixel, at the finest level where it fits the search.

    Args:
        pyramid: An image or a layer.
        point: The pixel, which is always selected.
        find_members: Maps a window of any level to a new mask of the pixels that may be selected.
    """
    for level, array in enumerate(pyramid.levels):
        pixel = scale_box(make_pixel_box(point), level)
        box = pixel.expand(_SEARCH_RADIUS, array.shape)
        seed = Selection(pixel, np.ones((1, 1), bool)).read_mask(box)
        region = keep_seeded_regions(find_members(array[box.slices]) | seed, seed)
        if not reaches_inner_side(box, region, array.shape):
            break
    bounds = find_bounding_box(region)
    assert bounds is not None, "the region contains its seed"
    origin = Box(-box.top, -box.left, 0, 0)
    scaled = scale_selection(Selection(bounds.relative_to(origin), region[bounds.slices]), -level)
    box = scaled.box.expand(0, pyramid.size)
    return Selection(box, scaled.raster[: box.size[0], : box.size[1]])


def select_by_color(image: Pyramid, point: Point, tolerance: float) -> Selection:
    """Selects the connected pixels within `tolerance` of the color at `point`, in CIELAB."""
    color = sample_colors(image.levels[0], [point])
    return select_connected(
        image,
        point,
        lambda rgb: threshold_distance(compute_distance(compute_colors(rgb), color), tolerance),
    )
