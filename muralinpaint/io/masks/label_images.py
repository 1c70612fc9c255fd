"""Single-channel masks whose values are class or instance numbers."""

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.io.masks.spec import MaskSpec
from muralinpaint.io.rasters import Raster, count_nonzero, iter_row_bands, map_rasters

MAX_SMALL_LABEL = 50
"""Below a fifth of 255, where an 8-bit mask is indistinguishable from black."""

_IGNORE_VALUES = (255, 65535)
_MAX_FIRST_LABEL = 16
_MAX_LABEL_TO_IGNORE_RATIO = 0.8
_MIN_LABEL_TO_IGNORE_AREA = 0.05
_MAX_LISTED_VALUES = 4096
_FLAGS = (1, 2, 4, 8, 16, 32)
_INTERMEDIATE, _MID_TONE, _TRANSITION, _SMALL_STEP, _BOUNDARY, _PEAK_NOISE = _FLAGS
_NEIGHBOR_SLICES = (
    (np.s_[1:], np.s_[:-1]),
    (np.s_[:-1], np.s_[1:]),
    (np.s_[:, 1:], np.s_[:, :-1]),
    (np.s_[:, :-1], np.s_[:, 1:]),
)


def is_piecewise_constant(values: Raster, low: float, high: float, skip_high: bool = False) -> bool:
    """Tests whether the values between `low` and `high` form flat regions, not gradients or noise.

    Args:
        values: A (height, width) raster.
        low: The background value.
        high: Its maximum.
        skip_high: Whether a step to `high` is not counted, because it is an ignore value.
    """
    span = high - low
    small_step = max(span / 200, values.dtype.kind != "f")
    background, peak = values.dtype.type(low), values.dtype.type(high)

    def flag_pixels(window: np.ndarray) -> np.ndarray:
        is_intermediate = (window > background) & (window < peak)
        flags = is_intermediate.astype(np.uint8)
        if not flags.any():
            return flags
        is_mid_tone = np.abs(window[is_intermediate] - (low + high) / 2) < 0.3 * span
        flags[is_intermediate] |= is_mid_tone * np.uint8(_MID_TONE)
        for center, neighbor in _NEIGHBOR_SLICES:
            differs = is_intermediate[center] & (window[center] != window[neighbor])
            other = window[neighbor][differs]
            step = np.abs(window[center][differs].astype(float) - other)
            is_peak = other == peak
            transition = (_TRANSITION + _SMALL_STEP * (step <= small_step)) * ~(is_peak & skip_high)
            transition += _PEAK_NOISE * (is_peak & (step <= 0.15 * span))
            edge_flags = np.where(other <= background, _BOUNDARY, transition)
            flags[center][differs] |= edge_flags.astype(np.uint8)
        return flags

    counts = dict.fromkeys(_FLAGS, 0)
    for _, band in iter_row_bands(map_rasters(flag_pixels, values, halo=1)):
        for flag in _FLAGS if band.any() else ():
            counts[flag] += int(np.count_nonzero(band & flag))
    has_gradients = counts[_TRANSITION] > counts[_INTERMEDIATE] / 2
    # Quantizing a wide feather leaves plateaus, but they are many and one step apart.
    is_terraced = counts[_SMALL_STEP] > max(0.75 * counts[_TRANSITION], 4 * counts[_BOUNDARY])
    # Compression noise lies near both extremes, and may be too sparse to form gradients.
    is_noise = counts[_PEAK_NOISE] > 0 and counts[_MID_TONE] < 0.1 * counts[_INTERMEDIATE]
    return not (has_gradients or is_terraced or is_noise)


def has_integer_values(values: Raster) -> bool:
    """Whether every value is a whole number, whatever the dtype."""
    return values.dtype.kind != "f" or not count_nonzero(
        map_rasters(lambda v: v != v.round(), values)
    )


def _remove_isolated(marks: np.ndarray) -> np.ndarray:
    """Keeps the marked pixels that have at least 2 marked neighbors of 8."""
    padded = np.pad(marks, 1).view(np.uint8)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return np.asarray(marks & (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] > 2))


def find_labels_below_ignore(values: Raster, low: float, high: float) -> float | None:
    """Returns the highest label if `high` is an ignore value above small labels, else None."""
    if high not in _IGNORE_VALUES:
        return None
    first, last = high, low
    for _, band in iter_row_bands(values):
        labels = band[(band > band.dtype.type(low)) & (band < band.dtype.type(high))]
        if labels.size:
            first, last = min(first, float(labels.min())), max(last, float(labels.max()))
    is_ignore = first <= _MAX_FIRST_LABEL and last <= _MAX_LABEL_TO_IGNORE_RATIO * high
    return last if is_ignore else None


def mark_all_labels(
    values: Raster, background: float, ignore_value: float | None, spec: MaskSpec
) -> Raster:
    """Marks every label above `background`, except `ignore_value`.

    Raises:
        InputError: The labels are so rare or scattered that they may be noise beside 255.
    """
    low = values.dtype.type(background)
    if ignore_value is None:
        return map_rasters(lambda window: window > low, values)
    high = values.dtype.type(ignore_value)
    marks = map_rasters(lambda window: (window > low) & (window < high), values)
    label_area, ignore_area = (
        count_nonzero(marks),
        count_nonzero(map_rasters(lambda window: window == high, values)),
    )
    # Rounding, as in a decoded JPEG, scatters 1s over a black background.
    is_scattered = count_nonzero(map_rasters(_remove_isolated, marks, halo=1)) < label_area / 2
    if is_scattered or label_area < _MIN_LABEL_TO_IGNORE_AREA * ignore_area:
        raise InputError(
            f"The {spec.description} has {ignore_area:,} pixels of {ignore_value:g}, which may "
            f"be marks or an ignore value, and {label_area:,} with small labels: pass "
            f"{spec.labels_option}= with the values to use, of {', '.join(list_values(values))}."
        )
    return marks


def list_values(values: Raster) -> list[str]:
    """Returns the distinct values in ascending order; only the lowest, if there are thousands."""
    distinct = np.empty(0, values.dtype)
    for _, band in iter_row_bands(values):
        flat = band.ravel()
        run_starts = np.append(flat[0], flat[1:][flat[1:] != flat[:-1]])
        distinct = np.union1d(distinct, run_starts)[:_MAX_LISTED_VALUES]
    return [f"{float(value):.10g}" for value in distinct]


def select_values(values: Raster, spec: MaskSpec) -> Raster:
    """Marks the pixels of a (height, width) raster whose value is one of `spec.labels`.

    Raises:
        InputError: A label is not a number, or the mask has labels but none of these.
    """
    numbers = []
    for label in spec.parse_labels():
        try:
            numbers.append(float(label))
        except ValueError:
            raise spec.make_unknown_label_error(label, list_values(values)) from None
    expected = np.array(numbers, values.dtype if values.dtype.kind == "f" else float)
    marks = map_rasters(lambda window: np.isin(window, expected), values)
    if not count_nonzero(marks) and len(present := list_values(values)) > 1:
        raise spec.make_unknown_label_error(spec.parse_labels()[0], present)
    return marks
