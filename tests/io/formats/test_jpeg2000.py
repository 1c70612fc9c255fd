"""JPEG 2000 at its own depth, with its channel definitions and metadata."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from muralinpaint.io.pictures import read_picture


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize(("dtype", "bit_depth"), [("u1", 8), ("u2", 12), ("u2", 16)])
def test_depth_is_kept(raster_mode, tmp_path, container, dtype, bit_depth):
    expected = np.random.default_rng(0).integers(2**bit_depth, size=(40, 50, 3)).astype(dtype)
    data = imagecodecs.jpeg2k_encode(expected, codecformat=container, bitspersample=bit_depth)
    (tmp_path / "in").write_bytes(data)
    image = read_picture(tmp_path / "in")
    np.testing.assert_array_equal(image.pixels, expected, strict=True)
    assert (image.opaque_value, image.dropped) == (2**bit_depth - 1, ())


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "CMYK"])
def test_channels_are_as_pillow_wrote_them(image, tmp_path, mode):
    expected = Image.fromarray(np.dstack([image, image[..., 0]])).convert(mode)
    expected.save(tmp_path / "in.jp2")
    decoded = read_picture(tmp_path / "in.jp2")
    assert np.array_equal(decoded.pixels, np.atleast_3d(expected))
    assert (decoded.alpha is not None, decoded.cmyk) == ("A" in mode, mode == "CMYK")


def test_an_unspecified_channel_is_not_alpha(image, tmp_path):
    pixels = np.dstack([image, image[..., 0]])
    data = imagecodecs.jpeg2k_encode(pixels, colorspace="srgb", extrasample="unspecified")
    (tmp_path / "in.jp2").write_bytes(data)
    assert read_picture(tmp_path / "in.jp2").extra_channels == (3,)


def test_metadata_is_kept_or_named(image, tmp_path):
    profile = imagecodecs.cms_profile("adobergb")
    boxes = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + b"<x/>", b"xml <mets/>"
    data = imagecodecs.jpeg2k_encode(image, iccprofile=profile)
    (tmp_path / "in.jp2").write_bytes(data + b"".join((len(b) + 4).to_bytes(4) + b for b in boxes))
    decoded = read_picture(tmp_path / "in.jp2")
    assert (decoded.metadata.icc_profile, decoded.metadata.xmp) == (profile, b"<x/>")
    assert decoded.dropped == ("JPEG 2000 xml box",)
