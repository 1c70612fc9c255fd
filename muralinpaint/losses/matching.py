"""FEDR's condition-matching loss."""

import torch
from torch import Tensor, nn

from muralinpaint.losses.step import Step, compute_masked_mean
from muralinpaint.registry import Spec, build


class MatchingLoss(nn.Module):
    """Eq. 5: the squared distance from the estimate's fused features to the control's.

    It applies in the hole, where the reference is valid. References are simulated from the ground
    truth, so the target is the ground truth's features: the control without noise or displacement.
    `by_signal` weights it by alpha-bar, which is 0 at pure noise: turn it off for a one-step model.
    """

    def __init__(self, extractor: Spec = "feature-fusion", by_signal: bool = True) -> None:
        super().__init__()
        self.extractor, self.by_signal = build("extractors", extractor), by_signal

    def forward(self, step: Step) -> Tensor:
        sample_mask = step.scene.rows_with("reference")
        values = torch.zeros_like(step.level)
        if not sample_mask.any():
            return values
        step = step.select(sample_mask)
        error = (self.extractor(step.picture) - self.extractor(step.truth)).square()
        loss = compute_masked_mean(error, step.scene.mask * step.scene.guides["reference"].valid)
        return values.index_put((sample_mask,), loss * step.alpha_bar if self.by_signal else loss)
