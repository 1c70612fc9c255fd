"""A penalty on the grid artifact that a perceptual loss causes in a wide hole."""

from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.config import PositiveInt
from muralinpaint.features.filters import grey
from muralinpaint.losses.step import Step


class PeriodicLoss(nn.Module):
    """RMS of the component of a hole's luma error that repeats every `period` pixels.

    Random error contributes less as the hole grows, whereas a grid does not average out.
    """

    def __init__(self, period: PositiveInt = 8) -> None:
        super().__init__()
        self.period = period

    def _sum_by_phase(self, values: Tensor) -> Tensor:
        height, width = values.shape[-2:]
        padded = F.pad(values, (0, -width % self.period, 0, -height % self.period))
        return F.pixel_unshuffle(padded, self.period).sum((2, 3))

    def forward(self, step: Step) -> Tensor:
        mask = step.scene.mask
        maps = (grey(step.picture - step.truth) * mask, mask)
        total, count = (self._sum_by_phase(values) for values in maps)
        pixel_count = count.sum(1, keepdim=True).clamp_min(1)
        periodic = total / count.clamp_min(1) - total.sum(1, keepdim=True) / pixel_count
        return ((periodic.square() * count / pixel_count).sum(1) + 1e-8).sqrt()
