"""Encodes what is in view for the browser."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from muralinpaint.detection.geometry import intersect_boxes
from muralinpaint.io.display import convert_to_srgb, encode_preview
from muralinpaint.io.geometry import Box
from muralinpaint.io.image_data import ImageData
from muralinpaint.notebook.pyramid import Pyramid, scale_box
from muralinpaint.notebook.state import MANUAL, OUTLINED, PROPOSED, Layer, unpack_rgba

_MAX_LOSSLESS_PIXELS = 400**2
"""In so small a view JPEG's blocks would be visible, and could be mistaken for the fill's."""
_JPEG_QUALITY = 92
_LINE_INDEX = np.uint8(2)
_PALETTE = np.zeros((256, 4), np.uint8)
_PALETTE[[MANUAL, OUTLINED]] = (230, 0, 160, 130)
_PALETTE[PROPOSED] = (100, 30, 255, 140)
_PALETTE[_LINE_INDEX] = (0, 225, 255, 255)


class View(NamedTuple):
    """The part of an image that a canvas shows."""

    viewport: Box
    """In full-size pixels. It has at least one pixel, and is within the image."""
    level: int
    """The pyramid level that is nearest to the canvas's resolution."""

    @classmethod
    def from_message(cls, view: Mapping[str, float], image: Pyramid) -> Self:
        """Converts the browser's `x`, `y`, `width`, `height` and `scale`."""
        x, y, scale = view["x"], view["y"], view["scale"]
        bottom, right = math.ceil(y + view["height"] * scale), math.ceil(x + view["width"] * scale)
        viewport = intersect_boxes(Box(int(y), int(x), bottom, right), Box(0, 0, *image.size))
        level = min(max(0, round(math.log2(scale))), len(image.levels) - 1)
        return cls(viewport if min(viewport.size) else Box(0, 0, 1, 1), level)

    @property
    def box(self) -> Box:
        """The viewport in the pixels of `level`."""
        return scale_box(self.viewport, self.level)

    @property
    def bounds(self) -> list[int]:
        """The x, y, width and height of `box` in full-size pixels."""
        box = scale_box(self.box, -self.level)
        return [box.left, box.top, *box.size[::-1]]

    def read_window(self, pyramid: Pyramid) -> np.ndarray:
        """Returns the visible part of an image or a layer."""
        return pyramid.levels[self.level][self.box.slices]


def encode_photograph(window: Image.Image, source: ImageData) -> bytes:
    """Encodes an RGB window of `source` in sRGB, as JPEG or, if it is small, as PNG."""
    quality = None if math.prod(window.size) <= _MAX_LOSSLESS_PIXELS else _JPEG_QUALITY
    return encode_preview(convert_to_srgb(window, source), quality)


def encode_layers(
    layers: Mapping[Layer, Pyramid], view: View, source: ImageData
) -> dict[str, bytes]:
    """Encodes the mask and the lines as the PNG `marks`, and any visible dabs as `colors`."""
    is_line = view.read_window(layers["lines"]) > 127
    marks = Image.fromarray(np.where(is_line, _LINE_INDEX, view.read_window(layers["mask"])))
    marks.putpalette(_PALETTE.tobytes(), "RGBA")
    buffers = {"marks": encode_preview(marks, None)}
    if not layers["colors"].is_blank and (colors := view.read_window(layers["colors"])).any():
        dabs = Image.fromarray(unpack_rgba(colors * ~is_line))
        buffers["colors"] = encode_preview(convert_to_srgb(dabs, source), None)
    return buffers
