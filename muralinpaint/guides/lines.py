"""The `lines` guide: a line drawing of the missing content."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from muralinpaint.damage.base import sample_log_uniform
from muralinpaint.features.filters import dilate, gaussian_blur, grey
from muralinpaint.features.line_art import (
    LineArt,
    apply_soft_threshold,
    compute_ridge_strength,
    detect_dark_strokes,
    detect_edges,
)
from muralinpaint.guides.base import Example, GuideKind, Target
from muralinpaint.guides.correction import Correction, CorrectionContext
from muralinpaint.guides.degradations import apply_random_warp, keep_random_patches
from muralinpaint.guides.line_rendering import render_lines
from muralinpaint.io.drawings import read_drawing
from muralinpaint.io.rasters import Raster, map_rasters
from muralinpaint.scene import Guide

_VALID_RADIUS = 8


def _trace_edges(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Returns one-pixel-wide edges by hysteresis thresholding, with random parameters."""
    from scipy import ndimage  # slow to import, and only training needs it

    sigma, low_threshold = (
        sample_log_uniform(rng, (0.6, 1.9)),
        sample_log_uniform(rng, (0.008, 0.04)),
    )
    strength = detect_edges(image if rng.random() < 0.25 else grey(image), sigma)[0, 0].numpy()
    strong = strength > low_threshold * rng.uniform(1, 3)
    traced = ndimage.binary_propagation(strong, np.ones((3, 3)), strength > low_threshold)
    return torch.from_numpy(traced)[None, None].float()


def _extract_random_lines(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Returns a line map from a random extractor, so that a model overfits to none of them."""
    selector = rng.random()
    # Edges are the most frequent: they do not show which side is darker, which is slow to learn.
    if selector < 0.45:
        return _trace_edges(image, rng)
    sigma, threshold = sample_log_uniform(rng, (0.7, 2.0)), sample_log_uniform(rng, (0.012, 0.045))
    if selector < 0.7:
        line_map: Tensor = (LineArt() if selector < 0.6 else LineArt(sigma, threshold))(image)
        return line_map
    if selector < 0.78:
        strength = detect_dark_strokes(image, sigma)
    elif selector < 0.94:
        strength = torch.maximum(
            compute_ridge_strength(image, sigma * 0.75), compute_ridge_strength(image, sigma * 1.5)
        )
    else:
        strength = detect_edges(image, sigma, thin=selector < 0.97) * sigma**0.5
    binary = rng.random() < 0.6
    return (strength > threshold).float() if binary else apply_soft_threshold(strength, threshold)


class Lines(GuideKind):
    """A drawing of dark strokes on a light background, read as a line map: 1 on a stroke.

    It is valid only within 8 px of a stroke. Blank areas therefore have no effect, and a drawing
    may cover any part of a hole.
    """

    adds_colors = False
    correction_order = 20

    def read(self, source: Any, target: Target) -> Raster | None:
        line_map = read_drawing(source, target.size)
        return None if line_map is None else map_rasters(np.atleast_3d, line_map)

    def guide(self, values: Tensor) -> Guide:
        valid = dilate((values > 0.25).float(), _VALID_RADIUS)
        return Guide(values * valid, valid)

    def downsample(self, values: Tensor, factor: int) -> Tensor:
        # Averaging divides a thin stroke's value by the factor.
        return (super().downsample(values, factor) * factor).clamp_max(1)

    def correct(self, estimate: Tensor, context: CorrectionContext) -> Correction:
        return render_lines(estimate, context, self.guide(context.values).valid)

    def oracle(self, truth: np.ndarray, mask: np.ndarray) -> np.ndarray:
        image = torch.from_numpy(truth / np.float32(255)).permute(2, 0, 1)[None]
        return 1 - LineArt()(image)[0, 0].numpy()

    def simulate(self, example: Example) -> Tensor:
        rng = example.rng
        if "lines" in example.given:
            return example.given["lines"]
        line_map = _extract_random_lines(example.truth, rng)
        selector = rng.random()
        if selector < 0.15:
            line_map = (gaussian_blur(line_map, rng.uniform(0.6, 1.1)) * rng.uniform(1.5, 3)).clamp(
                0, 1
            )
        elif selector < 0.25:
            line_map = line_map * (gaussian_blur(line_map, 0.8) * 1.5).clamp(0, 1)
        if rng.random() < 0.2:
            line_map = apply_random_warp(line_map, rng, rng.uniform(0.3, 1.5))
        if rng.random() < 0.25:
            line_map = keep_random_patches(line_map, rng)
        if rng.random() < 0.2:
            line_map = line_map * dilate(example.mask, int(rng.integers(0, 4)))
        return line_map
