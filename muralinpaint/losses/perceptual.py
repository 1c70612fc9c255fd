"""Losses in the features of VGG-16, over the whole image with its intact pixels pasted back."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from muralinpaint.losses.step import Step
from muralinpaint.nn.vgg import LPIPS, VGG16


class LPIPSLoss(nn.Module):
    """DCADif eq. 17."""

    def __init__(self, weights: str = VGG16) -> None:
        super().__init__()
        self.vgg = LPIPS(weights)

    def _pair_features(self, step: Step) -> Iterator[tuple[Tensor, Tensor]]:
        extract = self.vgg.extract_features
        return zip(extract(step.picture), extract(step.truth), strict=True)

    def forward(self, step: Step) -> Tensor:
        distance: Tensor = self.vgg(step.picture, step.truth)
        return distance


class PerceptualLoss(LPIPSLoss):
    """DCADif eq. 16: the mean over five layers of the features' mean squared difference."""

    def forward(self, step: Step) -> Tensor:
        pairs = self._pair_features(step)
        return torch.stack([(a - b).float().square().mean((1, 2, 3)) for a, b in pairs]).mean(0)


def compute_gram_matrix(features: Tensor) -> Tensor:
    """Returns (batch, channels, channels) inner products, divided by channels * height * width."""
    flat = features.flatten(2)
    return (flat @ flat.mT).float() / flat[0].numel()


class GramLoss(LPIPSLoss):
    """FEDR eq. 7: the mean over five layers of the squared distance between Gram matrices."""

    def forward(self, step: Step) -> Tensor:
        pairs = self._pair_features(step)
        differences = [compute_gram_matrix(a) - compute_gram_matrix(b) for a, b in pairs]
        return torch.stack([each.square().sum((1, 2)) for each in differences]).mean(0)
