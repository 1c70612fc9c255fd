"""Draws a proposed mask on its image, for review."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from muralinpaint.detection.geometry import Point, Window
from muralinpaint.io.colour import to_rgb8
from muralinpaint.io.display import convert_to_srgb
from muralinpaint.io.geometry import Box
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.morphology import dilate_mask
from muralinpaint.io.rasters import Raster

MAX_SIDE = 4096
_MASK_COLOR = (255, 0, 255)
_OPACITY = 0.25


def draw_overlay(
    image: ImageData, mask: Raster, plaster: Sequence[Point], paint: Sequence[Point]
) -> np.ndarray:
    """Returns uint8 sRGB of at most `MAX_SIDE`, with the mask tinted and outlined in magenta.

    Clicks on plaster are yellow dots, and those on paint are blue. Downscaling hides no mark.
    """
    window = Window(Box(0, 0, *image.size), math.ceil(max(image.size) / MAX_SIDE))
    rgb = np.array(convert_to_srgb(Image.fromarray(window.read_cells(to_rgb8(image))), image))
    marks = window.read_cells(mask) > 0
    rgb[marks] = (1 - _OPACITY) * rgb[marks] + np.multiply(_OPACITY, _MASK_COLOR)
    rgb[marks & dilate_mask(~marks, 1 + max(window.size) // 2048)] = _MASK_COLOR
    overlay = Image.fromarray(rgb)
    radius = max(3, max(window.size) // 250)
    for points, color in ((plaster, "yellow"), (paint, "deepskyblue")):
        for center in window.locate_points(points).tolist():
            ImageDraw.Draw(overlay).circle(center, radius, color, "black")
    return np.asarray(overlay)
