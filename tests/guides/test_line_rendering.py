import numpy as np
import pytest
from PIL import Image, ImageDraw

import muralinpaint as mi

SKIN = (215, 190, 160)


def make_case(line_color, margin=40, hole_side=64):
    """Returns an image with lines of this color, a mask, and a drawing of a stroke in the hole."""
    side = hole_side + 2 * margin
    wall, drawing = Image.new("RGB", (side, side), SKIN), Image.new("L", (side, side), 255)
    for y in (10, 22, side - 22, side - 10):
        ImageDraw.Draw(wall).line((0, y, side, y), fill=line_color, width=2)
    middle = side // 2
    ImageDraw.Draw(drawing).line((middle, middle - 20, middle, middle + 20), fill=0, width=2)
    noise = np.random.default_rng(0).normal(0, 3, (side, side, 1))
    mask = np.pad(np.ones((hole_side, hole_side), bool), margin)
    return (np.asarray(wall) + noise).astype(np.uint8), mask, drawing


@pytest.mark.parametrize("hole_side", [64, 192])
@pytest.mark.parametrize("line_color", [(40, 35, 35), (140, 50, 35)])
def test_a_stroke_takes_the_color_of_known_lines_between_flat_areas(line_color, hole_side):
    wall, mask, drawing = make_case(line_color, hole_side=hole_side)
    image = mi.restore(wall, mask, lines=drawing).image
    assert np.median(image[np.asarray(drawing) == 0], 0) == pytest.approx(line_color, abs=20)
    middle = len(wall) // 2
    for columns in (slice(middle - 10, middle - 4), slice(middle + 5, middle + 11)):
        assert image[middle - 15 : middle + 15, columns].mean((0, 1)) == pytest.approx(SKIN, abs=10)


def test_a_stroke_is_visible_in_an_image_without_lines():
    wall, mask, drawing = make_case(SKIN)
    image = mi.restore(wall, mask, lines=drawing).image
    assert image[np.asarray(drawing) == 0].mean() < 0.8 * np.mean(SKIN)


def test_a_traced_color_edge_is_not_drawn_as_a_line():
    wall, mask, _ = make_case((40, 35, 35))
    wall[30:-30, 72:] -= 50
    drawing = np.ones(mask.shape, bool)
    drawing[26:-26, 72] = False
    image = mi.restore(wall, mask, lines=drawing).image
    assert image[50:94, 71:74].mean(2).min() > np.mean(SKIN) - 75
