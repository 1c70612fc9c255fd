import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import compute_hole_rmse

import muralinpaint as mi
from muralinpaint.damage.strokes import Cracks
from muralinpaint.demo.ornament import draw_ornament
from muralinpaint.nn.unet import UNet
from muralinpaint.restoration import tile_packing

IMAGE = draw_ornament(256)
CRACKS = Cracks()((256, 256), 0.02, np.random.default_rng(1))


@pytest.fixture
def network_areas(monkeypatch):
    """The number of pixels in each input of the UNet."""
    areas, forward = [], UNet.forward

    def record_area(self, inputs, *arguments):
        areas.append(inputs[:, 0].numel())
        return forward(self, inputs, *arguments)

    monkeypatch.setattr(UNet, "forward", record_area)
    return areas


@given(st.integers(0, 999), st.integers(8, 40), st.integers(8, 40), st.floats(0, 0.004))
def test_the_boxes_cover_every_marked_pixel(seed, rows, columns, density):
    mask = np.random.default_rng(seed).random((4 * rows, 4 * columns)) < density
    cores, uncovered = tile_packing.cover_mask(mask, 99_999), mask.copy()
    for core in cores:
        assert core.size[0] <= core.size[1] == 20
        uncovered[core.slices] = False
    assert not uncovered.any()
    row_count = sum(core.size[0] + 12 for core in cores)
    assert not cores or tile_packing.cover_mask(mask, row_count - 1) is None


@pytest.mark.parametrize("options", [{}, {"samples": 2}])
@pytest.mark.parametrize("size", [(256, 256), (251, 203)])
def test_sparse_cracks_cost_half_and_fill_as_well(monkeypatch, network_areas, size, options):
    image, mask = (array[: size[0], : size[1]] for array in (IMAGE, CRACKS))
    packed, packed_area = mi.restore(image, mask, **options), sum(network_areas)
    monkeypatch.setattr(tile_packing, "_MAX_AREA_RATIO", 0)
    whole = mi.restore(image, mask, **options)
    assert packed_area <= (sum(network_areas) - packed_area) / 2
    errors = [compute_hole_rmse(result.image, image, mask) for result in (packed, whole)]
    assert errors[0] < 1.1 * errors[1]
    if options:
        assert np.corrcoef(packed.uncertainty[mask], whole.uncertainty[mask])[0, 1] > 0.85


def test_the_most_faithful_fill_sees_whole_tiles(monkeypatch):
    expected = mi.restore(IMAGE, CRACKS, texture=0).image
    monkeypatch.setattr(tile_packing, "_MAX_AREA_RATIO", 0)
    assert np.array_equal(mi.restore(IMAGE, CRACKS, texture=0).image, expected)
