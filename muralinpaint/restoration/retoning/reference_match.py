"""Matches the local tone and contrast of faded paint to an aligned reference."""

import numpy as np
from scipy import ndimage

from muralinpaint.restoration.retoning.color_corrections import LUMA, apply_generators
from muralinpaint.restoration.retoning.fitting import Fading, estimate_fading

_DETAIL_SIGMA, _WINDOW_SIGMA, _OFFSET_SIGMA = 1.5, 8, 24
_VARIANCE_FLOOR = 0.02**2
_OUTLIER_DIFFERENCE = 0.15
_GAIN_RANGE = (0.8, 3)
"""A reference that is blurred, or shows other paint, cannot flatten the drawing."""
_BAND_SIGMAS = (1, 3)
"""Detail is the difference of two blurs, which removes both grain and fading."""
_DETAIL_VARIANCE_FLOOR = 0.004**2
_REGION_CORRELATION_RAMP, _LOCAL_CORRELATION_RAMP = (0.5, 0.7), (0.4, 0.7)
"""The correlations of detail at which the reference's weight is 0 and 1."""
_SHARED_FADING_RAMP = (0.35, 0.2)
"""Likewise, for the fading of the reference as a fraction of the image's."""
_FADING_FLOOR = 0.02


def _blur(values: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    """Returns the weighted local mean of (height, width, channels), and 0 far from any weight."""
    weights = weights[..., None].astype(float)
    blurred = ndimage.gaussian_filter(np.dstack([values * weights, weights]), (sigma, sigma, 0))
    return np.asarray(blurred[..., :-1] / (blurred[..., -1:] + 1e-6))


def _compute_ramp(values: np.ndarray, ramp: tuple[float, float]) -> np.ndarray:
    return np.asarray(((values - ramp[0]) / (ramp[1] - ramp[0])).clip(0, 1))


def _compute_region_means(values: np.ndarray, labels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns (height, width): the mean of `values` over the cells of `mask` with each label."""
    length = labels.max() + 1
    sums, counts = (np.bincount(labels[mask], each, length) for each in (values[mask], None))
    return np.asarray((sums / counts.clip(1))[labels])


def _remove_fading(rgb: np.ndarray, fading: Fading, faded: np.ndarray) -> np.ndarray:
    corrected = rgb.copy()
    corrected[faded] = apply_generators(
        rgb[faded], fading.strengths[faded], fading.generators, fading.labels[faded]
    ).clip(0, 1)
    return corrected


def _weigh_detail_agreement(
    rgb: np.ndarray, target: np.ndarray, labels: np.ndarray, compared: np.ndarray
) -> np.ndarray:
    """Returns (height, width) in [0, 1]: 0 where `target` shows other paint, or is misaligned."""
    lumas = np.dstack([rgb @ LUMA, target @ LUMA])
    detail = _blur(lumas, compared, _BAND_SIGMAS[0]) - _blur(lumas, compared, _BAND_SIGMAS[1])
    # Equal local contrast, so that one strong mark does not decide for a whole region.
    variances = _blur(detail**2, compared, _WINDOW_SIGMA / 2)
    detail /= np.sqrt(variances + _DETAIL_VARIANCE_FLOOR)
    moments = np.dstack([detail.prod(2), detail**2])
    means = [_compute_region_means(each, labels, compared) for each in np.moveaxis(moments, 2, 0)]
    regional = means[0] / np.sqrt(means[1] * means[2] + 1e-6)
    # Flat paint has no correlation of its own, and takes its region's.
    product, first, second = np.moveaxis(_blur(moments, compared, _WINDOW_SIGMA), 2, 0)
    local = (product + 0.1 * regional) / (np.sqrt(first * second) + 0.1)
    return np.asarray(
        _compute_ramp(regional, _REGION_CORRELATION_RAMP)
        * _compute_ramp(local, _LOCAL_CORRELATION_RAMP)
    )


def _weigh_unfaded_reference(
    correction: np.ndarray,
    target: np.ndarray,
    labels: np.ndarray,
    compared: np.ndarray,
    intact: np.ndarray,
) -> np.ndarray:
    """Returns (height, width) in [0, 1]: 0 in a region where `target` needs `correction` too."""
    own = _remove_fading(target, estimate_fading(target, compared, intact), compared) - target
    if not np.ptp(target, axis=2).any():
        correction = (correction @ LUMA)[..., None]
    shared, total = (
        _compute_region_means((each * correction).mean(2), labels, compared)
        for each in (own, correction)
    )
    return _compute_ramp(shared / (total + _FADING_FLOOR**2), _SHARED_FADING_RAMP)


def fit_reference_match(
    source: np.ndarray, fading: Fading, reference: np.ndarray, faded: np.ndarray, intact: np.ndarray
) -> np.ndarray | None:
    """Fits smooth fields of gain and offset, so that none of the reference's drawing is copied.

    Args:
        source: Floats (height, width, 3) in [0, 1].
        fading: Its estimate from the surroundings. The fields apply after that correction.
        reference: (height, width, 4) in [0, 1]: RGB and validity. If gray, only luma is matched.
        faded: bool (height, width).
        intact: bool (height, width). The reference's error there is subtracted from it.

    Returns:
        (height, width, 4) for `apply_reference_match`, or None if that would be all zeros. It is
        zero where the reference is not valid, has other detail, or shows the same fading.
    """
    target, is_valid = reference[..., :3], reference[..., 3] > 0.99
    rgb, compared = _remove_fading(source, fading, faded), faded & is_valid
    labels = ndimage.label(faded, np.ones((3, 3)))[0]
    labels = labels[tuple(ndimage.distance_transform_edt(~faded, None, False, True))]
    trust = _weigh_detail_agreement(rgb, target, labels, compared)
    if trust[compared].any():
        trust *= _weigh_unfaded_reference(rgb - source, target, labels, compared, intact & is_valid)
    if not trust[compared].any():
        return None
    if not np.ptp(target, axis=2).any():
        target = rgb + (target @ LUMA - rgb @ LUMA)[..., None]
    target = target + _blur(rgb - target, intact & is_valid, _OFFSET_SIGMA)
    # A mark that only one image shows must not shift the tone around it.
    difference = target - rgb
    residuals = np.abs(difference - _blur(difference, compared, _WINDOW_SIGMA)).max(2)
    weights = compared / (1 + (residuals / _OUTLIER_DIFFERENCE) ** 4)
    lumas = _blur(np.dstack([rgb @ LUMA, target @ LUMA]), weights, _DETAIL_SIGMA)
    means, squares = np.dsplit(_blur(np.dstack([lumas, lumas**2]), weights, _WINDOW_SIGMA), 2)
    variances = squares - means**2 + _VARIANCE_FLOOR
    slope = np.sqrt(variances[..., 1:] / variances[..., :1]).clip(*_GAIN_RANGE) - 1
    offset = _blur(difference, weights, _WINDOW_SIGMA) - slope * means[..., :1]
    coverage = _blur(is_valid[..., None], faded, _WINDOW_SIGMA / 2)
    strength: np.ndarray = (2 * coverage - 1).clip(0)
    match: np.ndarray = np.dstack([offset, slope])
    match *= strength
    match *= trust[..., None]
    return match


def apply_reference_match(colors: np.ndarray, match: np.ndarray) -> np.ndarray:
    """Applies (pixels, 4) samples of `fit_reference_match` to (pixels, 3) colors."""
    return np.asarray(colors + match[:, :3] + match[:, 3:] * (colors @ LUMA)[:, None])
