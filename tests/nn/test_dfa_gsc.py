import diffusers
import pytest
import torch
from scipy.special import expit

import muralinpaint as mi
from muralinpaint.nn.dfa_gsc import DFAGSC, SwinGSC, fit_dfa_gsc

pytestmark = pytest.mark.usefixtures("seed_torch")


@torch.no_grad()
def test_eq_2_3_dfa_gsc():
    conv, x = torch.nn.Conv2d(6, 8, 3, padding=1), torch.randn(1, 6, 9, 7)
    block = DFAGSC(conv)
    for weight in (*block.excite.parameters(), *block.merge.parameters()):
        weight.normal_()
    pointwise, depthwise_input = block.narrow(x).split(2, 1)
    branches = torch.cat([conv(x), pointwise, block.wide(depthwise_input)], 1)[0].numpy()
    hidden = (
        block.squeeze.weight.numpy() @ (branches.mean((1, 2)) + branches.max((1, 2)))
        + block.squeeze.bias.numpy()
    )
    gate = 2 * expit(
        block.excite.weight.numpy() @ (hidden * expit(hidden)) + block.excite.bias.numpy()
    )
    fused = torch.from_numpy(gate[:, None, None] * branches)
    torch.testing.assert_close(block(x)[0], fused[:8] + block.merge(fused[8:]), atol=1e-5, rtol=0)


@pytest.mark.parametrize("block", [DFAGSC, SwinGSC])
def test_injecting_a_block_into_a_diffusers_unet_keeps_its_output(block):
    unet = diffusers.UNet2DModel(
        down_block_types=("DownBlock2D",) * 2,
        up_block_types=("UpBlock2D",) * 2,
        block_out_channels=(8, 16),
        norm_num_groups=4,
        layers_per_block=1,
    )
    x, original_keys = torch.randn(2, 3, 20, 12), set(unet.state_dict())
    before = unet(x, 5).sample
    new_parameters = fit_dfa_gsc(unet, block)
    assert torch.equal(unet(x, 5).sample, before)
    assert original_keys < set(unet.state_dict())
    assert sum(isinstance(module, block) for module in unet.modules()) == 2 * 8
    unet(x, 5).sample.square().sum().backward()
    assert any(weight.grad.any() for weight in new_parameters)
    with pytest.raises(mi.ConfigError, match="no plain 3x3"):
        fit_dfa_gsc(unet)
