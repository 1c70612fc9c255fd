"""Where a proposal may mark pixels: inside the requested region, and where the image has data."""

from collections.abc import Sequence
from functools import reduce
from operator import and_

import numpy as np

from muralinpaint.detection.geometry import (
    Corners,
    Point,
    Selection,
    crop_selection,
    intersect_boxes,
    make_pixel_box,
    merge_selections,
    parse_box,
)
from muralinpaint.errors import InputError
from muralinpaint.io.geometry import Box
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.loader import load_mask
from muralinpaint.io.masks.spec import MaskSpec
from muralinpaint.io.pictures import ImageSource
from muralinpaint.io.rasters import LazyRaster, cache_raster, map_rasters

type Region = Corners | ImageSource
"""A box, or a mask in any form that `restore` reads."""


def load_selection(source: ImageSource, name: str, image: ImageData) -> Selection:
    """Reads the mask in the argument `name`, which must mark at least one pixel."""
    selection = crop_selection(load_mask(image, source, MaskSpec(name)))
    if selection is None:
        raise InputError(f"The {name} mask is empty: expected at least one white pixel.")
    return selection


def load_region(region: Region | None, image: ImageData) -> Selection:
    """Reads the argument `region`. None is the whole image."""
    if region is None:
        box = Box(0, 0, *image.size)
    elif isinstance(region, tuple | list) or getattr(region, "ndim", None) == 1:
        box = parse_box(region, "region", image.size)
    else:
        return load_selection(region, "region", image)
    return Selection(box, np.broadcast_to(True, box.size))


def restrict_selection(
    selection: Selection, region: Selection, image: ImageData, paint: Sequence[Point] = ()
) -> Selection:
    """Unmarks the pixels that are outside `region`, transparent, no-data or in `paint`."""
    box = intersect_boxes(selection.box, region.box)
    operands = [merge_selections([operand], box) for operand in (selection, region)]
    if image.alpha_index is not None or image.nodata is not None:
        has_data = LazyRaster(
            image.size, np.dtype(bool), lambda *window: ~image.find_missing(image.pixels[window])
        )
        operands.append(merge_selections([Selection(Box(0, 0, *image.size), has_data)], box))
    pixel = np.ones((1, 1), bool)
    clicks = merge_selections([Selection(make_pixel_box(point), pixel) for point in paint], box)
    marks = map_rasters(lambda is_paint, *masks: reduce(and_, masks, ~is_paint), clicks, *operands)
    return Selection(box, cache_raster(marks))
