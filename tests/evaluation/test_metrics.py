import pytest
import torch
from support import make_square_mask

from muralinpaint.evaluation.metrics import compute_hole_psnr, compute_periodic_fraction

pytestmark = pytest.mark.usefixtures("seed_torch")


def test_periodic_fraction_separates_a_grid_from_noise():
    periodic = torch.rand(1, 3, 8, 8).repeat(1, 1, 12, 12)
    assert compute_periodic_fraction(periodic, make_square_mask()).item() == pytest.approx(
        1, abs=0.02
    )
    # Averaging n independent values divides their std by sqrt(n), with n = 44^2 / 64.
    assert compute_periodic_fraction(
        torch.rand(1, 3, 96, 96), make_square_mask()
    ).item() == pytest.approx(8 / 44, abs=0.04)
    assert compute_periodic_fraction(periodic, make_square_mask(margin=30)).isnan()


def test_hole_psnr_ignores_intact_paint():
    error = torch.where(make_square_mask() > 0, 0.1, 0.9).expand(1, 3, 96, 96)
    assert compute_hole_psnr(error, 0 * error, make_square_mask()).item() == pytest.approx(20)
