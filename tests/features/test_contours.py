import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import compute_hole_rmse, make_fractal_image

import muralinpaint as mi
from muralinpaint.features.contours import continue_contours
from muralinpaint.io.tensors import to_batch_tensor

ROWS, COLUMNS = np.mgrid[:352, :352] - 176
HOLE = np.hypot(ROWS, COLUMNS) < 100


def paint_wall(*layers):
    wall = np.full((*HOLE.shape, 3), (190.0, 170, 135))
    for region, color in layers:
        wall[region] = color
    grain = np.random.default_rng(0).normal(0, 4, (*HOLE.shape, 1))
    return (ndimage.gaussian_filter(wall, (0.8, 0.8, 0)) + grain).astype(np.uint8)


@settings(max_examples=4)
@given(angle=st.floats(0, 3.1), offset=st.integers(-30, 30))
def test_an_outlined_band_crosses_a_200_px_hole(angle, offset):
    distance = np.abs(ROWS * np.cos(angle) + COLUMNS * np.sin(angle) - offset)
    wall = paint_wall((distance < 22, (40, 30, 28)), (distance < 18, (160, 60, 45)))
    restored = mi.restore(wall, HOLE).image
    assert compute_hole_rmse(restored, wall, HOLE & (distance < 14)) < 16
    assert compute_hole_rmse(restored, wall, HOLE & (distance > 26)) < 12


@pytest.mark.parametrize("texture", [0, 1])
def test_a_curved_line_crosses_a_200_px_hole(texture):
    distance = np.abs(np.hypot(ROWS, COLUMNS - 400) - 400)
    wall = paint_wall((distance < 2.5, (40, 30, 30)))
    luma = mi.restore(wall, HOLE, texture=texture).image.mean(2)
    darkest_near_line = np.where(distance < 4, luma, 255).min(1)
    assert darkest_near_line[90:262].max() < 100


@pytest.mark.parametrize(
    "wall",
    [
        paint_wall(((np.abs(ROWS) < 3) & (COLUMNS < 0), (40, 30, 30))),
        paint_wall((np.abs(ROWS) < 3, (40, 30, 30)), ((np.abs(ROWS) < 3) & (COLUMNS < 0), 255)),
        make_fractal_image(352),
    ],
    ids=["one end", "ends of two colors", "no lines"],
)
def test_no_contour_is_invented(wall):
    mask = to_batch_tensor(HOLE[..., None])
    assert continue_contours(to_batch_tensor(wall), mask, mask) is None
