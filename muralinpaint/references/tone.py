"""Matches a reference's tone to the image's intact pixels, with one global mapping."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from muralinpaint.references.image_ops import (
    blur_weighted,
    convert_to_luma,
    downscale_image,
    is_grayscale,
    make_pixel_grid,
    make_scaling,
    transform_points,
    unpack_overview,
)
from muralinpaint.references.warping import TONE_RADIUS, WarpedReference
from muralinpaint.scene import Overview

_MAX_PIXELS = 16_000
_MAX_SAMPLES = 2000
_MIN_SAMPLES = 30
_SMOOTHING_SIGMA = 1.0
_CHROMA_SIGMA = 2.0
_ITERATIONS = 8
# Neighboring samples are correlated, so together they count as this many against the prior.
_EFFECTIVE_SAMPLES = 300
_MATRIX_PRIOR_STD = 0.3
_LOG_GAMMA_PRIOR_STD = 0.4
_MIN_PIXELWISE_CORRELATION = 0.95
_MAX_SIMILAR_FIGURE_GAIN = 1.2
_BLACK_OFFSET = 0.05  # keeps the ratio of two dark values finite
_LOG_RATIO_BANDWIDTH = 0.1
_MIN_CHROMA_CORRELATION = 0.35
_MAX_UNFILTERED_SATURATION_GAIN = 1.5
_MIN_CHROMA = 8 / 255
# An orthonormal basis of the plane perpendicular to gray.
_TO_CHROMA = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])


@dataclass(frozen=True)
class ToneMap:
    """`matrix @ values ** gammas + offsets` on [0, 1], for RGB or for luma alone."""

    gammas: np.ndarray
    matrix: np.ndarray
    offsets: np.ndarray

    @classmethod
    def make_identity(cls, color: bool) -> ToneMap:
        """Returns the map that leaves RGB, or luma, unchanged."""
        channels = 3 if color else 1
        return cls(np.ones(channels), np.eye(channels), np.zeros(channels))

    @property
    def color(self) -> bool:
        """Whether it keeps the reference's color."""
        return len(self.gammas) == 3

    def apply(self, rgb: np.ndarray) -> np.ndarray:
        """Maps uint8 (height, width, 3). Without `color`, the result's channels are equal."""
        curves = (255 * np.linspace(0, 1, 256)[:, None] ** self.gammas).astype(np.float32)
        values = cv2.LUT(rgb if self.color else convert_to_luma(rgb), curves[None])
        mapped = cv2.transform(values, np.column_stack([self.matrix, 255 * self.offsets]))
        if not self.color:
            mapped = cv2.cvtColor(mapped, cv2.COLOR_GRAY2RGB)
        elif self._compute_saturation_gain() > _MAX_UNFILTERED_SATURATION_GAIN:
            # Undoing fading amplifies film grain into colored speckle, so chroma is smoothed.
            blurred = cv2.GaussianBlur(mapped, (2 * TONE_RADIUS + 1,) * 2, 1.0)
            mapped = blurred + convert_to_luma(mapped - blurred)[..., None]
        return cv2.convertScaleAbs(np.maximum(mapped, 0))

    def _compute_saturation_gain(self) -> float:
        """Returns how much more the map amplifies chroma than luma."""
        chroma_gain = np.linalg.norm(_TO_CHROMA @ self.matrix @ _TO_CHROMA.T, 2)
        return float(chroma_gain / max(self.matrix.sum() / 3, 1e-3))


