"""Opaque masks as boolean rasters: label images, and soft or noisy masks."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.io.colour import Levels, to_rgb
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks import label_images
from muralinpaint.io.masks.morphology import dilate_mask
from muralinpaint.io.masks.spec import MaskSpec, parse_color_label
from muralinpaint.io.rasters import (
    Raster,
    cache_raster,
    compute_min_max,
    count_nonzero,
    map_rasters,
    subsample_raster,
)

SAMPLE_SIDE = 512
FAINT_FRACTION = 0.2
"""The weakest mark, as a fraction of the strongest."""

_SOFT_EDGE_WIDTH = 4
_MAX_MID_TONE_COUNT = 16
_MIN_WHITE_FRACTION = 0.85
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")


@dataclass(frozen=True)
class BinaryMask:
    """A mask as a boolean raster at its own size.

    Attributes:
        marks: (height, width), True where marked.
        intensity: For a soft mask, the (height, width) values that were thresholded.
        is_explicit: Whether the input leaves no doubt about which pixels are the marks.
    """

    raster: Raster
    intensity: Raster | None = None
    is_explicit: bool = False


def reduce_channels(operator: np.ufunc, colors: Raster) -> Raster:
    """Reduces (height, width, channels) to (height, width) with `np.minimum` or `np.maximum`."""
    reduced = map_rasters(lambda window: reduce(operator, np.moveaxis(window, -1, 0)), colors)
    return cache_raster(reduced) if colors.shape[2] > 1 else reduced


def get_mask_colors(mask: ImageData) -> Raster:
    """Returns a mask's numeric color channels as (height, width, 1 or 3)."""
    if mask.cmyk:
        levels = Levels.of(subsample_raster(mask.color_channels, SAMPLE_SIDE))
        return map_rasters(lambda inks: to_rgb(levels.to_unit(inks)), mask.color_channels)
    if mask.pixels.dtype == bool:
        return map_rasters(lambda window: window.astype(np.uint8), mask.color_channels)
    return mask.color_channels


def is_jpeg(mask: ImageData) -> bool:
    """Whether the mask came from a JPEG file, whose values are too noisy to be labels."""
    return mask.path is not None and mask.path.suffix.lower() in _JPEG_SUFFIXES


def _is_grayscale(colors: Raster) -> bool:
    return colors.shape[2] == 1 or not count_nonzero(map_rasters(lambda w: w != w[..., :1], colors))


def _invert_values(values: Raster, high: float) -> Raster:
    return map_rasters(lambda window: values.dtype.type(high) - window, values)


def _threshold_soft_mask(values: Raster, low: float, high: float, spec: MaskSpec) -> Raster:
    sample = (subsample_raster(values, SAMPLE_SIDE).astype(np.float64) - low) / (high - low)
    mid_tones = sample[(sample > 0.15) & (sample < 0.85)]
    if mid_tones.size > sample.size / 2 and len(np.unique(mid_tones)) > _MAX_MID_TONE_COUNT:
        alternative = ", or pass the color of its marks as mask_color" if spec.is_damage else ""
        raise InputError(
            f"The {spec.description} is {mid_tones.size / sample.size:.0%} mid-tones, like a "
            f"photograph: make it white on black{alternative}."
        )
    half, faint = (low + (high - low) * fraction for fraction in (0.5, FAINT_FRACTION))
    if values.dtype.kind != "f":
        half, faint = int(half), int(faint)  # avoids converting the whole mask to float

    def apply_threshold(window: np.ndarray) -> np.ndarray:
        strong, visible = window > half, window > faint
        if np.count_nonzero(strong) == np.count_nonzero(visible):
            return strong
        # A soft edge is cut at half, but a faint mark far from any edge is a thin crack.
        isolated = visible & ~dilate_mask(strong, _SOFT_EDGE_WIDTH)
        for _ in range(_SOFT_EDGE_WIDTH):
            isolated = dilate_mask(isolated, 1) & visible
        return strong | isolated

    return map_rasters(apply_threshold, values, halo=2 * _SOFT_EDGE_WIDTH)


