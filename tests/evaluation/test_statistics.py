import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from muralinpaint.evaluation.statistics import compute_mean_and_ci


@given(st.lists(st.floats(-50, 50), min_size=2, max_size=20), st.integers(1, 3))
def test_intervals_are_students_and_repeats_of_a_painting_do_not_narrow_them(values, repeats):
    margin = stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / len(values) ** 0.5
    actual = compute_mean_and_ci(values * repeats, [str(i) for i in range(len(values))] * repeats)
    assert actual == pytest.approx((np.mean(values), margin), abs=1e-6)
