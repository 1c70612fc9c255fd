"""Color corrections of any strength: `exp(strength * generator)` acting on (r, g, b, 1).

A generator is a (3, 4) matrix, or its 12 values in a row. Removing a veil, a stain or a loss of
saturation each has one generator, whatever its density.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

LUMA = np.array([0.299, 0.587, 0.114])
_SERIES_TERMS = 10


class Prior(NamedTuple):
    """One component of a Gaussian mixture over flat generators."""

    log_weight: float
    mean: np.ndarray
    covariance: np.ndarray


def _flatten(matrix: np.ndarray, offset: float | np.ndarray = 0) -> np.ndarray:
    return np.column_stack([matrix, np.broadcast_to(offset, 3)]).ravel()


_BASES = {
    "gain": [_flatten(np.eye(3))],
    "veil": [_flatten(np.eye(3), -0.7)],
    "shift": [_flatten(np.zeros((3, 3)), 1)],
    "tint": [_flatten(np.zeros((3, 3)), axis) for axis in np.eye(3)],
    "saturation": [_flatten(np.eye(3) - LUMA)],
    "channel_gain": [_flatten(np.diag(axis)) for axis in np.eye(3)],
    "any": list(np.eye(12)),
}
CONTRAST_GRADIENT = _flatten(np.outer(LUMA, np.ones(3)))
"""Its dot product with a flat generator is the logarithm of the gain in luma contrast."""


def _make_prior(log_weight: float, **stds: float) -> Prior:
    terms = [std**2 * np.outer(basis, basis) for key, std in stds.items() for basis in _BASES[key]]
    return Prior(log_weight, np.zeros(12), np.sum(terms, 0))


UNFADED_PRIOR = _make_prior(4, any=0.001)
FADING_PRIORS = (
    _make_prior(0, veil=0.7, shift=0.12, tint=0.05, any=0.003),
    _make_prior(0, gain=0.7, channel_gain=0.4, any=0.003),
    _make_prior(0, saturation=1, any=0.003),
    _make_prior(
        0, gain=0.3, veil=0.6, shift=0.1, tint=0.06, saturation=0.5, channel_gain=0.15, any=0.03
    ),
)
"""A pale veil, a dark or colored stain, a loss of saturation, and any mixture of them."""


def compute_posterior_mean(
    precision: np.ndarray, information: np.ndarray, priors: Sequence[Prior]
) -> np.ndarray:
    """Returns (count, 12) generators, each from a Gaussian likelihood and the mixture `priors`.

    Args:
        precision: (count, 12, 12), the inverse covariance of each likelihood.
        information: (count, 12), its precision times its mean.
        priors: The components, which are weighted by their marginal likelihood.
    """
    means, log_evidence = [], []
    for log_weight, mean, covariance in priors:
        system, residual = np.eye(12) + precision @ covariance, information - precision @ mean
        step = np.linalg.solve(system.swapaxes(1, 2), (residual @ covariance)[..., None])[..., 0]
        fit = (information + residual) @ mean + (residual * step).sum(1)
        means.append(mean + step)
        log_evidence.append(log_weight + (fit - np.linalg.slogdet(system)[1]) / 2)
    return np.asarray((softmax(log_evidence, 0)[..., None] * means).sum(0))


def apply_generators(
    colors: np.ndarray, strengths: np.ndarray, generators: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Corrects (pixels, 3) colors, each by its strength of the generator that its label indexes."""
    corrected = colors.copy()
    for label, generator in enumerate(generators):
        selected = np.flatnonzero((labels == label) & (strengths != 0))
        strength, total = strengths[selected, None], colors[selected]
        term = strength * (total @ generator[:, :3].T + generator[:, 3])
        for order in range(2, _SERIES_TERMS + 1):
            total += term
            term = term @ generator[:, :3].T * (strength / order)
        corrected[selected] = total
    return corrected
