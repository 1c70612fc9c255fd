import pytest
import torch

from muralinpaint.fusion.schedules import fuse
from muralinpaint.registry import build

pytestmark = pytest.mark.usefixtures("seed_torch", "no_grad")


@pytest.mark.parametrize(
    ("spec", "structure", "style"),
    [
        ("taff", [0.1, 0.55, 1.0], [0.9, 0.85, 0.8]),
        ("taff-convex", [0.1, 0.55, 1.0], [0.9, 0.45, 0.0]),
        ({"name": "taff", "style": [0, 2]}, [0.1, 0.55, 1.0], [2, 1, 0]),
        ({"name": "constant", "structure": 0.7, "style": 0.3}, [0.7] * 3, [0.3] * 3),
    ],
)
def test_eq_10_11_fusion_weights(spec, structure, style):
    weights = build("fusion", spec)(torch.tensor([0, 0.5, 1]))
    assert weights["structure"].tolist() == pytest.approx(structure, abs=1e-6)
    assert weights["style"].tolist() == pytest.approx(style, abs=1e-6)


def test_eq_12_the_fused_feature():
    maps = {"structure": torch.full((1, 1, 1, 1), 2.0), "style": torch.full((1, 1, 1, 1), 10.0)}
    assert fuse(maps, build("fusion", "taff")(torch.tensor([0.5]))).item() == pytest.approx(9.6)
