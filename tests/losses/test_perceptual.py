import numpy as np
import pytest
import torch
from support import (
    compute_vgg_features,
    make_loss_step,
    make_reference_guide,
)
from torch.nn import functional as F

from muralinpaint.registry import build
from muralinpaint.training.objective import Objective
from muralinpaint.training.recipe import read_recipe

pytestmark = pytest.mark.usefixtures("seed_torch", "no_grad")


def test_eq_16_17_18_the_perceptual_losses_and_the_papers_total(vgg_file):
    specs = [
        {**spec, "weights": vgg_file} if spec["name"] in ("perceptual", "lpips") else spec
        for spec in read_recipe("dcadif").losses
    ]
    objective, (a, b) = Objective(specs), torch.rand(2, 1, 3, 32, 32)
    pairs = list(
        zip(compute_vgg_features(vgg_file, a), compute_vgg_features(vgg_file, b), strict=True)
    )
    perceptual = np.mean([(x - y).square().mean().item() for x, y in pairs])
    lpips = sum(
        (head.model[-1].weight * (F.normalize(x) - F.normalize(y)).square()).sum(1).mean().item()
        for head, (x, y) in zip(objective.losses[-1].vgg.metric.lins, pairs, strict=True)
    )
    expected = {
        "noise-l1": 0.5 * 3.5,
        "noise-mse": 0.5 * 12.5,
        "image-l1": 0.5 * (a - b)[..., 0, :2].abs().mean().item(),
        "perceptual": perceptual,
        "lpips": 0.1 * lpips,
    }
    values = objective.train()(make_loss_step(a, b), [0])
    assert {name: value.item() for name, value in values.items()} == pytest.approx(expected, 1e-3)
    assert sum(objective(make_loss_step(a, b, level=0.9), [0]).values()).item() == pytest.approx(8)


def test_eq_7_8_9_style_and_the_papers_total(vgg_file):
    specs = [
        {**s, "weights": vgg_file} if s["name"] == "gram" else s for s in read_recipe("fedr").losses
    ]
    a, b = torch.rand(2, 1, 3, 32, 32)

    def gram(features):
        return np.einsum("chw,dhw->cd", features[0], features[0]) / features.numel()

    pairs = zip(compute_vgg_features(vgg_file, a), compute_vgg_features(vgg_file, b), strict=True)
    style = np.mean([np.linalg.norm(gram(x) - gram(y)) ** 2 for x, y in pairs])
    step = make_loss_step(a, b, guides={"reference": make_reference_guide()})
    matching = build("losses", "matching")(step).item()
    values = {name: value.item() for name, value in Objective(specs)(step, [0]).items()}
    assert values == pytest.approx(
        {"noise-mse": 0.4 * 12.5, "matching": matching, "gram": 0.25 * style}, 1e-3
    )
