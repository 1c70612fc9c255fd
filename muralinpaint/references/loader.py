"""Loads a reference image together with the mask of its usable pixels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.io.colour import to_rgb8
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.rasters import Raster, map_rasters, to_array
from muralinpaint.io.tensors import to_uint8_array
from muralinpaint.references.image_ops import (
    dilate_mask,
    downscale_image,
    make_scaling,
    make_translation,
)

_MAX_FILL_SIZE = 1024


@dataclass(frozen=True)
class ReferenceImage:
    """A reference's pixels, possibly cropped or downscaled."""

    rgb: np.ndarray
    """uint8 (height, width, 3)."""
    valid: np.ndarray | None
    """bool (height, width), False where transparent or damaged. None if all pixels are valid."""
    from_source: np.ndarray
    """The homography from the (x, y) of the source as the user gave it to those of `rgb`."""

    def downscale(self, scale: float) -> ReferenceImage:
        """Returns the image at `scale` times the source's resolution, but never upscales it."""
        scale /= self.from_source[0, 0]
        if scale >= 1:
            return self
        rgb, valid = downscale_image(self.rgb, scale), self.valid
        if valid is not None:
            valid = downscale_image(valid * np.uint8(255), scale) > 127
        return ReferenceImage(
            rgb, valid, make_scaling(self.rgb.shape, rgb.shape) @ self.from_source
        )


def _fill_invalid_pixels(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Replaces invalid pixels with a smooth fill, so that filters see no edge along them."""
    premultiplied = np.dstack([rgb * valid[..., None], valid * np.uint8(255)])
    premultiplied = downscale_image(premultiplied, _MAX_FILL_SIZE / max(valid.shape))
    sums, weights = torch.from_numpy(premultiplied).permute(2, 0, 1)[None].float().split(3, 1)
    fill = fill_smoothly(sums / weights.clamp_min(1), weights < 128)
    small = to_uint8_array(fill[0])
    return np.where(valid[..., None], rgb, cv2.resize(small, valid.shape[::-1]))


def load_reference(
    image: ImageData, window: tuple[slice, slice] | None = None, damage_mask: Raster | None = None
) -> ReferenceImage:
    """Converts a reference to 8-bit RGB.

    Args:
        image: The opened reference.
        window: The rows and columns to load. None loads the whole image.
        damage_mask: bool (height, width), True at pixels whose values must not affect the result.

    Returns:
        The image, in which transparent and damaged pixels are invalid and smoothly filled.
    """

    def read_window(raster: Raster) -> np.ndarray:
        return to_array(raster) if window is None else raster[window]

    def erase_damage(pixels: np.ndarray, damaged: np.ndarray) -> np.ndarray:
        return np.where(damaged[..., None], np.zeros((), pixels.dtype), pixels)

    valid = None
    if damage_mask is not None:
        # Erased first, because the conversion estimates the value range from the pixels.
        image = replace(image, pixels=map_rasters(erase_damage, image.pixels, damage_mask))
        valid = ~read_window(damage_mask)
    if image.alpha is not None:
        alpha = read_window(image.alpha)
        valid = alpha > alpha.max() / 2  # erased pixels have an alpha of 0
    if image.nodata is not None:
        has_data = ~image.find_nodata(read_window(image.pixels))
        valid = has_data if valid is None else valid & has_data
    rgb = np.ascontiguousarray(read_window(to_rgb8(image)))
    from_source = make_translation(-window[1].start, -window[0].start) if window else np.eye(3)
    if valid is None or valid.all():
        return ReferenceImage(rgb, None, from_source)
    # Antialiasing and compression tint the neighbors of an invalid pixel.
    valid = ~dilate_mask(~valid, 1)
    return ReferenceImage(_fill_invalid_pixels(rgb, valid), valid, from_source)
