import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from muralinpaint.features.smooth_fill import fill_smoothly

pytestmark = pytest.mark.usefixtures("seed_torch")


@given(height=st.integers(1, 60), width=st.integers(1, 60), hole_fraction=st.floats(0, 1))
def test_smooth_fill_stays_within_the_range_of_the_known_pixels(height, width, hole_fraction):
    image, mask = (
        0.3 + 0.2 * torch.rand(1, 3, height, width),
        torch.rand(1, 1, height, width) < hole_fraction,
    )
    mask[..., -1, -1] = False
    filled = fill_smoothly(image.masked_fill(mask, torch.nan), mask)
    assert torch.equal(filled * ~mask, image * ~mask)
    assert 0.2999 < filled.min() <= filled.max() < 0.5001
