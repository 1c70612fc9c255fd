import numpy as np
import pytest

from muralinpaint.io.geometry import Box
from muralinpaint.notebook.selection import iter_tiles, select_polygon, select_stroke


@pytest.mark.parametrize("width", [2, 9, 60])
def test_stroke_has_its_width_across_tile_boundaries(width):
    size, start, end = (700, 1200), np.array([100, 300]), np.array([1100, 620])
    mask = np.zeros(size, bool)
    for tile in iter_tiles(select_stroke([(*start, width), (*end, width)], size)):
        mask[tile.box.slices] = tile.mask
    offsets, direction = np.dstack(np.indices(size)[::-1]) - start, end - start
    fractions = (offsets @ direction / (direction @ direction)).clip(0, 1)
    distances = np.linalg.norm(offsets - fractions[..., None] * direction, axis=2)
    assert distances[mask].max() <= width / 2 + 1
    assert mask[distances <= width / 2 - 1].all() and mask[:, 100:1100].any(0).all()


def test_lasso_is_clipped_to_the_image():
    selection = select_polygon([(-20, -20), (30, -20), (30, 10), (-20, 10)], (40, 50))
    assert selection.box == Box(0, 0, 11, 31) and selection.mask.all()
    assert not select_polygon([(5, 5), (5.2, 5), (9, 9)], (40, 50)).mask.any()
    assert list(iter_tiles(select_polygon([(60, 5), (70, 5), (70, 9)], (40, 50)))) == []