def _sample_pair(warped: WarpedReference, overview: Overview) -> tuple[np.ndarray, ...]:
    """Returns the reference's RGB and validity, and the image's RGB and intact pixels.

    They share a small grid over the warp's region. RGB is float32 in [0, 1].
    """
    image, intact = unpack_overview(overview)
    rows, columns = warped.warp.region.shape
    corners = np.array([[-0.5, -0.5], [columns - 0.5, rows - 0.5]])
    corners = transform_points(overview.from_image @ np.linalg.inv(warped.warp.to_grid), corners)
    left, top = np.clip(corners[0].round(), 0, np.subtract(intact.shape[::-1], 1)).astype(int)
    right, bottom = np.maximum(corners[1].round(), (left, top)).astype(int) + 1
    image, intact = image[top:bottom, left:right], intact[top:bottom, left:right]
    scale = min(1, (_MAX_PIXELS / intact.size) ** 0.5)
    small = downscale_image(image, scale)
    grid = make_pixel_grid(range(small.shape[0]), range(small.shape[1]))
    grid = transform_points(make_scaling(small.shape, image.shape), grid) + np.array([left, top])
    points = transform_points(np.linalg.inv(overview.from_image), grid)
    reduced = warped.downscale(scale * overview.from_image[0, 0])
    reference, valid = reduced.sample_points(points, cv2.INTER_LINEAR)
    intact = downscale_image(intact.astype(np.float32), scale) > 0.6
    return reference / np.float32(255), valid, small / np.float32(255), intact


