from dataclasses import replace

import pytest
import torch
from support import make_loss_step, make_square_mask

from muralinpaint.registry import build
from muralinpaint.scene import Scene

pytestmark = pytest.mark.usefixtures("seed_torch")


def test_the_periodic_loss_is_a_grids_amplitude_and_ignores_a_constant_offset():
    truth, stripes = torch.zeros(1, 3, 96, 96), torch.tensor([0.1, -0.1]).repeat(48)
    step = replace(make_loss_step(truth, truth), scene=Scene(truth, make_square_mask()))
    losses = [
        build("losses", "periodic")(replace(step, picture=truth + error)).item()
        for error in (stripes, stripes + 0.3, 0.3, stripes * (1 - make_square_mask()))
    ]
    assert losses == pytest.approx([0.1, 0.1, 0, 0], abs=2e-4)
