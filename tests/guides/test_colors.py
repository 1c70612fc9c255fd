import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import compute_hole_rmse

import muralinpaint as mi
from muralinpaint.testing import check_guide

WALL = np.random.default_rng(0).normal((185, 170, 140), 3, (128, 128, 3)).astype(np.uint8)
HOLE = np.pad(np.ones((64, 64), bool), 32)
BLUE = (50, 80, 150)


def make_layer(box=(58, 58, 70, 70), opacity=255, side=128):
    layer = Image.new("RGBA", (side, side))
    ImageDraw.Draw(layer).rectangle([x * side // 128 for x in box], fill=(*BLUE, opacity))
    return layer


def test_it_keeps_the_guide_contract():
    check_guide("colors")


@pytest.mark.parametrize("model", ["dcadif-small", "fedr-small"])
def test_a_dab_sets_its_color_and_spreads(model):
    result = mi.restore(WALL, HOLE, model, colors=make_layer())
    assert result.record["guides"] == ["colors"]
    assert result.image[60:68, 60:68].mean((0, 1)) == pytest.approx(BLUE, abs=10)
    assert 70 < result.image[50, 64, 0] < 160
    assert result.image[32, 40:88].mean(0) == pytest.approx((185, 170, 140), abs=10)


def test_opacity_is_the_strength():
    image = mi.restore(WALL, HOLE, colors=make_layer(opacity=128), texture=0).image
    assert image[64, 64] == pytest.approx(np.add(BLUE, (185, 170, 140)) / 2, abs=8)


def test_a_drawn_outline_contains_a_dab():
    drawing = Image.new("L", (128, 128), 255)
    ImageDraw.Draw(drawing).ellipse((48, 48, 80, 80), outline=0, width=2)
    image = mi.restore(WALL, HOLE, lines=drawing, colors=make_layer((62, 62, 66, 66))).image
    assert image[53:56, 60:68].mean((0, 1)) == pytest.approx(BLUE, abs=15)
    assert image[40:44, 60:68].mean((0, 1)) == pytest.approx((185, 170, 140), abs=12)


def test_a_small_dab_reaches_the_middle_of_a_wide_hole():
    wall, mask = np.tile(WALL, (3, 3, 1)), np.pad(np.ones((256, 256), bool), 64)
    image = mi.restore(wall, mask, colors=make_layer((63, 63, 65, 65), side=384), tile=192).image
    assert image[190:194, 190:194].mean((0, 1)) == pytest.approx(BLUE, abs=15)
    assert image[150:160, 187:197, 0].mean() < 160


@pytest.mark.parametrize(
    "layer",
    [
        make_layer(side=512),
        np.asarray(make_layer()).astype(np.uint16) * 257,
        np.asarray(make_layer()) / 255,
        np.where(np.asarray(make_layer())[..., 3:], make_layer(), np.uint8([255, 255, 255, 0])),
    ],
    ids=["larger", "16-bit", "float", "transparent white"],
)
def test_any_encoding_gives_the_same_fill(layer):
    expected, image = (
        mi.restore(WALL, HOLE, colors=x, texture=0).image for x in (make_layer(), layer)
    )
    assert compute_hole_rmse(image, expected, HOLE) < 4


def test_an_empty_layer_is_no_guide():
    result = mi.restore(WALL, HOLE, colors=Image.new("RGBA", (128, 128)))
    assert np.array_equal(result.image, mi.restore(WALL, HOLE).image)


def test_a_flattened_layer_is_an_error():
    with pytest.raises(mi.InputError, match="no alpha channel"):
        mi.restore(WALL, HOLE, colors=make_layer().convert("RGB"))


def test_a_model_without_a_smooth_estimate_names_those_with_one():
    with pytest.raises(mi.InputError, match="these can: dcadif-small"):
        mi.restore(WALL, HOLE, "biharmonic", colors=make_layer())
