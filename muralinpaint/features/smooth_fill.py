"""Push-pull interpolation of holes, which initializes every model's input."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.features.filters import downsample_2x_even, gaussian_blur
from muralinpaint.scene import Guide, Scene


def _interpolate_push_pull(premultiplied: Tensor) -> Tensor:
    """Fills holes from coarser levels. The last channel is the weight that multiplies the rest."""
    weight = premultiplied[:, -1:]
    mean = premultiplied[:, :-1] / weight.clamp_min(1e-12)
    height, width = weight.shape[-2:]
    # At full confidence, coarser levels have zero weight. On a GPU the test would synchronize.
    if height == width == 1 or (weight.is_cpu and weight.amin() >= 0.5):
        return mean
    padding = (0, width % 2, 0, height % 2)
    coarse = _interpolate_push_pull(
        downsample_2x_even(F.pad(premultiplied, padding) if any(padding) else premultiplied)
    )
    upsampled = F.interpolate(coarse, scale_factor=2, mode="bilinear")[..., :height, :width]
    confidence = (2 * weight).clamp_max(1)
    # One smoothing iteration removes the pyramid's block artifacts.
    return torch.lerp(gaussian_blur(torch.lerp(upsampled, mean, confidence), 0.8), mean, confidence)


def fill_smoothly(image: Tensor, mask: Tensor) -> Tensor:
    """Fills the hole by push-pull interpolation. Values in the hole do not affect the result.

    Args:
        image: float32 (batch, channels, height, width).
        mask: (batch, 1, height, width), positive in the hole.

    Returns:
        A tensor of the shape and range of `image`, equal to it outside the hole.
    """
    hole = mask > 0
    premultiplied = torch.cat([image.masked_fill(hole, 0), (~hole).float()], 1)
    return torch.where(hole, _interpolate_push_pull(premultiplied), image)


def make_erased_scene(
    image: Tensor, mask: Tensor, guides: Mapping[str, Guide] | None = None
) -> Scene:
    """Builds a model's input. Every scene is built here, so masked pixels never reach a model.

    Args:
        image: float32 (batch, 3, height, width) in [0, 1].
        mask: (batch, 1, height, width), 1 or True in the hole.
        guides: The scene's guides, by name.

    Returns:
        A scene whose hole is filled by `fill_smoothly`.
    """
    return Scene(fill_smoothly(image, mask), mask.float(), guides or {})
