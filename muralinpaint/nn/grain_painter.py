"""The grain stage, which adds fine texture to a smooth estimate."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.config import PositiveInt
from muralinpaint.features.filters import grey
from muralinpaint.nn.layers import resample, shuffle_without_grid, zero_module
from muralinpaint.runtime.quantization import QuantizableConv3x3

_GAIN = 8


class GrainPainter(nn.Module):
    """Predicts a per-pixel weight for copied grain, and a luma correction.

    `forward(detail, grain, mask)` takes the estimate's high-pass detail and the copied grain, both
    (batch, 3, height, width). It returns a residual of that shape, to add to the estimate.

    Args:
        width: The number of hidden channels.
    """

    def __init__(self, width: PositiveInt = 32) -> None:
        super().__init__()
        self.stem = QuantizableConv3x3(4 * (3 + 3 + 1), width)
        self.body = nn.Sequential(
            nn.SiLU(),
            QuantizableConv3x3(width, width, dilation=2),
            nn.SiLU(inplace=True),
            QuantizableConv3x3(width, width),
        )
        self.head = zero_module(QuantizableConv3x3(width, 12 + 1))

    def forward(self, detail: Tensor, grain: Tensor, mask: Tensor) -> Tensor:
        inputs = torch.cat([detail, grain, mask / (2 * _GAIN)], 1).mul_(2 * _GAIN)
        inputs = F.pixel_unshuffle(inputs.contiguous(memory_format=torch.channels_last), 2)
        features = self.stem(inputs)
        features = F.silu(features + self.body(features), inplace=True)
        phases, logit = self.head(features).split([12, 1], 1)
        grain_weight = resample(logit.float().contiguous().sigmoid(), mask.shape[-2:])
        # Luma only: a perceptual loss rewards magenta and green detail that no mural has.
        return torch.addcmul(grey(shuffle_without_grid(phases)) / (2 * _GAIN), grain, grain_weight)
