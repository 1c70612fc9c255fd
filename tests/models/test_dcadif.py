"""Each equation of DCADif against an independently computed value."""

import pytest
import torch
from support import (
    TINY_CONFIG,
    make_random_scene,
)
from torch.nn import functional as F

import muralinpaint as mi
from muralinpaint.scene import Scene

pytestmark = pytest.mark.usefixtures("seed_torch", "no_grad")


def test_eq_13_the_fused_feature_is_projected_and_added_at_the_bottleneck():
    model, (scene, _) = mi.DCADifPipeline(**TINY_CONFIG).model, make_random_scene(1)
    bottleneck_inputs = []
    model.unet.middle[0].register_forward_pre_hook(
        lambda _, inputs: bottleneck_inputs.append(inputs[0])
    )
    noisy, timestep, project = torch.randn(1, 3, 32, 32), torch.tensor([499]), model.projections[0]
    assert not project.weight.any()
    model.make_denoiser(scene)(noisy, timestep)
    project.weight.normal_()
    model.make_denoiser(scene)(noisy, timestep)
    maps = model.conditioners[0](scene)
    added = F.conv2d(0.55 * maps["structure"] + 0.85 * maps["style"], project.weight)
    expected = F.interpolate(added, (8, 8), mode="bilinear")
    torch.testing.assert_close(
        bottleneck_inputs[1] - bottleneck_inputs[0], expected, atol=1e-4, rtol=0
    )


def test_the_full_model_has_the_papers_size_and_runs():
    with torch.device("meta"):
        model = mi.load("dcadif").model
        maps = model.conditioners[0](
            Scene(torch.empty(1, 3, 256, 256), torch.empty(1, 1, 256, 256))
        )
        output = model.unet(torch.empty(1, 12, 256, 256), torch.empty(1))
    assert sum(weight.numel() for weight in model.parameters()) == pytest.approx(561.68e6, rel=0.15)
    assert maps["structure"].shape == maps["style"].shape == (1, 768, 14, 14)
    assert output.shape == (1, 3, 256, 256)
