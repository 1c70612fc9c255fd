"""Continues contours and bands across a hole, where both of their ends survive.

A network that minimizes its error fades a line out after some 10 px. Here a line is carried over
any distance if one arc explains the known pixels on both sides of the hole.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.features.filters import (
    compute_gradients,
    dilate,
    downsample_2x_even,
    gaussian_blur,
)
from muralinpaint.scene import Guide

_MAX_ENDPOINTS = 96
_MAX_PAIRS = 256
_MIN_GRADIENT = 0.015
_MIN_COHERENCE = 0.6
_MIN_GAP = 30
_MAX_BEND, _MAX_ASYMMETRY = math.radians(35), math.radians(20)
"""Limits on the mean, and on the difference, of the angles between the chord and the tangents."""
_HALF_WIDTH = 5
_EVIDENCE_FRACTION, _EVIDENCE_LENGTHS = 0.4, (18, 36)
"""The intact contour that is checked beyond each end: a fraction of the gap, within these px."""
_EVIDENCE_SAMPLES = 8
_MIN_EXPLAINED_VARIANCE = 0.6
_FLANK_WEIGHT = 0.02


@dataclass(frozen=True)
class _Arcs:
    """Parabolic arcs. Points are complex numbers, x + iy."""

    start: Tensor
    chord: Tensor
    bend: Tensor
    """The tangent of the angle between the arc and its chord at the start."""

    def select(self, indices: Tensor) -> _Arcs:
        return _Arcs(self.start[indices], self.chord[indices], self.bend[indices])

    def get_points(self, parameters: Tensor, offsets: Tensor) -> Tensor:
        """Returns (arcs, parameters, offsets) points. The parameter is 0 and 1 at the ends."""
        start, chord, bend = self.start[:, None], self.chord[:, None], self.bend[:, None]
        centers = start + chord * (parameters + 1j * bend * parameters * (1 - parameters))
        normals = (1j * chord * (1 + 1j * bend * (1 - 2 * parameters))).sgn()
        return centers[..., None] + normals[..., None] * offsets


def _sample(image: Tensor, points: Tensor) -> Tensor:
    """Returns (channels, *points.shape), interpolated; zero outside the image."""
    scale = image.new_tensor([image.shape[3], image.shape[2]])
    grid = (2 * torch.view_as_real(points.flatten()) + 1) / scale - 1
    samples = F.grid_sample(image, grid[None, None], align_corners=False)
    return samples.view(image.shape[1], *points.shape)


def _find_endpoints(image: Tensor, mask: Tensor, interior: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the positions and unit tangents of straight edges that reach a large hole."""
    dy, dx = (gradient * (1 - dilate(mask, 1)) for gradient in compute_gradients(image))
    products = [(dx * dx).mean(1), (dy * dy).mean(1), (dx * dy).mean(1)]
    xx, yy, xy = gaussian_blur(downsample_2x_even(torch.stack(products, 1)), 1.2)[0]
    anisotropy = torch.hypot(xx - yy, 2 * xy)
    hole = downsample_2x_even(mask).ceil()
    is_ring = (dilate(hole, 2) - dilate(hole, 1)) * dilate(downsample_2x_even(interior).ceil(), 7)
    strength = anisotropy * is_ring * (anisotropy > _MIN_COHERENCE * (xx + yy))
    is_peak = (strength >= dilate(strength, 1)) & (strength > _MIN_GRADIENT**2)
    rows, columns = is_peak[0, 0].nonzero().T
    strongest = anisotropy[rows, columns].argsort(descending=True, stable=True)[:_MAX_ENDPOINTS]
    rows, columns = rows[strongest], columns[strongest]
    angles = torch.atan2(2 * xy, xx - yy)[rows, columns] / 2 + math.pi / 2
    positions = torch.complex(2 * columns + 0.5, 2 * rows + 0.5)
    return positions, torch.polar(torch.ones_like(angles), angles)


def _propose_arcs(positions: Tensor, tangents: Tensor, mask: Tensor) -> _Arcs:
    """Joins the pairs of endpoints that face each other across the hole."""
    first, second = torch.triu_indices(len(positions), len(positions), 1, device=mask.device)
    chord = positions[second] - positions[first]
    # Squaring removes the sign of a tangent.
    start_angle, end_angle = ((tangents[i] / chord).square().angle() / 2 for i in (first, second))
    bend, asymmetry = (start_angle - end_angle) / 2, (start_angle + end_angle).abs()
    is_smooth = (chord.abs() > _MIN_GAP) & (bend.abs() < _MAX_BEND) & (asymmetry < _MAX_ASYMMETRY)
    arcs = _Arcs(positions[first], chord, bend.tan()).select(is_smooth)
    path = arcs.get_points(torch.linspace(0.2, 0.8, 7, device=mask.device), mask.new_zeros(1))
    crosses_hole = _sample(mask, path)[0].mean((1, 2)) > 0.8
    order = asymmetry[is_smooth][crosses_hole].argsort(stable=True)[:_MAX_PAIRS]
    return arcs.select(crosses_hole).select(order)


