"""Metrics of (batch, channels, height, width) images in [0, 1]. Each returns (batch,)."""

import numpy as np
import torch
from torch import Tensor

from muralinpaint.features.filters import grey
from muralinpaint.losses.step import compute_masked_mean

_DETAIL_DEPTH, _MIN_DETAIL_PIXELS = 8, 1000
_PERIOD = 8
_PERIODIC_DEPTH = 10
_MIN_PERIODIC_PIXELS = 1500


def compute_hole_psnr(restored: Tensor, truth: Tensor, mask: Tensor) -> Tensor:
    """Returns the PSNR over the masked pixels in dB, clamped to 100."""
    return -10 * compute_masked_mean((restored - truth).square(), mask).clamp_min(1e-10).log10()


def compute_detail_ratio(restored: Tensor, truth: Tensor, mask: Tensor) -> Tensor:
    """Returns the mid-frequency contrast deep in a hole over the ground truth's.

    It is the RMS of a difference of Gaussians (sigma 1 and 4) of the channel mean, over pixels more
    than 8 px from intact paint; NaN if there are under 1,000. Noise raises it too.
    """
    from scipy import ndimage

    ratios = []
    grays = torch.stack([restored.mean(1), truth.mean(1)], 1).cpu().numpy()
    for pair, hole in zip(grays, mask[:, 0].cpu().numpy(), strict=True):
        is_deep = ndimage.distance_transform_edt(hole) > _DETAIL_DEPTH
        if is_deep.sum() < _MIN_DETAIL_PIXELS:
            ratios.append(np.nan)
            continue
        fine, coarse = (ndimage.gaussian_filter(pair, sigma, axes=(1, 2)) for sigma in (1, 4))
        fill_energy, true_energy = np.square(fine - coarse)[:, is_deep].mean(1)
        ratios.append(np.sqrt(fill_energy / max(true_energy, 1e-12)))
    return restored.new_tensor(ratios)


def compute_periodic_fraction(restored: Tensor, mask: Tensor) -> Tensor:
    """Returns the fraction of fine detail deep in a hole that has a period of 8 px.

    Real paint gives about 0.14, and a visible grid artifact over 0.5. It is NaN for a small hole.
    """
    from scipy import ndimage

    fractions = []
    for grayscale, hole in zip(
        grey(restored)[:, 0].cpu().numpy(), mask[:, 0].cpu().numpy(), strict=True
    ):
        rows, columns = np.nonzero(ndimage.distance_transform_edt(hole) > _PERIODIC_DEPTH)
        if len(rows) < _MIN_PERIODIC_PIXELS:
            fractions.append(np.nan)
            continue
        detail = (grayscale - ndimage.gaussian_filter(grayscale, 2))[rows, columns]
        phases = rows % _PERIOD * _PERIOD + columns % _PERIOD
        means = ndimage.mean(detail, phases, np.unique(phases))
        fractions.append(means.std() / max(detail.std(), 1 / 255))
    return restored.new_tensor(fractions)
