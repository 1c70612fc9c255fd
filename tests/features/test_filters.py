import numpy as np
import pytest
import torch
from scipy import ndimage

from muralinpaint.features.filters import dilate, gaussian_blur

pytestmark = pytest.mark.usefixtures("seed_torch")


def test_filters_match_scipy():
    x = torch.rand(1, 1, 20, 31)
    blurred = ndimage.gaussian_filter(x[0, 0], 1.6, mode="nearest", radius=4)
    np.testing.assert_allclose(gaussian_blur(x, 1.6)[0, 0], blurred, atol=1e-6)
    np.testing.assert_array_equal(dilate(x, 2)[0, 0], ndimage.maximum_filter(x[0, 0], 5))
