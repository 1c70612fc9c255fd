"""Resamples a reference on the damaged image's pixel grid, one window at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from muralinpaint.io.rasters import LazyRaster
from muralinpaint.references.image_ops import make_pixel_grid, transform_points
from muralinpaint.references.loader import ReferenceImage

TONE_RADIUS = 2
"""A tone-mapped pixel may depend on its neighbors within this distance."""
_BLOCK_SIZE = 512
_LANCZOS_RADIUS = 4
_SUBPIXEL_STEPS = 32
# Downscaling first blurs slightly, so a reference with little more resolution is sampled directly.
_MAX_OVERSAMPLING = 1.4


@dataclass(frozen=True)
class Warp:
    """A map from the image's (x, y) to the reference's: a homography plus a displacement field."""

    homography: np.ndarray
    area_ratio: float
    """Reference pixels per image pixel; negative if the reference is mirrored."""
    to_grid: np.ndarray
    """The homography from the image's (x, y) to the grid of `region` and `displacement`."""
    region: np.ndarray
    """bool (rows, columns): where the map is reliable. It is unreliable outside the grid."""
    displacement: np.ndarray | None = None
    """float32 (rows, columns, 2), in reference pixels."""

    @property
    def mirrored(self) -> bool:
        """Whether the map includes a reflection."""
        return self.area_ratio < 0

    def map_points(self, points: np.ndarray) -> np.ndarray:
        """Maps the image's (height, width, 2) points to the reference."""
        mapped = transform_points(self.homography, points)
        if self.displacement is not None:
            cells = transform_points(self.to_grid, points)
            mapped += _remap(self.displacement, cells, cv2.INTER_LINEAR)
        return mapped


def _remap(image: np.ndarray, points: np.ndarray, interpolation: int) -> np.ndarray:
    x, y = cv2.split(points.astype(np.float32))
    return cv2.remap(image, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _lookup_mask(mask: np.ndarray | None, shape: tuple[int, ...], points: np.ndarray) -> np.ndarray:
    """Returns whether each point lies on a grid of `shape`, at a pixel where `mask` is True."""
    x, y = points[..., 0] + 0.5, points[..., 1] + 0.5
    inside = (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    if mask is not None:
        inside[inside] = mask[y[inside].astype(np.intp), x[inside].astype(np.intp)]
    return inside


@dataclass(frozen=True)
class WarpedReference:
    """A reference as a function of the damaged image's (x, y)."""

    reference: ReferenceImage
    warp: Warp

    def downscale(self, scale: float) -> WarpedReference:
        """Prefilters the reference for sampling at `scale` times the image's resolution."""
        source_scale = _MAX_OVERSAMPLING * scale * abs(self.warp.area_ratio) ** -0.5
        return WarpedReference(self.reference.downscale(source_scale), self.warp)

    def locate_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the positions in `reference.rgb` of (height, width, 2) points, and validity."""
        reference, warp = self.reference, self.warp
        positions = transform_points(reference.from_source, warp.map_points(points))
        valid = _lookup_mask(warp.region, warp.region.shape, transform_points(warp.to_grid, points))
        return positions, valid & _lookup_mask(reference.valid, reference.rgb.shape, positions)

    def sample_points(
        self, points: np.ndarray, interpolation: int = cv2.INTER_LANCZOS4
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns uint8 RGB (height, width, 3) at (height, width, 2) points, and bool validity."""
        positions, valid = self.locate_points(points)
        rgb, planes = self.reference.rgb, []
        for axis in (1, 0):
            # Quantized, so that subtracting the crop's origin is exact and windows agree.
            plane = positions[..., 1 - axis].clip(0, self.reference.rgb.shape[axis] - 1)
            plane = np.rint(plane * _SUBPIXEL_STEPS) / _SUBPIXEL_STEPS
            start = max(0, int(plane.min()) - _LANCZOS_RADIUS)
            span = slice(start, int(plane.max()) + _LANCZOS_RADIUS + 1)
            # cv2.remap takes no source with a side over 32,766 pixels, so it gets a crop.
            rgb = rgb[:, span] if axis else rgb[span]
            planes.append(plane - start)
        return _remap(rgb, cv2.merge(planes), interpolation), valid

    def make_raster(
        self, size: tuple[int, int], map_tone: Callable[[np.ndarray], np.ndarray]
    ) -> LazyRaster:
        """Returns lazy uint8 (height, width, 4): `map_tone` of the RGB, then 255 where valid."""
        source = self.downscale(1)

        def read_block(rows: range, columns: range) -> np.ndarray:
            padded = (
                range(span[0] - TONE_RADIUS, span.stop + TONE_RADIUS) for span in (rows, columns)
            )
            rgb, valid = source.sample_points(make_pixel_grid(*padded))
            block = cv2.merge([*cv2.split(map_tone(rgb)), valid * np.uint8(255)])
            return block[TONE_RADIUS:-TONE_RADIUS, TONE_RADIUS:-TONE_RADIUS]

        def read_window(rows: slice, columns: slice) -> np.ndarray:
            ys, xs = range(rows.start, rows.stop), range(columns.start, columns.stop)
            window = np.empty((len(ys), len(xs), 4), np.uint8)
            for top, left in product(
                range(0, len(ys), _BLOCK_SIZE), range(0, len(xs), _BLOCK_SIZE)
            ):
                block = slice(top, top + _BLOCK_SIZE), slice(left, left + _BLOCK_SIZE)
                window[block] = read_block(ys[block[0]], xs[block[1]])
            return window

        return LazyRaster((*size, 4), np.dtype(np.uint8), read_window)
