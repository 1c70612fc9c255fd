import pytest
import torch
from support import (
    make_random_scene,
)

from muralinpaint.conditioners.control import ControlImage
from muralinpaint.features.smooth_fill import make_erased_scene
from muralinpaint.scene import Guide

pytestmark = pytest.mark.usefixtures("seed_torch")


def test_shading_is_the_references_difference_from_the_smooth_fill():
    truth, mask = torch.full((1, 3, 32, 32), 0.5), make_random_scene(1)[0].mask
    grayscale = 0.6 + 0.25 * mask
    image = ControlImage(shading=True)(
        make_erased_scene(truth, mask, {"reference": Guide(grayscale, torch.ones_like(mask))})
    )
    torch.testing.assert_close(image[:, 2:] * mask, 8 * 0.25 * mask, atol=1e-4, rtol=0)
