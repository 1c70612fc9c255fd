"""Pooling that runs on every device."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F


def adaptive_average_pool(tensor: Tensor, size: Sequence[int]) -> Tensor:
    """`adaptive_avg_pool2d` of (batch, channels, height, width) to `size`, (height, width).

    MPS implements it only for sizes that divide the input's, so other sizes run on the CPU.
    """
    height, width = size
    if tensor.device.type == "mps" and (tensor.shape[-2] % height or tensor.shape[-1] % width):
        return F.adaptive_avg_pool2d(tensor.cpu(), (height, width)).to(tensor.device)
    return F.adaptive_avg_pool2d(tensor, (height, width))
