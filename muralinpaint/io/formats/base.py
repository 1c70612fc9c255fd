"""Errors and checks that the decoders share."""

from collections.abc import Callable, Sequence

import numpy as np

from muralinpaint.io.rasters import LazyRaster, Raster, cache_raster, map_rasters

MAX_PIXELS = 10_000_000_000
MAX_IN_MEMORY_PIXELS = 2_000_000_000
"""The limit for formats whose library decodes the whole image at once."""
MAX_CHANNELS = 64
LATER_PAGES_LABEL = "pages after the first"


class UnsupportedError(Exception):
    """A valid file that cannot be used. The message continues "The image PATH ..."."""


def check_size(shape: Sequence[int], is_streamed: bool = True) -> None:
    """Raises UnsupportedError if a header's (height, width[, channels]) is over the limit."""
    height, width, channel_count = (*shape, 1)[:3]
    limit = MAX_PIXELS if is_streamed else MAX_IN_MEMORY_PIXELS
    if height * width > limit:
        raise UnsupportedError(f"is {width} x {height}, over the limit of {limit:,} pixels")
    if channel_count > MAX_CHANNELS:
        raise UnsupportedError(f"has {channel_count} channels, over the limit of {MAX_CHANNELS}")


def convert_raster(convert: Callable[..., np.ndarray], *rasters: Raster) -> Raster:
    """Applies a per-pixel function once, by bands, so that its temporary arrays stay small."""

    def make_windowed(raster: Raster) -> LazyRaster:
        return LazyRaster(raster.shape, raster.dtype, lambda rows, columns: raster[rows, columns])

    return cache_raster(map_rasters(convert, *map(make_windowed, rasters)))


def rescale_bits(values: np.ndarray, bit_depth: int, dtype: type[np.integer]) -> np.ndarray:
    """Scales integers of `bit_depth` bits to the full range of `dtype`. It is invertible."""
    scale = np.iinfo(dtype).max / (2**bit_depth - 1)
    if scale.is_integer():
        return values.astype(dtype) * dtype(scale)
    return (values * scale).round().astype(dtype)


def unpremultiply_alpha(
    pixels: np.ndarray, color_count: int, alpha_index: int, bit_depth: int
) -> np.ndarray:
    """Converts (..., channels) pixels from associated to straight alpha."""
    is_float = pixels.dtype.kind == "f"
    opaque = 1 if is_float else 2**bit_depth - 1
    opacity = pixels[..., alpha_index, None].astype(np.float64) / opaque
    colors = pixels[..., :color_count] / np.where(opacity > 0, opacity, 1)
    straight = pixels.copy()
    straight[..., :color_count] = colors if is_float else colors.round().clip(max=opaque)
    return straight


def list_extra_channels(
    channel_count: int, color_count: int, alpha_indices: Sequence[int]
) -> tuple[int, ...]:
    """Returns the indices of the channels that are neither color nor the first alpha."""
    return tuple(i for i in range(color_count, channel_count) if i not in alpha_indices[:1])
