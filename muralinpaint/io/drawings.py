"""Line drawings: clean exports, pencil on tinted paper, and white-on-black edge maps."""

import numpy as np
from PIL import Image, ImageFilter

from muralinpaint.errors import InputError
from muralinpaint.io.colour import to_rgb8
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.pictures import ImageSource, open_image
from muralinpaint.io.rasters import (
    Raster,
    cache_raster,
    compute_min_max,
    iter_row_bands,
    map_rasters,
)
from muralinpaint.io.scaling import check_proportions, resize_channel

# In 8-bit units.
_NOISE_LEVEL, _MIN_STROKE_CONTRAST = 24, 64
_BACKGROUND_CELL_COUNT = 48
_SAMPLE_SIZE = 2048
_MAX_DARK_FRACTION = 0.6


def _estimate_background(grayscale: Raster) -> Raster:
    """Returns the illumination: a coarse morphological closing, which removes dark strokes."""
    stride = max(grayscale.shape) // _SAMPLE_SIZE + 1
    sample = Image.fromarray(grayscale[::stride, ::stride])
    coarse = sample.reduce(max(1, max(sample.size) // _BACKGROUND_CELL_COUNT // 4))
    closed = coarse.filter(ImageFilter.MaxFilter(9)).filter(ImageFilter.MinFilter(3))
    return resize_channel(np.asarray(closed), grayscale.shape, Image.Resampling.BILINEAR)


def _compute_cdf(values: Raster) -> np.ndarray:
    """For each 8-bit value, returns the fraction of pixels at or below it."""
    counts = np.sum([Image.fromarray(band).histogram() for _, band in iter_row_bands(values)], 0)
    return np.asarray(counts.cumsum() / counts.sum())


def _load_dark_on_light(drawing: ImageData) -> Raster:
    """Returns the drawing as 8-bit grayscale, inverted if its strokes are the lighter part."""
    grayscale = cache_raster(
        map_rasters(lambda rgb: np.asarray(Image.fromarray(rgb).convert("L")), to_rgb8(drawing))
    )
    cdf = _compute_cdf(grayscale)
    if cdf[254 - _NOISE_LEVEL] == 0 and (alpha := drawing.alpha) is not None:
        low, high = compute_min_max(alpha)
        if low < high:  # white strokes on a transparent layer
            return map_rasters(lambda window: (255 - window / high * 255).astype(np.uint8), alpha)
    darkest, lower, median, brightest = np.searchsorted(cdf, (1e-9, 0.1, 0.5, 1))
    is_flat_and_dark = median < 128 and median - lower <= _NOISE_LEVEL
    if is_flat_and_dark and brightest - median >= 2 * (median - darkest):
        return map_rasters(np.invert, grayscale)
    if (dark_fraction := cdf[_MIN_STROKE_CONTRAST]) > _MAX_DARK_FRACTION:
        raise InputError(
            f"The line drawing is {dark_fraction:.0%} dark and has no uniform background: "
            "expected dark lines on a light background, or white lines on black."
        )
    return grayscale


def read_drawing(source: ImageSource, size: tuple[int, int]) -> Raster | None:
    """Reads a line drawing as stroke strength.

    Args:
        source: Dark lines on a light background of any tint, or light lines on a dark one.
        size: The image's (height, width).

    Returns:
        A uint8 raster of `size`: 0 on the background, 255 on the strongest strokes. None if the
        drawing is blank.

    Raises:
        InputError: The drawing is unreadable, has other proportions, or is a dark photograph.
    """
    drawing = open_image(source, "line drawing")
    check_proportions(drawing.size, size, "line drawing")
    grayscale = _load_dark_on_light(drawing)
    contrast = map_rasters(
        lambda background, values: np.maximum(background, values) - values,
        _estimate_background(grayscale),
        grayscale,
    )
    cdf = _compute_cdf(contrast)
    if cdf[_NOISE_LEVEL] == 1:
        return None
    peak = max(_MIN_STROKE_CONTRAST, int(np.searchsorted(cdf, 1 - 0.05 * (1 - cdf[_NOISE_LEVEL]))))
    strengths = np.interp(range(256), (_NOISE_LEVEL, peak), (0, 255)).round().astype(np.uint8)
    line_map, reduction = map_rasters(strengths.take, contrast), drawing.size[1] / size[1]
    if reduction <= 1:
        return resize_channel(line_map, size, Image.Resampling.BICUBIC)
    # Averaging divides a thin stroke's strength by the reduction factor, so compensate for it.
    amplified = map_rasters(lambda window: window * np.float32(reduction), line_map)
    averaged = resize_channel(amplified, size, Image.Resampling.BOX)
    return map_rasters(lambda window: window.clip(0, 255).round().astype(np.uint8), averaged)
