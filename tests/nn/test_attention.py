import numpy as np
import pytest
import torch
from support import (
    compute_residual_attention,
    to_tokens,
)

from muralinpaint.nn.attention import ResidualAttention

pytestmark = pytest.mark.usefixtures("seed_torch", "no_grad")


def test_eq_2_3_structure_attends_to_style():
    module, structure, style = (
        ResidualAttention(8, 2),
        torch.randn(1, 8, 3, 2),
        torch.randn(1, 8, 4, 5),
    )
    expected = compute_residual_attention(module, to_tokens(structure), to_tokens(style))
    np.testing.assert_allclose(to_tokens(module(structure, style)), expected, atol=1e-5)
