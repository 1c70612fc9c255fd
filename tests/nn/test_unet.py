import pytest
import torch

from muralinpaint.nn.unet import UNet

pytestmark = pytest.mark.usefixtures("seed_torch", "no_grad")


def test_the_unet_cannot_weave_a_grid_into_an_even_area():
    unet = UNet(2, 3, (8, 8), (1, 1))
    for weight in unet.parameters():
        weight.normal_(0, 0.1)
    middle = unet(torch.ones(1, 2, 128, 128), torch.ones(1))[..., 56:72, 56:72]
    assert middle.abs().mean() > 0.01
    assert middle.std((2, 3)).max() < 1e-5