def _extract_independent_chroma(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Returns the chroma (height, width, 2) that luma does not predict: none in a toned print."""
    chroma = cv2.transform(rgb, _TO_CHROMA)
    luma = convert_to_luma(rgb) - 0.5
    basis = np.stack([np.ones_like(luma), luma, luma * luma, luma * luma * luma], -1)
    samples = basis[valid].astype(float)
    coefficients = np.linalg.lstsq(samples.T @ samples, samples.T @ chroma[valid], rcond=1e-8)[0]
    chroma -= basis @ coefficients.astype(np.float32)
    return blur_weighted(chroma, valid.astype(np.float32), _CHROMA_SIGMA)


def _correlate(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the Pearson correlation of (count, channels) samples; 0 if either is constant."""
    first, second = first - first.mean(0), second - second.mean(0)
    norm = math.sqrt(np.square(first).sum() * np.square(second).sum())
    return float((first * second).sum() / (norm + 1e-9))


def _has_color(chroma: np.ndarray) -> bool:
    """Returns whether (count, 2) independent chroma exceeds noise, even in a small area."""
    return bool(np.quantile(np.hypot(*chroma.T), 0.998) > _MIN_CHROMA)


def _detect_color(
    reference: np.ndarray, valid: np.ndarray, image: np.ndarray, paired: np.ndarray | None
) -> bool:
    """Returns whether the reference records the image's colors, rather than toning and stains."""
    if not valid.any() or is_grayscale(reference):
        return False
    chroma = _extract_independent_chroma(reference, valid)
    if paired is None:
        return _has_color(chroma[valid])
    image_chroma = _extract_independent_chroma(image, paired)
    # Stains vary slowly and can correlate with the image by chance, so only detail is compared.
    both = np.dstack([chroma, image_chroma])
    both -= blur_weighted(both, paired.astype(np.float32), 3 * _CHROMA_SIGMA)
    if _correlate(*np.hsplit(both[paired], 2)) > _MIN_CHROMA_CORRELATION:
        return True
    return _has_color(chroma[valid]) and not _has_color(image_chroma[paired])


def _match_moments(
    source: np.ndarray, target: np.ndarray, anchors: np.ndarray | slice, max_gain: float
) -> ToneMap:
    """Matches the contrast of (count, channels) samples, and the mean color of the `anchors`."""
    source_mean, target_mean = source[anchors].mean(0), target[anchors].mean(0)
    balance = (target_mean + _BLACK_OFFSET) / (source_mean + _BLACK_OFFSET)
    source_range, target_range = (
        np.ptp(np.quantile(each.mean(1), (0.02, 0.98))) + 1e-3 for each in (source, target)
    )
    gains = balance / balance.mean() * np.clip(target_range / source_range, 1 / max_gain, max_gain)
    return ToneMap(np.ones(len(gains)), np.diag(gains), target_mean - gains * source_mean)


def _select_anchors(source: np.ndarray, target: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Returns the indices of the samples near the damage that have the most common color ratio.

    They show the same material in both figures. A robe of another color must not tint the face.
    """
    nearest = distances.argsort(stable=True)[: max(_MIN_SAMPLES, len(distances) // 4)]
    ratios = np.log((target[nearest] + _BLACK_OFFSET) / (source[nearest] + _BLACK_OFFSET))
    neighbors = np.square(ratios[:, None] - ratios).mean(2) < _LOG_RATIO_BANDWIDTH**2
    return nearest[neighbors[neighbors.sum(1).argmax()]]


def _fit_tone_map(source: np.ndarray, target: np.ndarray) -> ToneMap:
    """Fits paired (count, channels) samples by Gauss-Newton with Cauchy weights.

    A prior toward per-channel gains preserves the colors that no sample has, such as red lips in a
    hole surrounded by ochre.
    """
    count, channels = source.shape
    initial = _match_moments(source, target, slice(None), max_gain=10)
    gain = np.trace(initial.matrix) / channels
    prior = np.concatenate([np.zeros(channels), initial.matrix.ravel(), initial.offsets])
    precisions = np.repeat(
        [_LOG_GAMMA_PRIOR_STD**-2, (gain * _MATRIX_PRIOR_STD) ** -2, 1e-3],
        [channels, channels**2, channels],
    )

    def unpack_parameters(parameters: np.ndarray) -> ToneMap:
        log_gammas, matrix, offsets = np.split(parameters, [channels, -channels])
        return ToneMap(np.exp(log_gammas), matrix.reshape(channels, channels), offsets)

    parameters, logarithms, identity = prior.copy(), np.log(source.clip(1e-3)), np.eye(channels)
    jacobian = np.zeros((channels, count, len(prior)))
    jacobian[..., -channels:] = identity[:, None]
    for _ in range(_ITERATIONS):
        tone = unpack_parameters(parameters)
        powers = np.exp(logarithms * tone.gammas)
        residuals = target.T - tone.matrix @ powers.T - tone.offsets[:, None]
        jacobian[..., :channels] = tone.matrix[:, None] * (powers * logarithms * tone.gammas)
        for channel in range(channels):
            jacobian[channel, :, channels * (channel + 1) : channels * (channel + 2)] = powers
        errors = np.square(residuals).mean(0)
        variance = np.median(errors) + (0.5 / 255) ** 2
        weights = _EFFECTIVE_SAMPLES / count / (variance + errors / 4)
        weighted = (jacobian * weights[:, None]).reshape(-1, len(prior)).T
        hessian = weighted @ jacobian.reshape(-1, len(prior)) + np.diag(precisions)
        gradient = weighted @ residuals.ravel() + precisions * (prior - parameters)
        parameters += np.linalg.solve(hessian, gradient)
        parameters[:channels] = parameters[:channels].clip(-1.2, 1.2)
    return unpack_parameters(parameters)


def match_tone(warped: WarpedReference, overview: Overview, verified: bool) -> ToneMap:
    """Estimates the mapping from a reference's values to the image's.

    Args:
        warped: The reference and its warp.
        overview: The damaged image.
        verified: Whether the reference is known to show the same content. If not, and it does not
            correlate with the image, only its white balance, contrast and mean are matched.

    Returns:
        A map of RGB for a color reference, and of luma for a gray or toned one.
    """
    reference, valid, image, intact = _sample_pair(warped, overview)
    paired = valid & intact
    count = np.count_nonzero(paired)
    stride = count // _MAX_SAMPLES + 1

    def sample_smoothed(image: np.ndarray) -> np.ndarray:
        smoothed = blur_weighted(image, paired.astype(np.float32), _SMOOTHING_SIGMA)
        return np.atleast_3d(smoothed)[paired][::stride].astype(float)

    source, target = (sample_smoothed(convert_to_luma(each)) for each in (reference, image))
    pixelwise = count >= _MIN_SAMPLES and (
        verified or _correlate(source, target) > _MIN_PIXELWISE_CORRELATION
    )
    if color := _detect_color(reference, valid, image, paired if pixelwise else None):
        source, target = sample_smoothed(reference), sample_smoothed(image)
    if count < _MIN_SAMPLES:
        return ToneMap.make_identity(color)
    if pixelwise:
        return _fit_tone_map(source, target)
    distances = cv2.distanceTransform(intact.astype(np.uint8), cv2.DIST_L2, 3)[paired][::stride]
    anchors = _select_anchors(source, target, distances)
    return _match_moments(source, target, anchors, _MAX_SIMILAR_FIGURE_GAIN)
