import pytest
import torch
from support import make_fractal_image, make_loss_step

from muralinpaint.io.tensors import to_batch_tensor
from muralinpaint.registry import build
from muralinpaint.scene import Guide


def test_eq_5_is_zero_for_a_perfect_image_and_applies_only_where_the_control_is_valid():
    loss, truth, other = (
        build("losses", "matching"),
        *(to_batch_tensor(make_fractal_image(32, s)) for s in (0, 1)),
    )
    valid = torch.ones(1, 1, 32, 32)
    guides = {"reference": Guide(truth[:, :1], valid)}
    assert loss(make_loss_step(truth, truth, guides=guides)).item() == 0
    assert loss(make_loss_step(other, truth)).item() == 0
    valid[..., 0, 0] = 0
    squared = (loss.extractor(other) - loss.extractor(truth))[0, 0, 0, 1].item() ** 2
    assert loss(make_loss_step(other, truth, 0.5, guides)).item() == pytest.approx(
        0.5 * squared, rel=1e-4
    )
