"""Renders images for display, as downscaled 8-bit sRGB."""

import io
from contextlib import suppress

import numpy as np
from PIL import Image, ImageCms

from muralinpaint.io.colour import Levels, to_rgb
from muralinpaint.io.image_data import ImageData

_SAMPLES_PER_PIXEL = 3


def window_to_rgb8(pixels: np.ndarray, color_channel_count: int, value_range: Levels) -> np.ndarray:
    """Converts (height, width, channels) to uint8 RGB. Alpha is dropped, and NaN becomes black."""
    channels = pixels[..., :color_channel_count]
    if channels.dtype == np.uint8 and color_channel_count < 4 and value_range == Levels(0, 255):
        return to_rgb(channels)
    normalized = value_range.to_unit(
        np.nan_to_num(channels) if channels.dtype.kind == "f" else channels
    )
    return (255 * to_rgb(normalized) + 0.5).astype(np.uint8)


def convert_to_srgb(image: Image.Image, source: ImageData) -> Image.Image:
    """Converts `image` to sRGB with the ICC profile of `source`, if that is an RGB profile."""
    if profile := source.metadata.icc_profile:
        with suppress(ImageCms.PyCMSError):
            srgb_profile = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb_profile) or image
    return image


def render_view(
    image: ImageData, value_range: Levels, window: tuple[slice, slice], size: tuple[int, int]
) -> Image.Image:
    """Renders `window` at `size`, a (width, height). Upscaling uses nearest-neighbor sampling."""
    rows, columns = window
    downscale_factor = (columns.stop - columns.start) / size[0]
    stride = max(1, int(downscale_factor / _SAMPLES_PER_PIXEL))
    pixels = image.pixels[rows.start : rows.stop : stride, columns.start : columns.stop : stride]
    rgb = window_to_rgb8(pixels, image.color_channel_count, value_range)
    if (missing := image.find_missing(pixels)).any():
        rgb = np.where(missing[..., None], np.uint8(255), rgb)
    method = Image.Resampling.BOX if downscale_factor > 1 else Image.Resampling.NEAREST
    return convert_to_srgb(Image.fromarray(rgb).resize(size, method), image)


def encode_preview(image: Image.Image, quality: int | None) -> bytes:
    """Encodes `image` as a JPEG of the given `quality`, or as a PNG if `quality` is None."""
    file = io.BytesIO()
    image.save(file, "JPEG" if quality else "PNG", quality=quality, compress_level=1)
    return file.getvalue()