def binarize_values(
    values: Raster, spec: MaskSpec, may_be_ids: bool = False, is_lossy: bool = False
) -> BinaryMask:
    """Marks what is brighter than the background in one channel.

    Args:
        values: A numeric (height, width) raster.
        spec: Names the mask in errors.
        may_be_ids: Whether small values may be class ids, and 255 an ignore value.
        is_lossy: Whether the values have compression noise, and so are not labels.

    Raises:
        InputError: The values are not finite, or look like a photograph.
    """
    low, high = compute_min_max(values)
    if not np.isfinite([low, high]).all():
        raise InputError(f"The {spec.description} has NaN or infinite values.")
    if low == high:
        return BinaryMask(map_rasters(lambda window: window > 0, values))
    is_integer = label_images.has_integer_values(values)
    if low < 0 < high and is_integer:  # -1 and -100 are ignore values, except in a mask of -1 and 1
        first = compute_min_max(
            map_rasters(lambda window: np.where(window < 0, high, window), values)
        )[0]
        if first < high:
            values, low = map_rasters(lambda window: window.clip(min=int(first)), values), first
    max_small_label = label_images.MAX_SMALL_LABEL if may_be_ids else _MAX_MID_TONE_COUNT
    if is_integer and high <= max_small_label:
        return BinaryMask(label_images.mark_all_labels(values, low, None, spec))
    last_label = None
    if is_integer and may_be_ids:
        last_label = label_images.find_labels_below_ignore(values, low, high)
    skip_high = last_label is not None and last_label <= max_small_label
    # Compression can shift a black background to a flat value just above the minimum.
    median = float(np.quantile(subsample_raster(values, SAMPLE_SIDE), 0.5, method="lower"))
    background = median if median - low <= FAINT_FRACTION * (high - low) else low
    if not is_lossy and label_images.is_piecewise_constant(values, background, high, skip_high):
        ignore_value = None if last_label is None else high
        return BinaryMask(label_images.mark_all_labels(values, low, ignore_value, spec))
    return BinaryMask(_threshold_soft_mask(values, low, high, spec), values)


def _select_colors(colors: Raster, spec: MaskSpec) -> Raster:
    """Marks the pixels whose 8-bit color is one of `spec.labels`."""
    levels = (
        Levels(0, 1)
        if compute_min_max(colors) == (0, 1)
        else Levels.of(subsample_raster(colors, SAMPLE_SIDE))
    )

    def pack_colors(window: np.ndarray) -> np.ndarray:
        rgb = np.round(to_rgb(levels.to_unit(window)) * 255).astype(np.int32)
        return np.asarray(rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2])

    packed = cache_raster(map_rasters(pack_colors, colors))
    present = [f"#{int(value):06x}" for value in label_images.list_values(packed)]
    codes = []
    for label in spec.parse_labels():
        if (color := parse_color_label(label)) is None:
            raise spec.make_unknown_label_error(label, present)
        codes.append(int(color[1:], 16))
    marks = map_rasters(lambda window: np.isin(window, codes), packed)
    if len(present) > 1 and not count_nonzero(marks):
        raise spec.make_unknown_label_error(spec.parse_labels()[0], present)
    return marks


def select_labels(mask: ImageData, spec: MaskSpec) -> Raster:
    """Marks the pixels whose gray value or color is one of `spec.labels`.

    Raises:
        InputError: The mask has none of them, or is a JPEG file.
    """
    if is_jpeg(mask):
        raise InputError(
            f"{spec.labels_option}= needs exact values, which the JPEG file {mask.path} does not "
            "store: export the label image as PNG."
        )
    colors = get_mask_colors(mask)
    if not any(map(parse_color_label, spec.parse_labels())) and _is_grayscale(colors):
        return label_images.select_values(map_rasters(lambda window: window[..., 0], colors), spec)
    return _select_colors(colors, spec)


def binarize_opaque(colors: Raster, spec: MaskSpec, is_lossy: bool = False) -> BinaryMask:
    """Marks what differs from a black or white background.

    Args:
        colors: A numeric (height, width, 1 or 3) raster.
        spec: Its `polarity` says whether black or white marks.
        is_lossy: Whether the values have compression noise.
    """
    brightest, is_grayscale = reduce_channels(np.maximum, colors), _is_grayscale(colors)
    low, high = compute_min_max(brightest)
    if (
        not is_grayscale
        and np.median(subsample_raster(colors, SAMPLE_SIDE).min(2)) > _MIN_WHITE_FRACTION * high
    ):
        darkest = reduce_channels(np.minimum, colors)
        # On a white background, any saturated color shows that the marks are what is not white.
        if compute_min_max(map_rasters(np.subtract, brightest, darkest))[1] > FAINT_FRACTION * high:
            is_white = spec.polarity == "white"
            return binarize_values(
                darkest if is_white else _invert_values(darkest, high), spec, is_lossy=is_lossy
            )
    if spec.polarity != "black":
        return binarize_values(brightest, spec, is_grayscale and not is_lossy, is_lossy)
    if low == high:
        return BinaryMask(map_rasters(lambda window: window <= 0, brightest))
    return binarize_values(_invert_values(brightest, high), spec, is_lossy=is_lossy)
