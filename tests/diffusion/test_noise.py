import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from muralinpaint.diffusion.noise import Noise


@given(st.integers(0, 2**70))
def test_noise_is_gaussian_and_uncorrelated_with_its_neighbors(seed):
    like = torch.empty(2, 2, 96, 96)
    noise = Noise.from_seeds([seed, seed + 1])
    sample, other = noise.sample_normal(like), noise.sample_normal(like, stream=1)
    assert stats.kstest(sample.flatten(), "norm").statistic < 0.015
    for neighbor in (other, *(sample.roll(1, axis) for axis in range(4))):
        assert abs((sample * neighbor).mean()) < 0.035
        assert abs((sample.square() * neighbor.square()).mean() - 1) < 0.12


def test_overlapping_tiles_draw_the_same_noise():
    first = Noise.from_seeds([5], [(0, 0)]).sample_normal(torch.empty(1, 3, 200, 200))
    second = Noise.from_seeds([5], [(48, 112)]).sample_normal(torch.empty(1, 3, 100, 80))
    assert torch.equal(first[..., 48:148, 112:192], second)
    assert (first.mean().item(), first.std().item()) == pytest.approx((0, 1), abs=0.02)
