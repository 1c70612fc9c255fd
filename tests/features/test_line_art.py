import pytest
import torch
from support import make_square_mask

from muralinpaint.features.line_art import LineArt, compute_ridge_strength
from muralinpaint.features.smooth_fill import fill_smoothly

pytestmark = pytest.mark.usefixtures("seed_torch")


def test_line_art_finds_a_stroke_and_not_the_outline_of_a_hole():
    image = torch.full((1, 3, 96, 96), 0.7)
    image[..., 4] = 0.2
    line_map = LineArt()(fill_smoothly(image * (1 - make_square_mask()), make_square_mask()))
    assert (line_map[..., 4] == 1).all()
    assert not line_map[..., 10:].any()


def test_ridge_strength_is_the_curvature_of_a_dark_line_and_zero_for_a_light_one():
    y, x = torch.meshgrid(torch.arange(-16.0, 16), torch.arange(-16.0, 16), indexing="ij")
    parabola = (0.001 * (0.6 * y + 0.8 * x) ** 2).expand(1, 3, -1, -1)
    assert compute_ridge_strength(parabola, 2)[0, 0, 16, 16] == pytest.approx(
        2**2 * 0.002, rel=1e-3
    )
    assert compute_ridge_strength(1 - parabola, 2)[0, 0, 16, 16] < 1e-5
