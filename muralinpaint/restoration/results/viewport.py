"""Draws a window of a result, its regions or a guide as an image for a page."""

from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from muralinpaint.io.display import encode_preview, render_view
from muralinpaint.io.geometry import Box
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.rasters import Raster
from muralinpaint.restoration.results.protocol import ResultView
from muralinpaint.restoration.results.sparse_pixels import SparsePixels, iter_chunks

_JPEG_QUALITY = 82


def make_data_url(image: Image.Image) -> str:
    """Encodes an image as a JPEG data URL, without metadata."""
    return f"data:image/jpeg;base64,{b64encode(encode_preview(image, _JPEG_QUALITY)).decode()}"


def convert_guide_to_rgba(values: np.ndarray) -> np.ndarray:
    """Converts a guide's values to premultiplied uint8 RGBA. One channel is black ink."""
    if values.dtype != np.uint8:
        values = (255 * values.clip(0, 1)).round().astype(np.uint8)
    if values.shape[2] < 3:
        return np.dstack([np.zeros((*values.shape[:2], 3), np.uint8), values[..., 0]])
    alpha = values[..., 3:] if values.shape[2] == 4 else np.full_like(values[..., :1], 255)
    return np.dstack([np.minimum(values[..., :3], alpha), alpha])


@dataclass(frozen=True)
class Viewport:
    """A window of a result, drawn with a longer side of `side`. Methods return data URLs."""

    result: ResultView
    box: Box
    side: int

    @classmethod
    def fit_image(cls, result: ResultView, max_side: int) -> Self:
        """Shows the whole image. A small one is enlarged by a whole factor."""
        size = result.sparse_pixels.source.size
        side = min(max_side, max(size) * max(1, max_side // max(size)))
        return cls(result, Box(0, 0, *size), side)

    @property
    def scale(self) -> float:
        """Drawn pixels for each pixel of the image."""
        return self.side / max(self.box.size)

    @property
    def size(self) -> tuple[int, int]:
        """The drawn width and height."""
        height, width = (max(1, round(length * self.scale)) for length in self.box.size)
        return width, height

    def _render(self, image: ImageData) -> Image.Image:
        levels = self.result.sparse_pixels.value_ranges[0]
        return render_view(image, levels, self.box.slices, self.size)

    @cached_property
    def _source(self) -> Image.Image:
        return self._render(self.result.sparse_pixels.source)

    @cached_property
    def _background(self) -> np.ndarray:
        return np.asarray(self._source.convert("L"))[..., None] // 3 + np.uint8(160)

    def draw_source(self) -> str:
        """Draws the damaged image."""
        return make_data_url(self._source)

    def draw_result(self, result: ResultView | None = None) -> str:
        """Draws the restored image, or that of one of its candidates."""
        return make_data_url(self._render((result or self.result).make_image_data()))

    def draw_map(
        self, layers: Iterable[tuple[SparsePixels, np.ndarray]], palette: np.ndarray
    ) -> str:
        """Colors pixels on a pale copy of the image. Downscaling keeps the highest index.

        Args:
            layers: Pixels, and for each of them a uint8 index above 0.
            palette: uint8 (indices, 3).
        """
        box, (box_height, box_width) = self.box, self.box.size
        height, width = np.minimum(self.size[::-1], box.size)
        plane = np.zeros((height, width), np.uint8)
        for pixels, indices in layers:
            image_width = pixels.source.size[1]
            start, stop = np.searchsorted(
                pixels.flat_indices, np.multiply((box.top, box.bottom), image_width)
            )
            for chunk in iter_chunks(stop, start):
                rows, columns = np.divmod(pixels.flat_indices[chunk], image_width)
                is_inside = (columns >= box.left) & (columns < box.right)
                y, x = rows[is_inside] - box.top, columns[is_inside] - box.left
                cells = y * height // box_height, x * width // box_width
                np.maximum.at(plane, cells, indices[chunk][is_inside])
        plane = np.asarray(Image.fromarray(plane).resize(self.size, Image.Resampling.NEAREST))
        rgb = np.where(plane[..., None] > 0, palette[plane], self._background)
        return make_data_url(Image.fromarray(rgb))

    def draw_guide(self, values: Raster) -> str:
        """Draws an aligned guide over a pale copy of the image."""
        box, stride = self.box, max(1, int(0.5 / self.scale))
        window = values[box.top : box.bottom : stride, box.left : box.right : stride]
        method = Image.Resampling.BOX if self.scale < 1 else Image.Resampling.NEAREST
        planes = np.moveaxis(convert_guide_to_rgba(window), 2, 0)
        resized = (Image.fromarray(plane).resize(self.size, method) for plane in planes)
        rgba = np.dstack([np.asarray(plane) for plane in resized])
        rgb = rgba[..., :3] + self._background * (1 - rgba[..., 3:] / 255)
        return make_data_url(Image.fromarray(rgb.clip(0, 255).astype(np.uint8)))
