"""Resizing a mask or a guide to the image that it is aligned with."""

import numpy as np
from PIL import Image

from muralinpaint.errors import InputError
from muralinpaint.io.rasters import Raster, lazily

_FILTER_RADIUS = 3


def check_proportions(found: tuple[int, ...], size: tuple[int, int], role: str) -> None:
    """Checks that a mask or a guide has the image's aspect ratio, to within one pixel.

    Args:
        found: Its shape, starting with (height, width).
        size: The image's (height, width).
        role: Its name in the error message.

    Raises:
        InputError: The aspect ratios differ.
    """
    (height, width), (large_height, large_width) = sorted([found[:2], size], key=max)
    if abs(height * large_width - width * large_height) > max(large_height, large_width):
        hint = " (is one of them rotated?)" if found[:2] == size[::-1] else ""
        raise InputError(
            f"The {role} is {found[1]} x {found[0]} px and the image {size[1]} x {size[0]} px: "
            f"expected the same proportions{hint}."
        )


def scale_mask(mask: Raster, size: tuple[int, int]) -> Raster:
    """Resizes a bool mask to `size`. A pixel is True if it overlaps any True source pixel."""
    if mask.shape == size:
        return mask

    def read_window(*window: slice) -> np.ndarray:
        first_indices, last_indices = [], []
        for span, source_length, target_length in zip(window, mask.shape, size, strict=True):
            edges = np.arange(span.start, span.stop + 1) * source_length
            first_indices.append(edges[:-1] // target_length)
            last_indices.append((edges[1:] - 1) // target_length)
        resized = mask[
            first_indices[0][0] : last_indices[0][-1] + 1,
            first_indices[1][0] : last_indices[1][-1] + 1,
        ]
        for axis in (1, 0):
            first, last = (
                indices[axis] - first_indices[axis][0] for indices in (first_indices, last_indices)
            )
            if mask.shape[axis] > size[axis]:
                resized = np.logical_or.reduceat(resized, first, axis) | resized.take(last, axis)
            else:
                resized = resized.take(first, axis) | resized.take(last, axis)
        return resized

    return lazily(size, mask.dtype, read_window)


def resize_channel(channel: Raster, size: tuple[int, ...], method: Image.Resampling) -> Raster:
    """Resizes a uint8 or float32 (height, width) raster to `size`, one window at a time."""
    y_scale, x_scale = np.divide(channel.shape, size)

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        box = np.multiply(
            (columns.start, rows.start, columns.stop, rows.stop), (x_scale, y_scale) * 2
        )
        padding = int(_FILTER_RADIUS * max(y_scale, x_scale, 1)) + 1
        left, top = (max(0, int(start) - padding) for start in box[:2])
        crop = Image.fromarray(channel[top : int(box[3]) + padding, left : int(box[2]) + padding])
        box = np.minimum(box - (left, top) * 2, crop.size * 2)
        shape = (columns.stop - columns.start, rows.stop - rows.start)
        return np.asarray(crop.resize(shape, method, tuple(box)))

    return lazily(size, channel.dtype, read_window)
