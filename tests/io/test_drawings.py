import numpy as np
import pytest
from support import compress_as_jpeg, make_fractal_image

import muralinpaint as mi
from muralinpaint.io.drawings import read_drawing
from muralinpaint.io.rasters import to_array

SIZE = (200, 200)
STROKES = np.zeros(SIZE, bool)
STROKES[40::50, 20:180] = True


def draw_with_pencil():
    paper = np.linspace(0.7, 1, SIZE[1])[None, :, None] * [235, 215, 170]
    paper = paper + np.random.default_rng(0).normal(0, 2, (*SIZE, 1))
    return (paper * np.where(STROKES, 0.5, 1)[..., None]).astype(np.uint8)


DRAWINGS = {
    "pencil on tinted paper": draw_with_pencil,
    "black on a layer": lambda: np.dstack([0 * STROKES, 255 * STROKES]).astype(np.uint8),
    "white on a layer": lambda: np.dstack([255 * STROKES] * 4).astype(np.uint8),
    "boolean edges": lambda: STROKES,
    "float edges": lambda: 0.6 * STROKES,
    "JPEG edges": lambda: compress_as_jpeg(STROKES * np.uint8(255)),
    "white on blue": lambda: np.where(STROKES[..., None], 240, [20, 70, 160]).astype(np.uint8),
}


@pytest.mark.parametrize("form", DRAWINGS)
def test_drawing_forms_agree(raster_mode, form):
    assert np.array_equal(to_array(read_drawing(DRAWINGS[form](), SIZE)) > 127, STROKES)


def test_an_edge_map_equals_its_inverse():
    edges = (STROKES * np.linspace(60, 255, SIZE[1])).astype(np.uint8)
    assert np.array_equal(read_drawing(edges, SIZE), read_drawing(255 - edges, SIZE))


@pytest.mark.parametrize("value", [0, 255])
def test_a_blank_drawing_is_no_guide(value):
    assert read_drawing(np.full(SIZE, value, np.uint8), SIZE) is None


@pytest.mark.parametrize(
    ("drawing", "cause"),
    [(np.ones((200, 90)), "proportions"), (make_fractal_image(200) // 3, "dark")],
)
def test_an_unusable_drawing_names_its_cause(drawing, cause):
    with pytest.raises(mi.InputError, match=cause):
        read_drawing(drawing, SIZE)
