"""Vector and run-length geometry that is rasterized one window at a time.

Coordinates are (x, y) in pixels. The origin is the top left corner of the top left pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

_MAX_COORDINATE = 1e9
_ELLIPSE_VERTEX_COUNT = 256
_JOINT_VERTEX_COUNT = 16
_DEFAULT_STROKE_WIDTH = 3


class PixelRegion(Protocol):
    """A region in the pixel grid of the image."""

    def get_bounds(self) -> np.ndarray:
        """Returns (left, top, right, bottom)."""

    def rasterize(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        """Returns a boolean (bottom - top, right - left) window."""


class Geometry(Protocol):
    """A region in the coordinates of an annotation file."""

    def get_points(self) -> np.ndarray:
        """Returns (N, 2) points whose bounding box is that of the region."""

    def scale(self, factors: np.ndarray) -> PixelRegion:
        """Maps it to the pixel grid of an image that is larger by (x, y) `factors`."""


def parse_points(values: Any) -> np.ndarray:
    """Converts flat or paired coordinates to a float (N, 2) array.

    Raises:
        ValueError: The coordinates are not finite pairs.
    """
    points = np.asarray(values, np.float64).reshape(-1, 2)
    if not (np.abs(points) < _MAX_COORDINATE).all():
        raise ValueError(f"expected finite coordinates below {_MAX_COORDINATE:g}")
    return points


def compute_bounds(points: np.ndarray) -> np.ndarray:
    """Returns (left, top, right, bottom) of (N, 2) points; an inverted box if N is 0."""
    limit = 4 * _MAX_COORDINATE
    return np.concatenate([points.min(0, initial=limit), points.max(0, initial=-limit)])


def _make_unit_circle(vertex_count: int) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    return np.stack([np.cos(angles), np.sin(angles)], 1)


def _get_edges(rings: np.ndarray) -> np.ndarray:
    """Converts (..., N, 2) closed rings to rows of (x0, y0, x1, y1)."""
    return np.concatenate([rings, np.roll(rings, -1, -2)], -1).reshape(-1, 4)


def _sweep_segments(segments: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Returns the edges of one parallelogram per segment, all with positive orientation."""
    starts, ends = segments[:, :2], segments[:, 2:]
    dx, dy = (ends - starts).T
    offsets = offsets * np.sign(dx * offsets[:, 1] - dy * offsets[:, 0])[:, None]
    corners = [starts - offsets, ends - offsets, ends + offsets, starts + offsets]
    return _get_edges(np.stack(corners, 1))


def _count_windings(edges: np.ndarray, left: int, top: int, right: int, bottom: int) -> np.ndarray:
    """Computes the winding number at each pixel center of a window, by scanline."""
    first_rows, end_rows = np.ceil(np.sort(edges[:, 1::2]) - 0.5).clip(top, bottom).astype(int).T
    row_counts = end_rows - first_rows
    edge_indices = np.repeat(np.arange(len(edges)), row_counts)
    rows = np.arange(len(edge_indices)) + (end_rows - row_counts.cumsum())[edge_indices]
    x0, y0, x1, y1 = edges[edge_indices].T
    crossings = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
    columns = np.ceil(crossings - 0.5).clip(left, right).astype(int)
    steps = np.zeros((bottom - top, right - left + 1), np.int32)
    np.add.at(steps, (rows - top, columns - left), np.sign(y1 - y0).astype(np.int32))
    return steps.cumsum(1, out=steps)[:, :-1]


