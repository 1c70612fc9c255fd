import numpy as np
import pytest
from support import (
    make_loss_step,
)

from muralinpaint.registry import build

pytestmark = pytest.mark.usefixtures("seed_torch", "no_grad")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("noise-l1", 3.5),
        ("noise-mse", 12.5),
        ("image-l1", 0.35),
        ("image-rms", 0.125**0.5),
        ("residual-rms", 50**0.5),
    ],
)
def test_eq_14_15_pointwise_losses(name, value):
    assert build("losses", name)(make_loss_step()).item() == pytest.approx(value)


def test_eq_6_weights_by_the_step_in_snr():
    snr = 1 / np.tan(np.array([0.199, 0.2]) * np.pi / 2) ** 2
    expected = (snr[0] - snr[1]) / 2 * 50
    assert build("losses", "snr-mse")(make_loss_step()).item() == pytest.approx(expected, rel=1e-4)
