"""Paint on a transparent layer, and damage erased to transparency."""

import re

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import load_mask_array

import muralinpaint as mi
from muralinpaint.io.masks.loader import load_damage_mask
from muralinpaint.io.pictures import open_image
from muralinpaint.io.rasters import to_array

SIZE = (72, 88)
RED_AND_BLACK = (np.arange(88)[:, None] < 36) * np.uint8([255, 0, 0])


def add_alpha(colors, is_opaque):
    return np.dstack([np.broadcast_to(np.uint8(colors), (*SIZE, 3)), is_opaque * np.uint8(255)])


def load_mask(image, source, **options):
    return to_array(load_damage_mask(open_image(image), source, options))


@pytest.mark.parametrize("color", [0, 255, [255, 0, 0], RED_AND_BLACK])
@pytest.mark.parametrize("damage", [None, "black", "white"])
def test_paint_on_a_layer_marks(raster_mode, image, mask, color, damage):
    assert np.array_equal(load_mask(image, add_alpha(color, mask), damage=damage), mask)


@pytest.mark.parametrize("damage", [None, "black", "white"])
@pytest.mark.parametrize("brightness", [1, 0.1])
def test_an_erased_copy_marks_its_transparent_pixels(raster_mode, image, mask, damage, brightness):
    decoded = (image * brightness).astype(np.uint8)
    for erased in (add_alpha(decoded, ~mask), add_alpha(decoded * ~mask[..., None], ~mask)):
        assert np.array_equal(load_mask(decoded, erased, damage=damage), mask)
        assert np.array_equal(load_mask(erased, erased, damage=damage), mask)
        assert np.array_equal(
            load_mask(decoded, erased.repeat(2, 0).repeat(2, 1), damage=damage), mask
        )


@pytest.mark.parametrize(("color", "polarity"), [(0, "black"), (255, "white"), (128, "white")])
def test_an_erased_opaque_mask_marks_its_transparent_pixels(image, mask, color, polarity):
    erased = add_alpha(color, ~mask)
    assert np.array_equal(load_mask(image, erased), mask)
    assert np.array_equal(load_mask(image, Image.fromarray(erased).convert("LA")), mask)
    with pytest.raises(mi.InputError, match="omit the option"):
        load_mask(image, erased, damage=polarity)


@pytest.mark.parametrize("color", [0, 255, "image"])
def test_heavy_erasure_is_ambiguous_and_the_advice_is_right(image, color):
    hole = np.zeros(SIZE, bool)
    hole[6:-6, 10:-10] = True
    erased = add_alpha(image if color == "image" else color, ~hole)
    with pytest.raises(mi.InputError, match="opaque") as caught:
        load_mask(image, erased)
    for_transparent, for_opaque = re.findall(r"damage='(\w+)'", str(caught.value))
    assert np.array_equal(load_mask(image, erased, damage=for_transparent), hole)
    assert np.array_equal(load_mask(image, erased, damage=for_opaque), ~hole)
    assert np.array_equal(load_mask(erased, erased), hole)


def test_a_soft_eraser_leaves_no_translucent_edge(image, mask):
    alpha = 255 - (255 * ndimage.gaussian_filter(mask * 1.0, 1)).astype(np.uint8)
    erased = np.dstack([image, alpha])
    assert mi.restore(erased, erased, "biharmonic").image[..., 3].min() > 240


def test_the_transparent_margin_of_a_fragment_is_not_damage(image, mask):
    is_fragment = np.indices(SIZE)[0] < 64
    decoded, erased = add_alpha(image, is_fragment), add_alpha(image, is_fragment & ~mask)
    assert np.array_equal(load_mask(decoded, erased), mask)


def test_a_black_and_white_mask_may_have_a_margin_or_erased_holes(mask):
    is_opaque = np.indices(SIZE)[0] < 60
    colors = mask[..., None] * 255
    assert np.array_equal(load_mask_array(add_alpha(colors, is_opaque), SIZE), mask)
    assert np.array_equal(load_mask_array(add_alpha(255 - colors, is_opaque), SIZE, "black"), mask)
    hole = np.zeros(SIZE, bool)
    hole[56:66, 10:30] = True
    assert np.array_equal(load_mask_array(add_alpha(colors, ~hole), SIZE), mask | hole)


def test_black_and_white_paint_on_a_layer_needs_a_polarity(mask):
    layer = add_alpha(RED_AND_BLACK[:, :1], mask)
    with pytest.raises(mi.InputError, match="both black and white"):
        load_mask_array(layer, SIZE)
    assert np.array_equal(load_mask_array(layer, SIZE, "white"), mask & (np.arange(88) < 36))
    assert not load_mask_array(mask, SIZE, protect=layer).any()


def test_a_protect_layer_may_cover_most_but_an_erased_copy_is_rejected(image, mask):
    is_left = np.indices(SIZE)[1] < 80
    assert np.array_equal(load_mask(image, mask, protect=add_alpha(0, is_left)), mask & ~is_left)
    with pytest.raises(mi.InputError, match="white on black"):
        load_mask(image, mask, protect=add_alpha(image, is_left))
