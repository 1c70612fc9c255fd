"""The compact model's sketch encoder, in place of CLIP."""

from itertools import pairwise
from typing import Annotated

from annotated_types import MinLen
from torch import Tensor, nn

from muralinpaint.config import PositiveInt
from muralinpaint.nn.layers import Encoder, normalize_pixels


class ConvSketchEncoder(Encoder):
    """Strided convolutions over a line drawing.

    Args:
        widths: The channels of each stage. The first downsamples by 4, and each other by 2.
    """

    def __init__(
        self, widths: Annotated[tuple[PositiveInt, ...], MinLen(1)] = (16, 32, 64)
    ) -> None:
        super().__init__()
        self.channels = widths[-1]
        self.layers = nn.Sequential(nn.Conv2d(3, widths[0], 4, 4))
        for in_channels, out_channels in pairwise(widths):
            self.layers.extend([nn.SiLU(), nn.Conv2d(in_channels, out_channels, 4, 2, 1)])

    def forward(self, drawing: Tensor) -> Tensor:
        return normalize_pixels(self.layers(1 - drawing))
