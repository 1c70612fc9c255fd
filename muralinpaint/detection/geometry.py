"""Points, boxes and selections in an image's pixels, and windows at a reduced resolution."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from muralinpaint.errors import InputError
from muralinpaint.io.geometry import Box
from muralinpaint.io.rasters import BAND_PIXELS, LazyRaster, Raster, iter_row_bands, to_array

type Point = tuple[int, int]
"""(x, y)."""
type Points = Sequence[tuple[float, float]] | np.ndarray
type Corners = tuple[float, float, float, float]
"""(left, top, right, bottom), with right and bottom exclusive."""


def parse_points(value: Points | None, name: str, size: tuple[int, int]) -> list[Point]:
    """Rounds the argument `name` to pixels, which must be in an image of (height, width)."""
    try:
        points = [(round(x), round(y)) for x, y in (() if value is None else value)]
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"Invalid {name}={value!r}: expected a list of (x, y) pixels, such as [(120, 45)]."
        ) from error
    for x, y in points:
        if not (0 <= y < size[0] and 0 <= x < size[1]):
            raise InputError(
                f"The {name} point x={x}, y={y} is outside the image of {size[1]} x {size[0]} px."
            )
    return points


def parse_box(value: Any, name: str, size: tuple[int, int]) -> Box:
    """Converts the `Corners` in the argument `name` to a box, clipped to (height, width)."""
    expected = "expected (left, top, right, bottom) in pixels"
    try:
        left, top, right, bottom = map(round, value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Invalid {name}={value!r}: {expected}.") from error
    box = Box(top, left, bottom, right).expand(0, size)
    if min(box.size) <= 0:
        raise InputError(
            f"{name}={value!r} has no pixel in the image of {size[1]} x {size[0]} px: {expected}."
        )
    return box


def make_pixel_box(point: Point) -> Box:
    """Returns the box of one pixel."""
    return Box(point[1], point[0], point[1] + 1, point[0] + 1)


def intersect_boxes(first: Box, second: Box) -> Box:
    """Returns the overlap, whose `size` has a zero if there is none."""
    top, left = max(first.top, second.top), max(first.left, second.left)
    bottom, right = min(first.bottom, second.bottom), min(first.right, second.right)
    return Box(top, left, max(top, bottom), max(left, right))


def enclose_boxes(boxes: Iterable[Box]) -> Box:
    """Returns the bounding box of at least one box."""
    edges = [(box.top, box.left, box.bottom, box.right) for box in boxes]
    tops, lefts, bottoms, rights = zip(*edges, strict=True)
    return Box(min(tops), min(lefts), max(bottoms), max(rights))


def contains_box(outer: Box, inner: Box) -> bool:
    """Returns whether all of `inner` is in `outer`."""
    return intersect_boxes(outer, inner) == inner


def expand_box(box: Box, min_side: int, size: tuple[int, int]) -> Box:
    """Expands each side to `min_side` about the center, shifted and clipped to fit `size`."""
    lengths = np.minimum(np.maximum(box.size, min_side), size)
    starts = np.subtract((box.top, box.left), (lengths - box.size) // 2).clip(0, size - lengths)
    return Box(*starts.tolist(), *(starts + lengths).tolist())


def get_relative_slices(inner: Box, outer: Box) -> tuple[slice, slice]:
    """Returns the rows and columns of `inner` in an array that covers `outer`."""
    top, left = inner.top - outer.top, inner.left - outer.left
    return slice(top, top + inner.size[0]), slice(left, left + inner.size[1])


def find_bounding_box(mask: Raster) -> Box | None:
    """Returns the bounding box of a boolean raster's marks, or None if it has none."""
    boxes = []
    for top, band in iter_row_bands(mask):
        if rows := (np.flatnonzero(band.any(1)) + top).tolist():
            columns = np.flatnonzero(band.any(0)).tolist()
            boxes.append(Box(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1))
    return enclose_boxes(boxes) if boxes else None


