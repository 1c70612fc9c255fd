"""Small image filters on (batch, channels, height, width) tensors.

They are sums of shifted slices, which are faster on a CPU than a three-channel convolution and
are unaffected by autocast.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

LUMA = (0.299, 0.587, 0.114)


def grey(picture: Tensor) -> Tensor:
    """Converts RGB to Rec. 601 luma.

    Args:
        picture: (batch, 3, height, width), in any value range.

    Returns:
        (batch, 1, height, width), in the same range.
    """
    red, green, blue = picture.split(1, 1)
    return (LUMA[0] * red).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def downsample_2x_even(image: Tensor) -> Tensor:
    """Averages each 2 x 2 block of an image whose height and width are even."""
    rows = image[..., ::2, :] + image[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def _iter_shifted(image: Tensor, radius: int, axis: int) -> Iterator[Tensor]:
    padding = (radius, radius, 0, 0) if axis == -1 else (0, 0, radius, radius)
    padded = F.pad(image, padding, mode="replicate")
    return (padded.narrow(axis, start, image.shape[axis]) for start in range(2 * radius + 1))


def gaussian_blur(picture: Tensor, sigma: float) -> Tensor:
    """Applies a Gaussian blur, truncated at 2.5 sigma, with replicate padding.

    Args:
        picture: (batch, channels, height, width), floating point.
        sigma: The standard deviation in pixels, greater than 0.

    Returns:
        A new tensor of the same shape and range.
    """
    radius = math.ceil(2.5 * sigma)
    taps = [math.exp(-0.5 * (offset / sigma) ** 2) for offset in range(-radius, radius + 1)]
    for axis in (-1, -2):
        first, *others = _iter_shifted(picture, radius, axis)
        picture = first * (taps[0] / sum(taps))
        for tap, shifted in zip(taps[1:], others, strict=True):
            picture.add_(shifted, alpha=tap / sum(taps))
    return picture


def compute_weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    """Returns the spatial mean by nonnegative `weight` as (..., 1, 1); 0 if all weights are 0."""
    total_weight = weight.sum((-2, -1), keepdim=True)
    return (values * weight).sum((-2, -1), keepdim=True) / total_weight.clamp_min(1e-20)


def dilate(image: Tensor, radius: int) -> Tensor:
    """Returns the local maximum over a square of 2 * `radius` + 1 pixels."""
    for axis in (-1, -2):
        for shifted in _iter_shifted(image, radius, axis):
            image = torch.maximum(image, shifted)
    return image


def get_neighbors(image: Tensor) -> dict[tuple[int, int], Tensor]:
    """Returns `image` shifted by each (dy, dx) in {-1, 0, 1}, with replicate padding."""
    padded, (height, width) = F.pad(image, (1,) * 4, mode="replicate"), image.shape[-2:]
    offsets = product(range(3), repeat=2)
    return {(y - 1, x - 1): padded[..., y : y + height, x : x + width] for y, x in offsets}


def compute_gradients(image: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the central differences along y and along x, each with the shape of `image`."""
    above, _, below = _iter_shifted(image, 1, -2)
    left, _, right = _iter_shifted(image, 1, -1)
    return (below - above) / 2, (right - left) / 2


def upsample(image: Tensor, factor: int, size: Sequence[int]) -> Tensor:
    """Upsamples bilinearly by `factor`, and crops to `size`, a (height, width)."""
    upsampled = F.interpolate(image, scale_factor=factor, mode="bilinear")
    return upsampled[..., : size[-2], : size[-1]]


def pad_to(image: Tensor, size: Sequence[int]) -> Tensor:
    """Replicates the last row and column up to `size`, a (height, width)."""
    padding = (0, size[1] - image.shape[-1], 0, size[0] - image.shape[-2])
    return F.pad(image, padding, mode="replicate") if any(padding) else image


def downsample_2x(image: Tensor) -> Tensor:
    """Averages each 2 x 2 block. An odd height or width is first padded by replication."""
    return downsample_2x_even(pad_to(image, [length + length % 2 for length in image.shape[-2:]]))


def pyramid_blur(image: Tensor, sigma: float) -> Tensor:
    """Approximates `gaussian_blur` at a reduced resolution, at a cost independent of `sigma`."""
    factor, reduced = 1, image
    while sigma / factor > 2.5:
        factor, reduced = 2 * factor, downsample_2x(reduced)
    if factor == 1:
        return gaussian_blur(image, sigma)
    # Averaging and interpolating add a variance of about a quarter of a reduced pixel.
    blurred = gaussian_blur(reduced, math.sqrt((sigma / factor) ** 2 - 0.25))
    return upsample(blurred, factor, image.shape)


def masked_blur(values: Tensor, weight: Tensor, sigma: float) -> Tensor:
    """Returns the local Gaussian mean of `values` under a one-channel `weight`."""
    blurred = pyramid_blur(torch.cat([values * weight, weight], 1), sigma)
    return blurred[:, :-1] / blurred[:, -1:].clamp_min(1e-6)


def apply_linear_ramp(values: Tensor, start: float, stop: float) -> Tensor:
    """Maps `start` to 0 and `stop` to 1, clamped to [0, 1]."""
    return ((values - start) / (stop - start)).clamp(0, 1)
