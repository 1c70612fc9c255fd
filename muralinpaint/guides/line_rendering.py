"""Renders a drawing's strokes with the color and contrast of the image's nearby lines."""

from dataclasses import dataclass

import torch
from torch import Tensor

from muralinpaint.features.filters import (
    apply_linear_ramp,
    compute_gradients,
    compute_weighted_mean,
    dilate,
    gaussian_blur,
    grey,
    pyramid_blur,
)
from muralinpaint.features.membrane import FIXED_WEIGHT, solve_membrane
from muralinpaint.guides.correction import CalibrationSample, Correction, CorrectionContext

_MAX_LINE_RADIUS = 4
_MAX_STROKE_DENSITY = (0.13, 0.19)
"""The range of the line map's mean gradient over which it is classified as an edge map."""
_GRAIN_REDUCTION = 0.2
"""Near drawn lines a model's estimate is already sharp, and needs less grain."""
_MAX_STROKE_LUMA = 0.7
"""Relative to the background, so that a stroke is visible even in an image without lines."""


def _compute_line_contrast(image: Tensor) -> Tensor:
    """Returns the black top-hat of the luma: the depth of thin dark features."""
    luma = grey(image)
    return -dilate(-dilate(luma, _MAX_LINE_RADIUS), _MAX_LINE_RADIUS) - luma


@dataclass(frozen=True)
class _LineStatistics:
    """The dark lines in a sample of known pixels."""

    intact: Tensor
    contrast_map: Tensor
    color: Tensor
    contrast: Tensor
    """This and `color` are those of the strongest lines, one for each sample."""


def _measure_line_statistics(sample: CalibrationSample) -> _LineStatistics:
    intact, contrast_map = 1 - dilate(sample.mask, 1), _compute_line_contrast(sample.image)
    contrast = compute_weighted_mean(contrast_map, intact * contrast_map**4).clamp_min(0.05)
    color = compute_weighted_mean(sample.image, intact * (contrast_map / contrast) ** 8)
    return _LineStatistics(intact, contrast_map, color, contrast)


def _estimate_opacity(
    estimate: Tensor, context: CorrectionContext, statistics: _LineStatistics
) -> Tensor:
    """Returns how much each sample's strokes represent dark lines (1), not color edges (0)."""
    line_map, hole = context.values, context.scene.mask
    traced, drawn = context.surroundings.guide_values * statistics.intact, line_map * hole

    # Strokes over known pixels calibrate the contrast that a stroke represents. The estimate needs
    # strokes only if it lacks that contrast. Dilation tolerates an offset of one pixel.
    traced_contrast = compute_weighted_mean(dilate(statistics.contrast_map, 1), traced)
    drawn_contrast = compute_weighted_mean(dilate(_compute_line_contrast(estimate), 1), drawn)
    lacks_contrast = apply_linear_ramp(
        1 - drawn_contrast / traced_contrast.clamp_min(0.02), 0.45, 0.7
    )
    is_dark_line = apply_linear_ramp(traced_contrast / statistics.contrast, 0.55, 0.75)
    density_ratio = compute_weighted_mean(traced, statistics.intact) / compute_weighted_mean(
        drawn, hole
    ).clamp_min(1e-6)
    length_ratio = traced.sum((2, 3), True) / drawn.sum((2, 3), True).clamp_min(1)
    is_traced = apply_linear_ramp(density_ratio, 0.1, 0.3).maximum(
        apply_linear_ramp(length_ratio, 0.25, 0.4)
    )
    opacity = torch.lerp(torch.ones_like(is_dark_line), lacks_contrast * is_dark_line, is_traced)

    # The dense output of an edge detector consists mostly of color edges.
    density = compute_weighted_mean(torch.hypot(*compute_gradients(line_map)), hole)
    return opacity * (1 - apply_linear_ramp(density, *_MAX_STROKE_DENSITY))


def render_lines(estimate: Tensor, context: CorrectionContext, valid: Tensor) -> Correction:
    """Draws strokes in the color of the strongest known lines, with flat color between them.

    Args:
        estimate: RGB (batch, 3, height, width) in [0, 1], from a model that received the drawing.
        context: The tile.
        valid: (batch, 1, height, width), 1 near the strokes.

    Returns:
        The corrected estimate, with weights that keep synthesis off the strokes.
    """
    near_strokes, (erased, hole) = gaussian_blur(valid, 1.5), context.scene.tensors()[:2]
    statistics = _measure_line_statistics(context.surroundings)
    opacity = _estimate_opacity(estimate, context, statistics)
    if not opacity.any():
        return Correction(estimate, near_strokes, _GRAIN_REDUCTION * near_strokes)

    # A model interprets a stroke as an edge, and adds a spurious tint on one side. In the interior,
    # colors are instead diffused from the known pixels up to the strokes.
    line_map, known = context.values, torch.maximum(1 - hole, context.inherited * (1 - valid))
    colors = solve_membrane(
        erased, FIXED_WEIGHT * known, 1 - apply_linear_ramp(line_map, 0.1, 0.5), erased
    )
    depth = pyramid_blur(hole, 4)
    is_drawn = opacity * (3 * pyramid_blur(valid, 8)).clamp_max(1)
    image = estimate.lerp(
        colors, is_drawn * apply_linear_ramp(depth, 0.6, 0.95) * (1 - context.structure_weight)
    )
    if context.scale == 1:  # upsampling would blur strokes from a coarser level
        scale = _MAX_STROKE_LUMA * grey(colors) / grey(statistics.color).clamp_min(1e-3)
        stroke_color = statistics.color * scale.clamp_max(1)
        coverage = opacity * (1.25 * gaussian_blur(line_map, 0.45)).clamp_max(1)
        image = image.lerp(stroke_color, coverage * (grey(image) > grey(stroke_color)))
    on_strokes = gaussian_blur(dilate(apply_linear_ramp(line_map, 0.1, 0.4), 2), 1.0)
    return Correction(image, near_strokes.lerp(on_strokes, opacity), flatness_weight=is_drawn)
