"""Which stored values stand for black and white, for data in any part of its dtype's range."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.io.image_data import ImageData, choose_missing_predicate
from muralinpaint.io.rasters import Raster, iter_row_bands

_SUBSAMPLE_SIZE = 200
_MAX_REAL_VALUE = 1e19
"""Survey software marks missing data with values beyond this, often without declaring them."""
_MAX_DIM_FRACTION = 1 / 4
"""Data whose highest value is at most this fraction of white is scaled up."""
_MAX_NARROW_FRACTION = 1 / 8
"""Data that spans at most this fraction of the range is shifted and scaled up."""
_OUTLIER_FRACTION = 0.001
_BLOCK_SIZE = 32


@dataclass(frozen=True)
class Levels:
    """A value range: the black level and the white level, in an image's own units."""

    black: float
    white: float

    @classmethod
    def of(cls, sample: np.ndarray) -> Levels:
        """Returns the conventional range of an image, from a sample of its values.

        Args:
            sample: Pixel values of any shape and numeric dtype.

        Returns:
            For floats, [0, 1], [-1, 1] or [0, 255] if they fit, ignoring outliers. Integers that
            all fit in 8 or 12 bits are assumed to have that depth.
        """
        if sample.dtype in (np.uint8, np.bool_):
            return cls(0, 255 if sample.dtype == np.uint8 else 1)
        if sample.dtype.kind != "f":
            highest = max(1, int(sample.max()))
            return cls(
                0, next((white for white in (255, 4095, 65535) if highest <= white), highest)
            )
        finite = np.append(sample[np.isfinite(sample)].astype(np.float64), 0)
        high = float(np.quantile(finite[np.abs(finite) < _MAX_REAL_VALUE], 0.998))
        low = float(np.quantile(finite[finite >= -4 * max(high, 1)], 0.002))
        white = 1 if high <= 1.05 else 255 if 32 < high <= 255 else high
        return cls(0 if low > -0.05 * white else min(low, -1), white)

    def to_unit(self, values: np.ndarray) -> np.ndarray:
        """Returns `values` as float32, clipped to black at 0 and white at 1.

        Raises:
            InputError: A value is NaN or infinite.
        """
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(
                "An image has NaN or infinite values that no mask covers: add them to the mask, "
                "or declare NaN in the TIFF's GDAL_NODATA tag to leave them as they are."
            )
        with np.errstate(over="ignore"):
            unit = values.astype(np.float32)
            unit -= self.black
            unit /= self.white - self.black
        return unit.clip(0, 1, out=unit)

    def from_unit(self, unit: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Inverts `to_unit`: maps floats in [0, 1] to this range, clipped and cast to `dtype`."""
        values = unit.clip(0, 1) * (self.white - self.black) + self.black
        return (values if dtype.kind == "f" else values.round()).astype(dtype)


def get_full_range(image: ImageData, sample: np.ndarray) -> Levels:
    """Returns the range that an image's depth allows or, for floats, that `sample` suggests."""
    if sample.dtype.kind == "u" and sample.itemsize <= 2:
        return Levels(0, 2 ** (image.bit_depth or 8 * sample.itemsize) - 1)
    return Levels.of(sample)


def select_real_values(values: np.ndarray, full_range: Levels) -> np.ndarray:
    """Returns `values`, flat, without NaN and undeclared no-data markers such as -9999."""
    if values.dtype.kind != "f":
        return values.ravel()
    values = values.astype(np.float64)
    lowest = full_range.black - 0.05 * (full_range.white - full_range.black)
    return values[(values >= lowest) & (values < _MAX_REAL_VALUE)]


def fit_dim_range(full_range: Levels, low: float, high: float, dtype: np.dtype) -> Levels:
    """Lowers white to the next power of two if data in [`low`, `high`] is dim, as 10-bit is."""
    # 8-bit values are meant for display, so they may just be a dark image.
    max_fraction = _MAX_DIM_FRACTION / 2 if dtype.itemsize == 1 else _MAX_DIM_FRACTION
    if full_range.black or not 0 < high <= full_range.white * max_fraction:
        return full_range
    if dtype.kind != "f":
        return Levels(0, 2 ** math.ceil(high).bit_length() - 1)
    white = 2.0 ** math.ceil(math.log2(max(high, 1e-30)))
    return Levels(low if low < -0.05 * white else 0, white)


def _fit_range(full_range: Levels, low: float, high: float, dtype: np.dtype) -> Levels:
    levels = fit_dim_range(full_range, low, high, dtype)
    fraction = (high - low) / (levels.white - levels.black)
    # In 8 bits a narrow range is a flat image. Below the lower bound it is rounding error.
    if dtype.itemsize == 1 or not 1e-4 < fraction <= _MAX_NARROW_FRACTION:
        return levels
    margin = (high - low) / 4
    return Levels(
        max(low - margin, min(low, levels.black)), min(high + margin, max(high, levels.white))
    )


class _IntactPixels:
    """Reads (pixels, channels) values that are outside the mask and are not missing."""

    def __init__(self, image: ImageData, mask: Raster) -> None:
        self._pixels, self._mask = image.pixels, mask
        self._find_missing = choose_missing_predicate(image, mask)

    def _select(self, pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return pixels[~(mask | self._find_missing(pixels) if self._find_missing else mask)]

    def read_sample(self) -> np.ndarray:
        """Returns values from all over the image."""
        stride = max(self._mask.shape) // _SUBSAMPLE_SIZE + 1
        sample = self._select(self._pixels[::stride, ::stride], self._mask[::stride, ::stride])
        if len(sample):
            return sample
        pairs = zip(iter_row_bands(self._pixels), iter_row_bands(self._mask), strict=True)
        return np.concatenate([self._select(pixels, mask) for (_, pixels), (_, mask) in pairs])

    def iter_near_damage(self) -> Iterator[np.ndarray]:
        """Yields all values in and beside each block that has damage."""
        block_indices = np.arange(self._mask.shape[1]) // _BLOCK_SIZE
        for top in range(0, self._mask.shape[0], _BLOCK_SIZE):
            damaged = np.unique(block_indices[self._mask[top : top + _BLOCK_SIZE, :].any(0)])
            if len(damaged):
                is_near = np.isin(block_indices, np.add.outer(damaged, (-1, 0, 1)))
                rows = slice(max(0, top - _BLOCK_SIZE // 2), top + _BLOCK_SIZE * 3 // 2)
                pixels, mask = self._pixels[rows, :], self._mask[rows, :]
                yield self._select(pixels[:, is_near], mask[:, is_near])


def _estimate_color_range(image: ImageData, intact: _IntactPixels, sample: np.ndarray) -> Levels:
    colors, dtype = sample[:, : image.color_channel_count], sample.dtype
    full_range = get_full_range(image, colors)
    values = select_real_values(colors, full_range)
    if image.cmyk or not values.size:  # CMYK with little ink is pale, not dim
        return full_range
    if dtype.itemsize == 1 and (values > 255 * _MAX_DIM_FRACTION).mean() > _OUTLIER_FRACTION:
        return full_range  # the usual case, without the time that quantiles take
    low, high = np.quantile(values, (_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION)).tolist()
    if _fit_range(full_range, low, high, dtype) == full_range:
        return full_range
    # The sample can miss a small bright detail, which a fill beside it must be able to continue.
    for pixels in intact.iter_near_damage():
        values = select_real_values(pixels[:, : image.color_channel_count], full_range)
        if values.size:
            low, high = min(low, float(values.min())), max(high, float(values.max()))
    return _fit_range(full_range, low, high, dtype)


def _estimate_extra_range(
    image: ImageData, intact: _IntactPixels, sample: np.ndarray, index: int
) -> Levels:
    """An extra channel is only interpolated, so its range must only avoid clipping."""
    if sample.dtype.kind != "f":
        return get_full_range(image, sample)
    extremes = []
    for pixels in intact.iter_near_damage():
        values = pixels[np.abs(pixels[:, index].astype(np.float64)) < _MAX_REAL_VALUE, index]
        extremes += [float(values.min()), float(values.max())] if values.size else []
    low, high = min(extremes, default=0), max(extremes, default=0)
    return Levels(low, high if high > low else low + max(1, abs(low)))


def estimate_value_ranges(image: ImageData, mask: Raster) -> list[Levels]:
    """Returns the range that a model works in, for each channel. Only intact pixels count.

    Args:
        image: An image of unsigned integers or floats.
        mask: Boolean (height, width), True for damage.

    Raises:
        InputError: Every pixel outside `mask` is no-data.
    """
    intact = _IntactPixels(image, mask)
    if not len(sample := intact.read_sample()):
        raise InputError(
            f"Every pixel outside the mask has the no-data value {image.nodata}: "
            "expected some intact pixels."
        )
    ranges = [_estimate_color_range(image, intact, sample)] * image.color_channel_count
    for index in range(image.color_channel_count, sample.shape[1]):
        if index != image.alpha_index:
            ranges.append(_estimate_extra_range(image, intact, sample, index))
        elif image.bit_depth:
            ranges.append(get_full_range(image, sample))
        else:
            ranges.append(Levels.of(sample[:, index]))
    return ranges
