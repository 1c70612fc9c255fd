import numpy as np
import pytest
import torch
from support import (
    CONDITIONER_CONFIG,
    compute_residual_attention,
    make_random_scene,
    to_tokens,
)
from torch.nn import functional as F

from muralinpaint.registry import build
from muralinpaint.scene import Guide

pytestmark = pytest.mark.usefixtures("seed_torch", "no_grad")


def test_eq_2_3_queries_are_structure_and_keys_and_values_are_style():
    conditioner, (scene, _) = build("conditioners", CONDITIONER_CONFIG), make_random_scene(1)
    structure, style = (
        conditioner.sketch(conditioner.make_drawing(scene)),
        conditioner.style(scene.picture),
    )
    expected = compute_residual_attention(
        conditioner.cross_attention, to_tokens(structure), to_tokens(style)
    )
    np.testing.assert_allclose(to_tokens(conditioner(scene)["structure"]), expected, atol=1e-5)


def test_a_style_guide_affects_only_the_samples_that_have_one():
    conditioner = build("conditioners", CONDITIONER_CONFIG)
    valid = torch.tensor([0.0, 1.0])[:, None, None, None].expand(2, 1, 64, 48)
    plain = conditioner(make_random_scene()[0])
    styled = conditioner(
        make_random_scene(guides={"style": Guide(torch.rand(2, 3, 64, 48), valid)})[0]
    )
    for name, feature in plain.items():
        assert torch.equal(styled[name][0], feature[0])
        assert not torch.allclose(styled[name][1], feature[1])


@pytest.mark.parametrize(("guide", "channels"), [("lines", 1), ("style", 3)])
def test_needs_guide_zeroes_the_maps_of_samples_without_a_guide(guide, channels):
    ungated, gated = (
        build("conditioners", {**CONDITIONER_CONFIG, "needs_guide": needs_guide})
        for needs_guide in (False, True)
    )
    gated.load_state_dict(ungated.state_dict())
    valid = torch.tensor([0.0, 1.0])[:, None, None, None].expand(2, 1, 32, 32)
    scene = make_random_scene(guides={guide: Guide(torch.rand(2, channels, 32, 32), valid)})[0]
    for name, full in ungated(scene).items():
        unguided, guided = gated(scene)[name]
        assert full[0].any()
        assert not unguided.any()
        assert torch.equal(guided, full[1])
    gated.sketch = gated.style = None  # running either would now fail
    assert gated(make_random_scene()[0]) == {}


def test_needs_guide_zeroes_the_maps_where_the_lines_are_invalid():
    conditioner = build("conditioners", {**CONDITIONER_CONFIG, "needs_guide": True})
    valid = torch.zeros(1, 1, 64, 64)
    valid[..., :32, :32] = 1
    for feature in conditioner(
        make_random_scene(1, 64, {"lines": Guide(valid, valid)})[0]
    ).values():
        assert torch.equal(
            feature.any(1, keepdim=True), F.interpolate(valid, feature.shape[2:]) > 0
        )
    assert conditioner(make_random_scene(1, 64, {"lines": Guide(0 * valid, 0 * valid)})[0]) == {}
