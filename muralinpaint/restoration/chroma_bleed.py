"""Detects and removes chroma that has bled from damage into the adjacent pixels.

JPEG and cameras subsample chroma, so exposed plaster tints the pixels next to it. A model would
extrapolate that tint into the hole. Only the model's input is corrected, never the output image.
"""

import numpy as np
import torch
from torch import Tensor

from muralinpaint.features.filters import LUMA, dilate, gaussian_blur, grey

_MIN_PROFILES, _MAX_PROFILES_PER_DIRECTION = 64, 512
_MIN_VISIBLE_CURVATURE = 0.7 / 255
_MIN_Z_SCORE = 4
"""Adjacent profiles are correlated, so the usual two or three standard errors are too few."""


def _find_boundary_profiles(hole: np.ndarray) -> np.ndarray:
    """Returns (count, 3) flat indices: three known pixels in a line, outward from the hole."""
    profiles, width = [], hole.shape[1]
    for step, oriented_hole in ((width, hole), (1, hole.T)):
        is_known = ~(oriented_hole[:-2] | oriented_hole[1:-1] | oriented_hole[2:])
        for starts, offset, direction in (
            (oriented_hole[:-3] & is_known[1:], 1, 1),
            (oriented_hole[3:] & is_known[:-1], 2, -1),
        ):
            rows, columns = np.divmod(np.flatnonzero(starts), starts.shape[1])
            boundary = (rows + offset) * step + columns * (width // step)
            profiles.append(
                boundary[:: len(boundary) // _MAX_PROFILES_PER_DIRECTION + 1, None]
                + direction * step * np.arange(3)
            )
    return np.concatenate(profiles)


def detect_chroma_bleed(rgb: np.ndarray, hole: np.ndarray, dynamic_range: float) -> bool:
    """Returns whether the mean second difference of chroma at the hole's boundary is significant.

    Args:
        rgb: (height, width, 3), of any numeric dtype.
        hole: bool (height, width), True where damaged.
        dynamic_range: The white level minus the black level, in the units of `rgb`.
    """
    profiles = rgb.reshape(-1, 3)[_find_boundary_profiles(hole)].astype(np.float64) / dynamic_range
    if len(profiles) < _MIN_PROFILES or not np.isfinite(profiles).all():
        return False
    curvature = profiles[:, 0] - 2 * profiles[:, 1] + profiles[:, 2]
    curvature -= (curvature @ LUMA)[:, None]
    standard_error = np.linalg.norm(curvature.std(0)) / len(curvature) ** 0.5
    return bool(
        np.linalg.norm(curvature.mean(0))
        > max(_MIN_VISIBLE_CURVATURE, _MIN_Z_SCORE * standard_error)
    )


def remove_chroma_bleed(rgb: Tensor, mask: Tensor) -> Tensor:
    """Replaces the chroma of each pixel adjacent to the hole with that of pixels farther out.

    Args:
        rgb: (batch, 3, height, width) in [0, 1].
        mask: (batch, 1, height, width), 1 in the hole.

    Returns:
        A tensor of the shape and range of `rgb`. Luma is preserved, up to clamping.
    """
    unaffected = 1 - dilate(mask, 1)
    weight = gaussian_blur(unaffected, 0.8)
    outer_mean = gaussian_blur(rgb * unaffected, 0.8) / weight.clamp_min(1e-6)
    corrected = (outer_mean + grey(rgb - outer_mean)).clamp(0, 1)
    return torch.where((unaffected + mask == 0) & (weight > 1e-4), corrected, rgb)
