"""Declared no-data pixels are neither paint nor damage."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import make_stub_pipeline

import muralinpaint as mi
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.geometry import Box
from muralinpaint.io.pictures import read_picture
from muralinpaint.restoration.tile_source import make_tile_source


@pytest.fixture
def write_orthophoto(tmp_path):
    def write(pixels, nodata_text):
        tags = [(42113, "s", 0, nodata_text, True)]
        tifffile.imwrite(tmp_path / "in.tif", pixels, photometric="rgb", extratags=tags)
        return tmp_path / "in.tif"

    return write


@pytest.mark.parametrize(
    ("dtype", "white", "nodata_text"),
    [
        ("u1", 255, "0"),
        ("u1", 255, "255"),
        ("u2", 4095, "65535"),
        ("f4", 1, "nan"),
        ("f8", 0.1, "-9999"),
        ("f4", 1, "-3.40282346638529e+38"),
    ],
)
def test_no_data_acts_as_transparency(
    raster_mode, stub_pipeline, image, mask, write_orthophoto, tmp_path, dtype, white, nodata_text
):
    margin = np.indices(mask.shape)[1] < 30
    mask &= ~margin
    pixels = (image / 255 * white).astype(dtype)
    expected = stub_pipeline(np.dstack([pixels, ~margin]).astype(dtype), mask).image[..., :3]
    pixels[margin] = expected[margin] = float(nodata_text)
    result = stub_pipeline(write_orthophoto(pixels, nodata_text), mask)
    np.testing.assert_allclose(result.image, expected, rtol=1e-5)
    assert (read_rgb8(result.save(tmp_path / "out.tif", also=["report"]))[margin] == 255).all()


def test_a_pil_image_declares_no_data_too(image, write_orthophoto):
    assert read_picture(Image.open(write_orthophoto(image, "0"))).nodata == 0


def test_one_zero_channel_is_paint(image, mask, write_orthophoto):
    image[..., 2] = image[:5] = 0
    wall = make_tile_source(read_picture(write_orthophoto(image, "0")), mask)
    expected = mask | (np.indices(mask.shape)[0] < 5)
    assert np.array_equal(wall.read_tile(Box(0, 0, *mask.shape))[1][0, 0], expected)


@pytest.mark.parametrize("model", ["biharmonic", "dcadif-small"])
def test_no_data_does_not_darken_a_wide_hole(write_orthophoto, model):
    pixels, mask = np.full((200, 400, 3), 0.6, np.float32), np.zeros((200, 400), bool)
    pixels[:, :100], mask[:, 100:300] = np.nan, True
    result = mi.restore(write_orthophoto(pixels, "nan"), mask, model, tile=128)
    assert result.image[:, 100:130].mean() == pytest.approx(0.6, abs=0.05)


def test_a_fill_never_equals_the_no_data_value(image, mask, write_orthophoto):
    model = make_stub_pipeline(lambda scene: scene.picture - 0.5)[0]
    assert model(image, mask).image[mask].min() == 0
    assert model(write_orthophoto(image, "0"), mask).image[mask].min() == 1


def test_an_image_with_only_no_data_is_an_error(stub_pipeline, image, mask, write_orthophoto):
    with pytest.raises(mi.InputError, match="has the no-data value 0"):
        stub_pipeline(write_orthophoto(0 * image, "0"), mask)


def test_alpha_that_is_zero_everywhere_is_ignored(stub_pipeline, image, mask):
    actual = stub_pipeline(np.dstack([image, 0 * image[..., 0]]), mask).image[..., :3]
    assert np.array_equal(actual, stub_pipeline(image, mask).image)


def test_no_data_does_not_darken_a_neutral_rendering(stub_pipeline, mask, write_orthophoto):
    pixels = np.full((*mask.shape, 3), 200, np.uint8)
    pixels[:, :30] = 0
    assert (
        stub_pipeline(write_orthophoto(pixels, "0"), mask).render("neutral").image[mask] == 200
    ).all()