@dataclass(frozen=True, eq=False)
class _EdgeTable:
    """The union of a region with the even-odd fill rule and one with the nonzero rule."""

    even_odd_edges: np.ndarray
    nonzero_edges: np.ndarray

    def get_bounds(self) -> np.ndarray:
        return compute_bounds(np.concatenate([self.even_odd_edges, self.nonzero_edges])[:, :2])

    def rasterize(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        window = np.zeros((bottom - top, right - left), bool)
        if len(self.even_odd_edges):
            window |= _count_windings(self.even_odd_edges, left, top, right, bottom) & 1 == 1
        if len(self.nonzero_edges):
            window |= _count_windings(self.nonzero_edges, left, top, right, bottom) != 0
        return window


@dataclass(frozen=True, eq=False)
class Polygon:
    """Closed (N, 2) rings with the even-odd fill rule, so a ring inside another is a hole.

    It covers the pixels whose centers it contains. With `includes_outline`, and when it is scaled
    down, it also covers the pixels that its outline passes through.
    """

    rings: Sequence[np.ndarray]
    includes_outline: bool = False

    def get_points(self) -> np.ndarray:
        return np.concatenate([np.empty((0, 2)), *self.rings])

    def scale(self, factors: np.ndarray) -> PixelRegion:
        edges = np.concatenate([np.empty((0, 4)), *(_get_edges(r * factors) for r in self.rings)])
        if not self.includes_outline and factors.min() >= 1:
            return _EdgeTable(edges, edges[:0])
        edges = np.floor(edges) + 0.5
        is_steep = np.abs(edges[:, 3] - edges[:, 1]) > np.abs(edges[:, 2] - edges[:, 0])
        outline = _sweep_segments(edges, np.where(is_steep[:, None], (0.5, 0), (0, 0.5)))
        vertices = _get_edges(edges[:, None, :2] + 0.5 * _make_unit_circle(4))
        return _EdgeTable(edges, np.concatenate([outline, vertices]))


@dataclass(frozen=True, eq=False)
class Stroke:
    """An open polyline of (N, 2) points with round joints and ends. One point gives a disk."""

    points: np.ndarray
    width: float = _DEFAULT_STROKE_WIDTH

    def get_points(self) -> np.ndarray:
        return self.points

    def scale(self, factors: np.ndarray) -> PixelRegion:
        points, radius = self.points * factors, max(self.width * factors.max() / 2, 0.75)
        segments = np.concatenate([points[:-1], points[1:]], 1)
        normals = np.diff(points, axis=0)[:, ::-1] * (-1, 1)
        lengths = np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
        sides = _sweep_segments(segments, radius * normals / lengths)
        joints = _get_edges(points[:, None] + radius * _make_unit_circle(_JOINT_VERTEX_COUNT))
        return _EdgeTable(sides[:0], np.concatenate([sides, joints]))


@dataclass(frozen=True, eq=False)
class Boxes:
    """A bitmap as integer rows of (left, top, right, bottom), with exclusive right and bottom.

    At another scale it covers every pixel that overlaps a box.
    """

    boxes: np.ndarray

    @classmethod
    def from_run_lengths(
        cls,
        run_lengths: Sequence[int] | np.ndarray,
        size: tuple[int, int],
        origin: tuple[int, int] = (0, 0),
        *,
        column_major: bool = False,
    ) -> Boxes:
        """Decodes alternating background and foreground runs, without building the bitmap.

        Args:
            run_lengths: The lengths of the runs. The first run is background, and may be 0.
            size: The bitmap's (height, width).
            origin: The (x, y) of its top left pixel.
            column_major: Whether the runs follow columns instead of rows.

        Raises:
            ValueError: A length is negative, or the runs exceed the bitmap.
        """
        lengths = np.asarray(run_lengths, np.int64)
        if (lengths < 0).any() or lengths.sum() > size[0] * size[1]:
            raise ValueError(f"the run lengths do not fit {size[1]} x {size[0]} px")
        line_length, ends = max(1, size[0 if column_major else 1]), lengths.cumsum()
        first_line, start = np.divmod((ends - lengths)[1::2], line_length)
        last_line, end = np.divmod(ends[1::2], line_length)
        zero, is_wrapped = np.zeros_like(start), last_line > first_line
        # A run that wraps is a partial line, a block of full lines and another partial line.
        boxes = np.concatenate(
            [
                [start, first_line, np.where(is_wrapped, line_length, end), first_line + 1],
                [zero, first_line + 1, zero + line_length, last_line],
                [zero, last_line, end * is_wrapped, last_line + 1],
            ],
            1,
        ).T
        boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)]
        return cls((boxes[:, [1, 0, 3, 2]] if column_major else boxes) + np.tile(origin, 2))

    @classmethod
    def from_bitmap(cls, bitmap: np.ndarray, origin: tuple[int, int]) -> Boxes:
        """Encodes a boolean (height, width) array whose top left pixel is at (x, y) `origin`."""
        changes = np.flatnonzero(np.diff(bitmap.ravel(), prepend=False, append=False))
        return cls.from_run_lengths(np.diff(changes, prepend=0), bitmap.shape, origin)

    def get_points(self) -> np.ndarray:
        return self.boxes.reshape(-1, 2)

    def get_bounds(self) -> np.ndarray:
        return compute_bounds(self.get_points())

    def scale(self, factors: np.ndarray) -> PixelRegion:
        scaled = (self.boxes * np.tile(factors, 2)).round(6)
        return Boxes(np.hstack([np.floor(scaled[:, :2]), np.ceil(scaled[:, 2:])]).astype(int))

    def rasterize(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        boxes = self.boxes[(self.boxes[:, 1] < bottom) & (self.boxes[:, 3] > top)]
        x0, x1 = (boxes[:, 0::2].clip(left, right) - left).T
        y0, y1 = (boxes[:, 1::2].clip(top, bottom) - top).T
        steps = np.zeros((bottom - top + 1, right - left + 1), np.int32)
        for rows, columns, sign in ((y0, x0, 1), (y0, x1, -1), (y1, x0, -1), (y1, x1, 1)):
            np.add.at(steps, (rows, columns), np.int32(sign))
        return steps.cumsum(0, out=steps).cumsum(1, out=steps)[:-1, :-1] > 0


def _rotate_points(offsets: np.ndarray, angle: float) -> np.ndarray:
    cosine, sine = np.cos(angle), np.sin(angle)
    return offsets @ np.array([[cosine, sine], [-sine, cosine]])


def make_rectangle_ring(points: Any, angle: float = 0) -> np.ndarray:
    """Returns the bounding box of `points`, rotated clockwise about its center by radians."""
    left, top, right, bottom = compute_bounds(parse_points(points))
    ring = parse_points([left, top, right, top, right, bottom, left, bottom])
    return _rotate_points(ring - ring.mean(0), angle) + ring.mean(0) if angle else ring


def make_ellipse_ring(center: Any, radii: Any, angle: float = 0) -> np.ndarray:
    """Returns an ellipse with (x, y) `radii`, rotated clockwise by `angle` radians."""
    offsets = _make_unit_circle(_ELLIPSE_VERTEX_COUNT) * parse_points(radii)
    return parse_points(_rotate_points(offsets, angle) + parse_points(center))
