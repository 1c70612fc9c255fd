"""Blends an aligned reference into a fill, matched to the image along the hole's boundary."""

import torch
from torch import Tensor

from muralinpaint.features.filters import (
    apply_linear_ramp,
    gaussian_blur,
    grey,
    masked_blur,
    pyramid_blur,
)
from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.guides.correction import CalibrationSample, Correction, CorrectionContext

_GRAIN_SIGMA = 1.0
_OUTLIER_DIFFERENCE = 0.1


def get_validity(values: Tensor) -> Tensor:
    """Returns the binary validity of a reference's (batch, 4, height, width) values."""
    return (values[:, 3:] > 0.75).float()


def _estimate_grain_ratio(sample: CalibrationSample) -> Tensor:
    """Returns the reference's high-pass variance divided by the image's; 1 if unknown."""
    lumas = torch.cat([grey(sample.guide_values[:, :3]), grey(sample.image)], 1)
    weight = apply_linear_ramp(
        gaussian_blur((1 - sample.mask) * get_validity(sample.guide_values), _GRAIN_SIGMA), 0.95, 1
    )
    grain = lumas - gaussian_blur(lumas, _GRAIN_SIGMA)
    reference_variance, image_variance = (
        (grain.square() * weight).sum((2, 3), keepdim=True) + 1e-3
    ).chunk(2, 1)
    return reference_variance / image_variance


def _interpolate_offset(difference: Tensor, known: Tensor) -> Tensor:
    """Interpolates the tone difference into the hole, ignoring what only one image shows."""
    residual = (difference - masked_blur(difference, known, 8)).abs().amax(1, keepdim=True)
    weight = known / (1 + (residual / _OUTLIER_DIFFERENCE) ** 4)
    return fill_smoothly(masked_blur(difference, weight, 2.5), 1 - known)


def _transfer_luma(estimate: Tensor, luma: Tensor, image: Tensor, known: Tensor) -> Tensor:
    """Sets the luma of `estimate`, shifting its color by the local regression of RGB on luma."""
    image_luma = grey(image)
    moments = masked_blur(torch.cat([image, image * image_luma], 1), known, 16)
    mean, product = moments.chunk(2, 1)
    covariance = product - mean * grey(mean)
    prior = 0.03**2
    slope = (covariance + prior) / (grey(covariance).clamp_min(0) + prior)
    return estimate + slope * (luma - grey(estimate))


def blend_reference(estimate: Tensor, context: CorrectionContext) -> Correction:
    """Blends the reference into the estimate, weighting each by its estimated error.

    A monochrome reference changes luma only, and not at all if the model has already used it.
    """
    image, hole = context.scene.picture, context.scene.mask
    reference, valid = context.values[:, :3], get_validity(context.values)
    is_color = (reference.amax(1) - reference.amin(1)).flatten(1).amax(1)[:, None, None, None] > 0
    if context.is_model_input and not is_color.any():
        return Correction(estimate, valid)

    # A Wiener filter: variance in excess of the image's is the reference's noise.
    grain_ratio = _estimate_grain_ratio(context.surroundings)
    reference = torch.lerp(
        gaussian_blur(reference, _GRAIN_SIGMA), reference, (1 / grain_ratio).clamp_max(1)
    )
    known = valid * torch.maximum(1 - hole, context.inherited.round())
    difference = torch.where(is_color, image, grey(image)) - reference
    offset = _interpolate_offset(difference, known)
    matched = reference + offset
    if not is_color.all():
        matched = torch.where(
            is_color, matched, _transfer_luma(estimate, grey(matched), image, known)
        )

    # Near known pixels the model may be more accurate. In the interior the reference has weight 1.
    reference_error = masked_blur((difference - offset).square().mean(1, True), known, 6)
    total_error = masked_blur((matched - estimate).square().mean(1, True), hole, 2)
    weight = total_error / (total_error + reference_error).clamp_min(1e-9)
    weight = torch.maximum(weight**2, apply_linear_ramp(pyramid_blur(hole, 4), 0.7, 0.97))
    weight = weight * apply_linear_ramp(pyramid_blur(valid, 4), 0.5, 0.98)
    if context.is_model_input:
        weight = weight * is_color
    return Correction(
        torch.lerp(estimate, matched, weight),
        torch.maximum(weight, valid * context.is_model_input),
        weight * torch.minimum(grain_ratio, 1 / grain_ratio).sqrt(),
    )
