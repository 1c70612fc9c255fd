"""Conversions between an image's own color channels and the RGB that models use."""

from dataclasses import replace

import numpy as np

from muralinpaint.io.image_data import ImageData
from muralinpaint.io.pictures import ImageSource, open_image
from muralinpaint.io.rasters import Raster, compute_min_max, map_rasters, subsample_raster, to_array
from muralinpaint.io.value_ranges import Levels as Levels
from muralinpaint.io.value_ranges import fit_dim_range, get_full_range, select_real_values

_SUBSAMPLE_SIZE = 2048


def to_rgb(colours: np.ndarray) -> np.ndarray:
    """Converts grayscale, RGB or CMYK to RGB, without an ICC profile.

    Args:
        colours: (..., 1, 3 or 4) in [0, 1].

    Returns:
        (..., 3) in [0, 1].
    """
    if colours.shape[-1] == 4:
        transmittance: np.ndarray = 1 - colours
        return transmittance[..., :3] * transmittance[..., 3:]
    return colours if colours.shape[-1] == 3 else colours.repeat(3, -1)


def convert_from_rgb(rgb: np.ndarray, context: np.ndarray) -> np.ndarray:
    """Converts RGB in [0, 1] to the channels of `context`, whose K limits a CMYK result's."""
    if context.shape[-1] == 4:
        max_black = 1 - rgb.max(-1, keepdims=True)
        black = np.minimum(context[..., 3:], max_black)
        transmittance = (1 - black).clip(1e-6)
        inks = 1 - rgb / transmittance
        return np.concatenate([inks, black], -1)
    return rgb if context.shape[-1] == 3 else rgb.mean(-1, keepdims=True)


def _estimate_color_range(image: ImageData) -> Levels:
    """Returns the color channels' range. An image of zeros and ones is binary in any dtype."""
    dtype = image.pixels.dtype
    if compute_min_max(image.color_channels) == (0, 1):
        return Levels(0, 1)
    if dtype == np.uint8:
        return Levels(0, 255)
    sample = subsample_raster(image.pixels, _SUBSAMPLE_SIZE)
    colors = sample[..., : image.color_channel_count]
    if image.nodata is not None:
        colors = colors[~image.find_nodata(sample)]
    full_range = get_full_range(image, colors)
    values = select_real_values(colors, full_range)
    if image.cmyk or not values.size:
        return full_range
    return fit_dim_range(full_range, float(values.min()), float(values.max()), dtype)


def _estimate_alpha_range(image: ImageData, alpha: Raster) -> Levels:
    if compute_min_max(alpha) == (0, 1):
        return Levels(0, 1)
    sample = subsample_raster(alpha, _SUBSAMPLE_SIZE)
    return get_full_range(image, sample) if image.bit_depth else Levels.of(sample)


def to_rgb8(image: ImageData) -> Raster:
    """Returns uint8 (height, width, 3), composited on white where transparent or no-data."""
    value_range, alpha = _estimate_color_range(image), image.alpha
    is_plain = alpha is None and image.nodata is None and not image.cmyk
    if is_plain and image.pixels.dtype == np.uint8 and value_range.white > 1:
        return map_rasters(
            lambda colors: np.ascontiguousarray(to_rgb(colors)), image.color_channels
        )
    alpha_range = None if alpha is None else _estimate_alpha_range(image, alpha)

    def convert_window(pixels: np.ndarray) -> np.ndarray:
        if image.nodata is not None:
            is_nodata = image.find_nodata(pixels)
            pixels = np.where(is_nodata[..., None], 0, pixels)
        rgb = to_rgb(value_range.to_unit(pixels[..., : image.color_channel_count]))
        if alpha_range:
            opacity = alpha_range.to_unit(pixels[..., image.alpha_index, None])
            rgb = 1 - (1 - rgb) * opacity
        if image.nodata is not None:
            rgb[is_nodata] = 1
        return Levels(0, 255).from_unit(rgb, np.dtype(np.uint8))

    return map_rasters(convert_window, image.pixels)


def read_rgb8(source: ImageSource, role: str = "image") -> np.ndarray:
    """Reads an image as 8-bit RGB.

    Args:
        source: A path, a PIL image, an array or a tensor.
        role: The input's name in error messages.

    Returns:
        uint8 (height, width, 3), composited on white where it is transparent or has no data.

    Raises:
        InputError: The source cannot be read, or has NaN that it does not declare as no-data.
    """
    return to_array(to_rgb8(open_image(source, role)))


def to_erased_rgb8(image: ImageData, mask: np.ndarray) -> np.ndarray:
    """Like `to_rgb8`, but black where `mask` is True. Those pixels do not affect its range."""
    row, column = np.unravel_index(mask.argmin(), mask.shape)
    intact_pixel = image.pixels[row : row + 1, column : column + 1]
    pixels = map_rasters(
        lambda window, hole: np.where(hole[..., None], intact_pixel, window), image.pixels, mask
    )
    erased = to_array(to_rgb8(replace(image, pixels=pixels)))
    erased[mask] = 0
    return erased
