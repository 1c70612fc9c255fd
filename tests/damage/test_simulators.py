import numpy as np
import pytest
from PIL import Image

import muralinpaint as mi
from muralinpaint.registry import build

pytestmark = pytest.mark.usefixtures("seed_torch")


@pytest.mark.parametrize("name", mi.list_components("masks"))
@pytest.mark.parametrize("coverage", [0.05, 0.3])
def test_simulators_are_seeded_and_reach_the_requested_coverage(name, coverage, tmp_path):
    traced_mask = np.random.default_rng(0).random((40, 40)) < np.linspace(0, 0.45, 40)
    Image.fromarray(np.kron(traced_mask, np.ones((12, 12), bool))).save(tmp_path / "map.png")
    simulator = build("masks", {"name": name, **({"folder": tmp_path} if name == "traced" else {})})
    first, repeated, other = (
        simulator((96, 128), coverage, np.random.default_rng(s)) for s in (1, 1, 2)
    )
    assert (first.shape, first.dtype) == ((96, 128), bool)
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
    assert first.mean() == pytest.approx(coverage, abs=0.06)
