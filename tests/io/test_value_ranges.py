"""Data in any part of its dtype's range is restored and displayed like full-range data."""

import numpy as np
import pytest
from support import compute_hole_rmse

import muralinpaint as mi
from muralinpaint.io.colour import Levels, read_rgb8
from muralinpaint.io.display import render_view
from muralinpaint.io.pictures import read_picture
from muralinpaint.io.value_ranges import estimate_value_ranges


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("f4", 0, 0.05),
        ("f8", 0, 1e-6),
        ("f4", -0.02, 0.02),
        ("f4", 0.45, 0.5),
        ("f4", 280, 300),
        ("f4", 0, 40),
        ("u2", 0, 1023),
        ("u2", 0, 16383),
        ("u2", 30000, 32000),
        ("u1", 0, 31),
    ],
)
def test_the_fill_and_its_display_have_normal_contrast(image, mask, dtype, black, white):
    image = image[..., 1]
    result = mi.restore((black + image / 255 * (white - black)).astype(dtype), mask, texture=0)
    actual = (result.image.astype(float) - black) / (white - black) * 255
    expected_error = compute_hole_rmse(mi.restore(image, mask, texture=0).image, image, mask)
    assert compute_hole_rmse(actual, image, mask) < 1.15 * expected_error
    window = slice(0, 72), slice(0, 88)
    shown = np.asarray(
        render_view(
            result.make_image_data(), result.sparse_pixels.value_ranges[0], window, (88, 72)
        )
    )
    assert shown.std() > 0.55 * image.std() and shown.mean() > 0.55 * image.mean()


@pytest.mark.parametrize(("dtype", "white"), [("u2", 1023), ("u2", 16383), ("f4", 0.125)])
def test_read_rgb8_scales_dim_data(image, dtype, white):
    actual = read_rgb8((image / 255 * white).astype(dtype))
    assert np.abs(actual.astype(int) - image).max() <= 1


def test_read_rgb8_leaves_8_bits_as_they_are(image):
    assert np.array_equal(read_rgb8(image // 8), image // 8)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_a_small_highlight_beside_damage_is_not_clipped(raster_mode, stub_pipeline, dtype, white):
    pixels, mask = np.full((700, 700), white / 50).astype(dtype), np.zeros((700, 700), bool)
    pixels[301:304, 301:304], mask[302, 302] = white * 0.9, True
    assert stub_pipeline(pixels, mask).image[302, 302] > white * 0.6


def test_neither_damage_nor_a_distant_hot_pixel_sets_the_range(image, mask):
    pixels = np.pad(image * np.uint16(4), ((0, 100), (0, 0), (0, 0)), "reflect")
    mask = np.pad(mask, ((0, 100), (0, 0)))
    pixels[mask] = pixels[170, 5] = 65535
    assert estimate_value_ranges(read_picture(pixels), mask) == [Levels(0, 1023)] * 3