@dataclass(frozen=True)
class Selection:
    """The marked pixels within a box. No pixel outside the box is marked."""

    box: Box
    raster: Raster
    """Boolean, of the box's size. It may be computed as it is read."""

    @property
    def mask(self) -> np.ndarray:
        """The marks as a boolean array, for `full_mask[selection.box.slices]`."""
        return to_array(self.raster)

    def contains_point(self, point: Point) -> bool:
        """Returns whether the pixel (x, y) is marked."""
        return bool(self.read_mask(make_pixel_box(point)).item())

    def read_mask(self, box: Box) -> np.ndarray:
        """Returns the marks within any other box, as a boolean array of that box's size."""
        mask, overlap = np.zeros(box.size, bool), intersect_boxes(box, self.box)
        if min(overlap.size):
            source = self.raster[get_relative_slices(overlap, self.box)]
            mask[get_relative_slices(overlap, box)] = source
        return mask


def reaches_inner_side(box: Box, mask: np.ndarray, size: tuple[int, ...]) -> bool:
    """Returns whether a mask that spans `box` reaches a side that is inside an image of `size`."""
    margins = (box.top, box.left, size[0] - box.bottom, size[1] - box.right)
    sides = (mask[0], mask[:, 0], mask[-1], mask[:, -1])
    return any(margin and side.any() for margin, side in zip(margins, sides, strict=True))


def crop_selection(mask: Raster) -> Selection | None:
    """Returns the marks of an image-sized raster in their bounding box, or None if it has none."""
    box = find_bounding_box(mask)
    whole_image = Selection(Box(0, 0, mask.shape[0], mask.shape[1]), mask)
    return None if box is None else Selection(box, merge_selections([whole_image], box))


def merge_selections(selections: Sequence[Selection], box: Box) -> LazyRaster:
    """Returns the union of `selections` within `box`, computed as it is read."""

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        top, left = box.top, box.left
        window = Box(top + rows.start, left + columns.start, top + rows.stop, left + columns.stop)
        mask = np.zeros(window.size, bool)
        for selection in selections:
            if min(intersect_boxes(window, selection.box).size):
                mask |= selection.read_mask(window)
        return mask

    return LazyRaster(box.size, np.dtype(bool), read_window)


@dataclass(frozen=True)
class Window:
    """A box of the image, downscaled so that each cell averages `factor` x `factor` pixels."""

    box: Box
    factor: int

    @property
    def size(self) -> tuple[int, int]:
        """The number of rows and columns of cells. The last of each may be partial."""
        return -(-self.box.size[0] // self.factor), -(-self.box.size[1] // self.factor)

    def locate_points(self, points: Sequence[Point]) -> np.ndarray:
        """Returns the cell (x, y) of each point, as (count, 2)."""
        offsets = np.array(points, int).reshape(-1, 2) - (self.box.left, self.box.top)
        return np.asarray(offsets // self.factor)

    def locate_box(self, box: Box) -> Box:
        """Returns the cells that overlap a box of pixels."""
        rows, columns = get_relative_slices(intersect_boxes(box, self.box), self.box)
        step = self.factor
        bottom, right = -(-rows.stop // step), -(-columns.stop // step)
        return Box(rows.start // step, columns.start // step, bottom, right)

    def crop(self, cells: Box) -> Window:
        """Returns the window that consists of these cells."""
        edges = np.array([(cells.top, cells.left), (cells.bottom, cells.right)]) * self.factor
        box = Box(*(edges + (self.box.top, self.box.left)).ravel().tolist())  # noqa: RUF005
        return Window(intersect_boxes(box, self.box), self.factor)

    def read_cells(self, raster: Raster) -> np.ndarray:
        """Downscales this window of an image-sized raster to uint8, with True as 255."""
        box, strips = self.box, []
        step = max(1, BAND_PIXELS // box.size[1] // self.factor) * self.factor
        for top in range(box.top, box.bottom, step):
            strip = raster[top : min(top + step, box.bottom), box.left : box.right]
            strip = strip * np.uint8(255) if strip.dtype == bool else strip
            strips.append(np.asarray(Image.fromarray(strip).reduce(self.factor)))
        return np.concatenate(strips)
