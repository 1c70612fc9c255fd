import pytest
import torch
from torch.nn import functional as F

from muralinpaint.nn.layers import UnshuffleConv, resample


@pytest.mark.parametrize("zero_channels", [[], [0, 3], [0, 1, 2, 3, 4]])
def test_unshuffle_conv_equals_a_convolution_after_pixel_unshuffle(zero_channels):
    layer, inputs = UnshuffleConv(5, 7), -torch.rand(2, 5, 6, 10)
    inputs[:, zero_channels] = 0
    inputs[0, 1] = 0
    expected = F.conv2d(F.pixel_unshuffle(inputs, 2), layer.weight, layer.bias, padding=1)
    torch.testing.assert_close(layer(inputs), expected)
    with torch.no_grad():
        torch.testing.assert_close(layer(inputs), expected)


@pytest.mark.parametrize("size", [(1, 1), (1, 3), (4, 6)])
def test_resample_is_bilinear_interpolation(size):
    features = torch.randn(2, 3, *size)
    expected = F.interpolate(features, (4, 6), mode="bilinear")
    torch.testing.assert_close(resample(features, (4, 6)), expected)
