"""Layers that the networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.config import Configurable


def zero_module[Layer: nn.Module](layer: Layer) -> Layer:
    """Zeroes every parameter of `layer`, so that adding it to a network changes nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def normalize_pixels(features: Tensor) -> Tensor:
    """Normalizes each position over its channels, so the result does not depend on tile size."""
    ones = features.new_ones(features.shape[1])  # the CPU kernel is twice as fast with an affine
    normalized = F.layer_norm(features.permute(0, 2, 3, 1), ones.shape, ones, 0 * ones)
    return normalized.permute(0, 3, 1, 2)


def resample(features: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resizes (batch, channels, rows, columns) bilinearly to `size`. It may return a view."""
    if tuple(features.shape[-2:]) in (tuple(size), (1, 1)):
        return features.expand(-1, -1, *size)
    return F.interpolate(features, size, mode="bilinear")


def shuffle_without_grid(phases: Tensor) -> Tensor:
    """Pixel shuffle by 2, minus the local mean difference between the four phases.

    A perceptual loss rewards such a difference, which shows as a checkerboard artifact.
    """
    phases = phases.float().contiguous()
    grouped = phases.unflatten(1, (-1, 4))
    bias = F.pad((grouped - grouped.mean(2, keepdim=True)).flatten(1, 2), (2,) * 4)
    for axis in (-1, -2):  # a sum over 5 x 5, which slices give five times as fast as pooling does
        first, *others = (bias.narrow(axis, start, phases.shape[axis]) for start in range(5))
        bias = sum(others, first)
    return F.pixel_shuffle(torch.add(phases, bias, alpha=-1 / 25), 2)


class UnshuffleConv(nn.Conv2d):
    """Pixel unshuffle by 2 and a 3x3 convolution, computed as one strided 6x6 convolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(4 * in_channels, out_channels, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        weight = F.pixel_shuffle(self.weight, 2)
        if input.is_cpu and not (torch.is_grad_enabled() or torch.compiler.is_compiling()):
            # The channels of absent guides, and the noise of a one-step model, are zero.
            is_used = (input.amax((0, 2, 3)) != 0) | (input.amin((0, 2, 3)) != 0)
            is_used[0] |= ~is_used.any()
            input, weight = input[:, is_used], weight[:, is_used]
        return F.conv2d(
            input.contiguous(memory_format=torch.channels_last), weight, self.bias, 2, 2
        )


class Encoder(Configurable, nn.Module):
    """RGB (batch, 3, height, width) in [0, 1] to a feature map of `channels` on a coarser grid."""

    channels: int

    def fetch_pretrained(self) -> None:
        """Downloads starting weights, if there are any. Called before a fresh training run."""