def _perturb_arcs(arcs: _Arcs) -> _Arcs:
    """Returns 15 variants of each arc, since endpoints and tangents are imprecise."""
    shifts = 1j * arcs.chord.sgn()[:, None, None] * arcs.bend.new_tensor([0, -1.2, 1.2])[:, None]
    bends = arcs.bend[:, None, None] + arcs.bend.new_tensor([0, 0, -0.06, 0.06, 0])
    bends = bends * arcs.bend.new_tensor([1, 0, 1, 1, 0.5])
    parts = arcs.start[:, None, None], arcs.chord[:, None, None] + shifts, bends
    return _Arcs(*(part.flatten() for part in torch.broadcast_tensors(*parts)))


def _score_arcs(arcs: _Arcs, image: Tensor, mask: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the variance that each arc's cross-section explains, and those at its two ends."""
    gaps = arcs.chord.abs()[:, None]
    lengths = (_EVIDENCE_FRACTION * gaps).clamp(*_EVIDENCE_LENGTHS) / gaps
    steps = lengths * torch.linspace(0, 1, _EVIDENCE_SAMPLES, device=image.device)
    points = arcs.get_points(torch.cat([-steps, 1 + steps], 1), offsets)
    samples = _sample(torch.cat([image, 1 - mask], 1), points).unflatten(2, (2, -1))
    colors, weight = samples[:3], (samples[3:] > 0.99).float()

    def average(axes: tuple[int, ...]) -> Tensor:
        total = (colors * weight).sum(axes, keepdim=True)
        return total / weight.sum(axes, keepdim=True).clamp_min(1)

    residual, total = (
        ((colors - average(axes)).square() * weight).sum((0, 2, 3, 4))
        for axes in ((2, 3), (2, 3, 4))
    )
    has_evidence = (weight[0].mean((2, 3)).amin(1) > 0.5) & (weight[0].sum(2).amin((1, 2)) > 0)
    return (1 - residual / total.clamp_min(1e-6)) * has_evidence, average((3,))[:, :, :, 0]


def _draw_arc(canvas: Tensor, arc: _Arcs, profiles: Tensor, offsets: Tensor) -> None:
    """Splats one arc into (4, height, width) sums of weighted RGB and of weights."""
    parameters = torch.linspace(0, 1, 2 * int(arc.chord.abs()), device=canvas.device)
    points = arc.get_points(parameters, offsets)[0]
    colors = torch.lerp(profiles[:, :1], profiles[:, 1:], parameters[:, None])
    # The background on both sides of a line yields to whatever that line crosses.
    profile = profiles.mean(1)
    contrast = (profile - (profile[:, :1] + profile[:, -1:]) / 2).norm(dim=0)
    priority = (2 * contrast / contrast.max()).clamp_max(1) ** 3
    priority = (priority + 8 * contrast[0] / contrast.max() - 2).clamp(0, 1).maximum(priority)
    values = torch.cat([colors, torch.ones_like(colors[:1])]) * priority.clamp_min(_FLANK_WEIGHT)
    values = values.flatten(1)
    x, y = points.real.flatten(), points.imag.flatten()
    for rows, columns in ((y.floor() + dy, x.floor() + dx) for dy in (0, 1) for dx in (0, 1)):
        weight = ((1 - (y - rows).abs()) * (1 - (x - columns).abs())) ** 2
        indices = rows.clamp(0, canvas.shape[1] - 1), columns.clamp(0, canvas.shape[2] - 1)
        canvas.permute(1, 2, 0).index_put_(
            (indices[0].long(), indices[1].long()), (values * weight).T, accumulate=True
        )


def continue_contours(image: Tensor, mask: Tensor, interior: Tensor) -> Guide | None:
    """Returns strips of color along the contours that cross the hole, or None if there are none.

    Args:
        image: RGB (1, 3, height, width) of even height and width. Values in the hole are ignored.
        mask: (1, 1, height, width), 1 in the hole.
        interior: Like `mask`: nonzero in the parts of the hole that are far from known pixels.

    Returns:
        RGB values, whose validity is 1 on a contour and small but nonzero on its background.
    """
    arcs = _propose_arcs(*_find_endpoints(image, mask, interior), mask)
    if not (count := len(arcs.start)):
        return None
    offsets = torch.arange(-_HALF_WIDTH, _HALF_WIDTH + 1.0, device=image.device)
    variants = _perturb_arcs(arcs)
    scores, profiles = _score_arcs(variants, image, mask, offsets)
    best_scores, best = scores.view(count, -1).max(1)
    best += torch.arange(count, device=image.device) * (len(scores) // count)

    canvas, used_ends = image.new_zeros(4, *image.shape[2:]), set[complex]()
    ends = torch.stack([arcs.start, arcs.start + arcs.chord], 1).tolist()
    ranked = best_scores.argsort(descending=True, stable=True)
    for index in ranked[best_scores[ranked] > _MIN_EXPLAINED_VARIANCE].tolist():
        if used_ends.isdisjoint(ends[index]):
            used_ends.update(ends[index])
            _draw_arc(canvas, variants.select(best[index, None]), profiles[:, best[index]], offsets)
    if not used_ends:
        return None
    colors, weight = canvas[None].split([3, 1], 1)
    priority = weight.clamp_max(1) * (weight > 0.2 * _FLANK_WEIGHT) * mask
    return Guide(colors / weight.clamp_min(1e-6), priority)
