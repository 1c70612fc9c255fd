"""Refines a homography to subpixel accuracy by matching two images' band-passed luma."""

from dataclasses import dataclass

import cv2
import numpy as np

from muralinpaint.references.image_ops import (
    blur_weighted,
    convert_to_luma,
    downscale_image,
    make_scaling,
    transform_points,
)

_DETAIL_SIGMA = 1.2
_MAX_SAMPLES = 12_000
_MIN_SAMPLES = 64
_THREE_LEVEL_PIXELS = 400**2
_MAX_ITERATIONS = 8
_CONVERGED_STEP = 0.02  # pixels


@dataclass(frozen=True)
class LumaImage:
    """float32 (height, width) luma in [0, 1], and float32 weights: 1 where it is usable, or 0."""

    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_rgb(cls, rgb: np.ndarray, valid: np.ndarray | None) -> LumaImage:
        """Converts uint8 (height, width, 3), usable where bool `valid` is True, or everywhere."""
        values = convert_to_luma(rgb) / np.float32(255)
        return cls(values, np.ones_like(values) if valid is None else valid.astype(np.float32))

    def downscale(self, scale: float) -> LumaImage:
        """Resizes by a `scale` of at most 1."""
        weights = downscale_image(self.weights, scale) > 0.5
        return LumaImage(downscale_image(self.values, scale), weights.astype(np.float32))

    def warp(self, homography: np.ndarray, shape: tuple[int, ...]) -> LumaImage:
        """Resamples on a grid of `shape`, whose (x, y) `homography` maps to this image's."""
        size, flags = shape[::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        values = cv2.warpPerspective(
            self.values, homography, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        weights = cv2.warpPerspective(self.weights, homography, size, flags=flags)
        return LumaImage(values, (weights > 0.99).astype(np.float32))


def extract_details(first: LumaImage, second: LumaImage) -> tuple[np.ndarray, np.ndarray]:
    """Band-passes two images over the pixels that both can use.

    Returns:
        float32 (height, width, 2) with unit variance over those pixels, and their weights.
    """
    weights = first.weights * second.weights
    values = cv2.merge([first.values, second.values])
    details = blur_weighted(values, weights, _DETAIL_SIGMA)
    details -= blur_weighted(values, weights, 3 * _DETAIL_SIGMA)
    variances = weights.ravel() @ np.square(details).reshape(-1, 2) / max(weights.sum(), 1)
    return details / np.sqrt(variances + 1e-10), weights


def correlate_details(details: np.ndarray, weights: np.ndarray) -> float:
    """Returns the correlation of the two images that `extract_details` band-passed."""
    return float((details[..., 0] * details[..., 1] * weights).sum() / max(weights.sum(), 1))


def _stack_gradients(image: np.ndarray) -> np.ndarray:
    """Returns (height, width, 3): the values, and their derivatives by x and by y."""
    derivatives = (cv2.Sobel(image, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    return cv2.merge([image, *derivatives])


def _estimate_correction(image: LumaImage, warped: LumaImage) -> np.ndarray:
    """Gauss-Newton (ESM) for the small homography from `image`'s (x, y) to `warped`'s."""
    details, weights = extract_details(image, warped)
    fixed, moving = (_stack_gradients(plane) for plane in cv2.split(details))
    indices = np.flatnonzero(weights)
    if len(indices) < _MIN_SAMPLES:
        return np.eye(3)
    # The pixels with the strongest gradients constrain the transform; the others add little.
    indices = indices[:: len(indices) // (8 * _MAX_SAMPLES) + 1]
    samples = fixed.reshape(-1, 3)[indices]
    strongest = np.argsort(np.square(samples[:, 1]) + np.square(samples[:, 2]))[-_MAX_SAMPLES:]
    strongest.sort()
    samples = samples[strongest]
    points = np.column_stack(np.divmod(indices[strongest], weights.shape[1])[::-1]).astype(float)
    center, radius = points.mean(0), np.ptp(points, axis=0).max() / 2
    normalize = np.array([[1, 0, -center[0]], [0, 1, -center[1]], [0, 0, radius]]) / radius
    x, y = transform_points(normalize, points).T.astype(np.float32, order="C")
    correction = np.eye(3)
    for _ in range(_MAX_ITERATIONS):
        moved = transform_points(correction, points[None]).astype(np.float32)
        values = cv2.remap(moving, moved, None, cv2.INTER_LINEAR)[0]
        residuals = samples[:, 0] - values[:, 0]
        dx, dy = ((samples[:, axis] + values[:, axis]) * float(radius / 2) for axis in (1, 2))
        radial = -(dx * x + dy * y)
        jacobian = np.stack([dx * x, dx * y, dx, dy * x, dy * y, dy, radial * x, radial * y])
        # Cauchy weights discount what only one image shows, such as later damage.
        weighted = jacobian / (1 + residuals * residuals)
        hessian = (weighted @ jacobian.T).astype(float)
        step = np.linalg.lstsq(hessian, weighted @ residuals, rcond=1e-6)[0]
        update = np.eye(3) + np.append(step, 0).reshape(3, 3)
        correction = correction @ np.linalg.inv(normalize) @ update @ normalize
        if radius * np.abs(step).max() < _CONVERGED_STEP:
            break
    return correction


def refine_homography(image: LumaImage, reference: LumaImage, homography: np.ndarray) -> np.ndarray:
    """Refines the homography from `image`'s (x, y) to `reference`'s, coarse to fine.

    Both images must have about the same scale, and `homography` an error of about 2% of their size
    at most.
    """
    for scale in (0.25, 0.5, 1) if image.values.size > _THREE_LEVEL_PIXELS else (0.5, 1):
        fixed = image.downscale(scale)
        warped = reference.warp(homography, image.values.shape).downscale(scale)
        scaling = make_scaling(image.values.shape, fixed.values.shape)
        homography = homography @ np.linalg.inv(scaling) @ _estimate_correction(fixed, warped)
        homography = homography @ scaling
    return homography
