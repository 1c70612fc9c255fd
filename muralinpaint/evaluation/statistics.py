"""Means with confidence intervals."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit


def compute_mean_and_ci(
    values: Sequence[float], groups: Sequence[str], confidence: float = 0.95
) -> tuple[float | None, float | None]:
    """Returns the mean of the non-NaN values and its interval's half-width; None if undefined.

    Student's t on a cluster-robust standard error: the values of a group count as one observation.
    """
    is_valid = ~np.isnan(values)
    if not is_valid.any():
        return None, None
    valid_values = np.asarray(values)[is_valid]
    group_indices = np.unique(np.asarray(groups)[is_valid], return_inverse=True)[1]
    totals = np.bincount(group_indices, valid_values - valid_values.mean())
    if (count := len(totals)) < 2:
        return float(valid_values.mean()), None
    standard_error = np.sqrt(count / (count - 1) * np.square(totals).sum()) / len(valid_values)
    return float(valid_values.mean()), float(
        stdtrit(count - 1, (1 + confidence) / 2) * standard_error
    )
