"""Learns what loss looks like on one wall, from a few examples and many unlabeled pixels.

A ridge regression on DINOv2 features finds regions like the examples, but only to within a
patch. Its confident pixels then train a kernel logistic regression on color and texture, which
resolves single pixels. The final logit is the sum of both.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.detection.pixel_features import WindowFeatures

_KERNEL_SIGMA = 1.4
_KERNEL_SCALE = 0.15
"""The weight of the color and texture kernels beside the unit-length DINOv2 features."""
_CENTER_COUNTS = (24, 8, 48)
_RIDGE_PENALTY, _LOGISTIC_PENALTY = 8e-3, 1e-4
_NEWTON_STEPS = 6
_PAINT_WEIGHT = 0.15
_PAINT_MARGIN = 0.05
"""A pixel counts as paint if its similarity to a paint example exceeds that to loss by this."""
_MAX_NEIGHBORS = 200
_MIN_EXAMPLE_WEIGHT = 0.02
_LOSS_PRIOR = 0.3
# The ridge score is 0 on typical paint and 1 on the examples.
_PAINT_SCORE, _LOSS_SCORE, _NEUTRAL_SCORE = 0.33, 0.6, 0.66
_SCORE_GAIN = 6.0
_CHUNK_PIXELS = 2**13


class Samples(NamedTuple):
    """Pixels of one class."""

    patches: Tensor
    """(count, channels)."""
    cues: Tensor
    """(count, 8)."""


def _evaluate_kernels(cues: Tensor, centers: Tensor) -> Tensor:
    """Returns Gaussian kernels (count, centers), from one matrix product."""
    squared_distance = torch.addmm(centers.square().sum(1), cues, centers.T, alpha=-2)
    squared_distance += cues.square().sum(1, keepdim=True)
    # The clamp avoids denormal results, which are slow.
    return squared_distance.mul_(-0.5 / _KERNEL_SIGMA**2).clamp_(min=-20).exp_()


def _fit_ridge(inputs: Tensor, targets: Tensor, weights: Tensor, penalty: float) -> Tensor:
    """Returns the slopes and then the unpenalized bias of a weighted ridge regression."""
    mean, target_mean = weights @ inputs / weights.sum(), weights @ targets / weights.sum()
    scaled = (inputs - mean) * weights.sqrt()[:, None]
    gram = scaled.T @ scaled
    gram.diagonal().add_(penalty)
    slopes = torch.linalg.solve(gram, scaled.T @ (weights.sqrt() * (targets - target_mean)))
    return torch.cat([slopes, (target_mean - mean @ slopes)[None]])


def _fit_logistic(inputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Like `_fit_ridge`, by iteratively reweighted least squares."""
    logits = torch.zeros_like(targets)
    for _ in range(_NEWTON_STEPS):
        probabilities = logits.sigmoid()
        variance = (probabilities * (1 - probabilities)).clamp_min(1e-4)
        response = logits + (targets - probabilities) / variance
        solution = _fit_ridge(inputs, response, weights * variance, _LOGISTIC_PENALTY)
        logits = inputs @ solution[:-1] + solution[-1]
    return solution


def _balance_weights(targets: Tensor, weights: Tensor, loss_prior: float) -> Tensor:
    """Scales `weights` to sum to `loss_prior` on loss, and to the rest of 1 on paint."""
    loss, paint = weights * targets, weights * (1 - targets)
    return loss_prior * loss / loss.sum() + (1 - loss_prior) * paint / paint.sum().clamp_min(1e-9)


@dataclass(frozen=True)
class LossClassifier:
    """A linear model over DINOv2 features and Gaussian kernels of the cues."""

    centers: Tensor
    patch_weights: Tensor
    kernel_weights: Tensor
    bias: Tensor

    def predict_logits(self, features: WindowFeatures) -> Tensor:
        """Returns (height, width) logits, positive on loss."""
        size = features.window.size
        coarse = torch.einsum("chw,c->hw", features.patches, self.patch_weights)
        fine = [
            _evaluate_kernels(chunk, self.centers) @ self.kernel_weights
            for chunk in features.cues.split(_CHUNK_PIXELS)
        ]
        upscaled = F.interpolate(coarse[None, None], size, mode="bilinear")[0, 0]
        return upscaled + torch.cat(fine).view(size) + self.bias


def fit_classifier(loss: Samples, paint: Samples, unlabeled: Samples) -> LossClassifier:
    """Fits the classifier. Each group is in random order, and only `paint` may be empty."""
    groups = (loss, paint, unlabeled)
    patches, cues = (torch.cat(tensors) for tensors in zip(*groups, strict=True))
    centers = torch.cat([g.cues[:count] for g, count in zip(groups, _CENTER_COUNTS, strict=True)])
    kernels = _evaluate_kernels(cues, centers)
    inputs = torch.cat([patches, _KERNEL_SCALE * kernels], 1)
    loss_count, paint_count, unlabeled_count = (len(group.cues) for group in groups)

    def label_samples(is_loss: Tensor, is_paint: Tensor) -> tuple[Tensor, Tensor]:
        """Returns targets and weights, given pseudo-labels for some of the unlabeled samples."""
        example_weight = is_loss.float().mean().clamp_min(_MIN_EXAMPLE_WEIGHT) / loss_count
        paint_weights = cues.new_full((paint_count,), _PAINT_WEIGHT / max(paint_count, 1))
        targets = [cues.new_ones(loss_count), cues.new_zeros(paint_count), is_loss.float()]
        weights = (is_loss | is_paint).float() / unlabeled_count
        return torch.cat(targets), torch.cat(
            [example_weight.expand(loss_count), paint_weights, weights]
        )

    def fit_scores(is_paint: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the slopes, the bias, and the scores of the unlabeled samples."""
        targets, weights = label_samples(torch.zeros_like(is_paint), is_paint)
        weights = _balance_weights(targets, weights, 0.5)
        slopes = _fit_ridge(inputs, targets, weights, _RIDGE_PENALTY)[:-1]
        scores = inputs @ slopes
        low = scores[-unlabeled_count:].quantile(0.3)
        scale = 1 / (scores[:loss_count].median() - low).clamp_min(0.1)
        return slopes * scale, -low * scale, (scores[-unlabeled_count:] - low) * scale

    resembles_paint = torch.zeros_like(unlabeled.cues[:, 0], dtype=torch.bool)
    if paint_count:
        similarity = [
            (unlabeled.patches @ g.patches[:_MAX_NEIGHBORS].T).amax(1) for g in (paint, loss)
        ]
        resembles_paint = similarity[0] > similarity[1] + _PAINT_MARGIN
    # Unlabeled pixels count as paint at first. Those that score like loss are then left out.
    *_, scores = fit_scores(torch.ones_like(resembles_paint))
    slopes, bias, scores = fit_scores((scores < _PAINT_SCORE) | resembles_paint)
    targets, weights = label_samples(
        (scores > _LOSS_SCORE) & ~resembles_paint, (scores < _PAINT_SCORE) | resembles_paint
    )
    logistic = _fit_logistic(kernels, targets, _balance_weights(targets, weights, _LOSS_PRIOR))
    patch_slopes, kernel_slopes = (_SCORE_GAIN * slopes).split([patches.shape[1], len(centers)])
    return LossClassifier(
        centers,
        patch_slopes,
        _KERNEL_SCALE * kernel_slopes + logistic[:-1],
        _SCORE_GAIN * (bias - _NEUTRAL_SCORE) + logistic[-1],
    )
