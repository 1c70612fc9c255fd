"""Masks with an alpha channel: paint on a transparent layer, or damage erased to transparency."""

from dataclasses import replace

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.io.colour import to_rgb8
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.binarization import (
    FAINT_FRACTION,
    SAMPLE_SIDE,
    BinaryMask,
    binarize_opaque,
    binarize_values,
    get_mask_colors,
    is_jpeg,
    reduce_channels,
)
from muralinpaint.io.masks.spec import MaskSpec
from muralinpaint.io.rasters import (
    Raster,
    cache_raster,
    compute_min_max,
    count_nonzero,
    map_rasters,
    subsample_raster,
)

_MAX_LAYER_FRACTION = 0.6
"""A layer that is more opaque than this may be an erased copy instead."""
_MIN_ERASED_FRACTION = 0.8
"""A single color that is more opaque than this is an erased mask."""
_MAX_SELECTION_BORDER_FRACTION = 0.25
_SOLID_ALPHA = 0.97
_MAX_COPY_DIFFERENCE = 12
_DOMINANT_COLOR_COUNT = 8
_BLACK_LEVEL, _WHITE_LEVEL = 255 * FAINT_FRACTION, 255 * (1 - FAINT_FRACTION)


def _sample_like(raster: Raster, size: tuple[int, int]) -> np.ndarray:
    """Samples `raster` where `subsample_raster` would sample a raster of `size` that covers it."""
    rows, columns = (
        (2 * np.arange(0, length, -(-length // SAMPLE_SIDE)) + 1) * own_length // (2 * length)
        for length, own_length in zip(size, raster.shape, strict=False)
    )
    return np.stack([raster[row : row + 1, :][0, columns] for row in rows.tolist()])


def _strip_alpha(image: ImageData) -> Raster:
    """Returns the 8-bit RGB values that are stored, also under transparent pixels."""
    return to_rgb8(ImageData(image.color_channels, image.color_channels.shape, cmyk=image.cmyk))


def _get_border_fraction(marks: Raster) -> float:
    edges = marks[:1, :], marks[-1:, :], marks[:, :1], marks[:, -1:]
    return float(np.concatenate([edge.ravel() for edge in edges]).mean())


def _is_continuous_tone(colors: np.ndarray) -> bool:
    counts = np.sort(np.unique(colors @ np.array([65536, 256, 1]), return_counts=True)[1])
    return bool(counts[-_DOMINANT_COLOR_COUNT:].sum() < len(colors) / 2)


def _find_transparent(alpha: Raster) -> Raster:
    """Marks the pixels that are not solid, since a soft eraser leaves a translucent edge."""
    limit = _SOLID_ALPHA * compute_min_max(alpha)[1]
    return map_rasters(lambda window: window < limit, alpha)


def _mark_erased(opaque: BinaryMask, image: ImageData | None) -> BinaryMask:
    """Marks the transparent pixels, except a transparent margin that the image has too."""
    erased = map_rasters(np.logical_not, opaque.raster)
    if image is not None and image.alpha is not None and image.size == erased.shape:
        inside = map_rasters(lambda marks, alpha: marks & (alpha > 0), erased, image.alpha)
        erased = inside if count_nonzero(inside) else erased
    return BinaryMask(erased, opaque.intensity, is_explicit=True)


def _flatten_margin(
    mask: ImageData, opaque: Raster, has_margin: bool, spec: MaskSpec
) -> BinaryMask:
    """Reads the opaque part as a mask. Transparency is unmarked margin, or else erased holes."""
    colors = get_mask_colors(mask)
    sample = subsample_raster(colors, SAMPLE_SIDE)[subsample_raster(opaque, SAMPLE_SIDE)]
    background = sample[np.argsort(sample.min(1))[len(sample) // 2]]
    flattened = map_rasters(
        lambda on, window: np.where(on[..., None], window, background), opaque, colors
    )
    flat_mask = binarize_opaque(flattened, spec)
    marks = map_rasters(
        lambda on, marks: np.where(on, marks, not has_margin), opaque, flat_mask.raster
    )
    return replace(flat_mask, raster=marks)


def _binarize_layer(rgb: Raster, opaque: BinaryMask, spec: MaskSpec) -> BinaryMask:
    """Marks all paint, unless it is black and white, of which one may be a correction."""
    brightest, darkest = reduce_channels(np.maximum, rgb), reduce_channels(np.minimum, rgb)
    total = count_nonzero(opaque.raster)
    white = count_nonzero(
        map_rasters(lambda on, value: on & (value > _WHITE_LEVEL), opaque.raster, darkest)
    )
    black = count_nonzero(
        map_rasters(lambda on, value: on & (value <= _BLACK_LEVEL), opaque.raster, brightest)
    )
    if not spec.is_damage or min(white, black) <= 0.02 * total or white + black <= 0.8 * total:
        return opaque
    if spec.polarity is None:
        raise InputError(
            "The mask's layer has both black and white paint: pass damage='black' or "
            "damage='white' for the color that marks damage."
        )
    is_white = spec.polarity == "white"
    marks = map_rasters(
        lambda on, value: on & ((value > 127) == is_white), opaque.raster, brightest
    )
    return BinaryMask(marks)


def _is_erased(opaque_fraction: float, is_photograph: bool, is_dark: bool, spec: MaskSpec) -> bool:
    """Decides whether the transparent pixels are the marks, in a mask that is largely opaque."""
    subject = f"The {spec.description} is {opaque_fraction:.0%} opaque"
    if not spec.is_damage:
        raise InputError(
            f"{subject} and shows an image, so either its opaque or its transparent part may be "
            "the marks: paint them white on black."
        )
    opaque_polarity, erased_polarity = ("black", "white") if is_dark else ("white", "black")
    if is_photograph and opaque_fraction > _MAX_LAYER_FRACTION:
        return True
    if opaque_fraction > _MIN_ERASED_FRACTION and spec.polarity == opaque_polarity:
        raise InputError(
            f"{subject} and {opaque_polarity}, which damage={opaque_polarity!r} would replace: "
            "omit the option to restore the transparent pixels, or remove the alpha channel."
        )
    if opaque_fraction > _MIN_ERASED_FRACTION or spec.polarity == erased_polarity:
        return True
    if spec.polarity is None:
        raise InputError(
            f"{subject}: pass damage={erased_polarity!r} if the transparent pixels are the "
            f"damage, or damage={opaque_polarity!r} if the opaque pixels are."
        )
    return False


def binarize_mask(mask: ImageData, image: ImageData | None, spec: MaskSpec) -> BinaryMask:
    """Applies the transparency rows of the decision table in docs/masks.md.

    Args:
        mask: A mask, with or without alpha.
        image: The image, to recognize a copy of it. None if there is none.
        spec: How to read the mask. Its `labels` and `color` are None.

    Raises:
        InputError: Either the opaque or the transparent pixels may be the marks.
    """
    alpha = mask.alpha
    min_alpha, max_alpha = (1, 1) if alpha is None else compute_min_max(alpha)
    if alpha is None or min_alpha >= _SOLID_ALPHA * max_alpha > 0:
        return binarize_opaque(get_mask_colors(mask), spec, is_jpeg(mask))
    if alpha.dtype == bool:
        alpha = map_rasters(lambda window: window.astype(np.uint8), alpha)
    opaque = binarize_values(alpha, spec)
    opaque = replace(opaque, raster=cache_raster(opaque.raster))
    rgb, transparent = _strip_alpha(mask), _find_transparent(alpha)
    is_solid = ~subsample_raster(transparent, SAMPLE_SIDE) & subsample_raster(
        opaque.raster, SAMPLE_SIDE
    )
    colors = subsample_raster(rgb, SAMPLE_SIDE)[is_solid].astype(int)
    if not len(colors):
        return _binarize_layer(rgb, opaque, spec)

    is_copy = False
    if image is not None:
        difference = np.abs(_sample_like(_strip_alpha(image), mask.size)[is_solid] - colors)
        is_copy = bool(np.quantile(difference.max(1), 0.75) < _MAX_COPY_DIFFERENCE)
        if is_copy and spec.is_damage and image.alpha is not None:
            is_image_solid = ~_sample_like(_find_transparent(image.alpha), mask.size)
            if np.array_equal(is_image_solid, is_solid):
                return BinaryMask(transparent, is_explicit=True)

    median = np.median(colors, 0).astype(np.int16)

    def find_other_colors(window: np.ndarray, is_transparent: np.ndarray) -> np.ndarray:
        return np.asarray((np.abs(window - median) > _BLACK_LEVEL).any(2) & ~is_transparent)

    is_varied = np.ptp(np.quantile(colors, (0.25, 0.75), axis=0), axis=0).any()
    is_photograph = bool(is_copy and is_varied) or _is_continuous_tone(colors)
    opaque_fraction = count_nonzero(opaque.raster) / (mask.size[0] * mask.size[1])
    border_fraction = _get_border_fraction(opaque.raster)
    is_dark = not is_photograph and median.max() <= _BLACK_LEVEL
    if (
        not is_photograph
        and opaque_fraction > 0.5
        and (is_dark or median.min() > _WHITE_LEVEL)
        and count_nonzero(map_rasters(find_other_colors, rgb, transparent))
    ):
        return _flatten_margin(mask, opaque.raster, border_fraction < opaque_fraction, spec)

    max_border_fraction = _MAX_SELECTION_BORDER_FRACTION if is_photograph else _MAX_LAYER_FRACTION
    may_be_erased = opaque_fraction > _MAX_LAYER_FRACTION or (
        border_fraction > max_border_fraction and (is_photograph or opaque_fraction > 0.25)
    )
    if not may_be_erased or not (spec.is_damage or is_photograph):
        return _binarize_layer(rgb, opaque, spec)
    is_erased = _is_erased(opaque_fraction, is_photograph, is_dark, spec)
    return _mark_erased(opaque, image) if is_erased else opaque
