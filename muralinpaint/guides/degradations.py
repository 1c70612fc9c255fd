"""Random degradations that make simulated guides resemble real ones."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.damage.patches import Lacunae


def apply_random_warp(image: Tensor, rng: np.random.Generator, displacement_std: float) -> Tensor:
    """Warps (1, channels, height, width) by a smooth field of `displacement_std` pixels."""
    displacement = torch.from_numpy(rng.normal(0, displacement_std, (1, 2, 4, 4))).float()
    displacement = F.interpolate(displacement, image.shape[-2:], mode="bilinear").permute(
        0, 2, 3, 1
    )
    grid = F.affine_grid(torch.eye(2, 3)[None], list(image.shape), align_corners=False)
    warped_grid = grid + 2 * displacement / image.shape[-1]
    return F.grid_sample(image, warped_grid, padding_mode="border", align_corners=False)


def keep_random_patches(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Returns (1, channels, height, width) set to zero outside a few random patches."""
    size = (image.shape[-2], image.shape[-1])
    return image * torch.from_numpy(Lacunae((12, 60))(size, rng.uniform(0.15, 0.7), rng))
