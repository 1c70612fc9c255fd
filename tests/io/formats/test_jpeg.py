"""JPEG's metadata segments."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, IptcImagePlugin

import muralinpaint as mi
from muralinpaint.io.pictures import read_picture

IPTC = b"\x1c\x02\x00\x00\x02\x00\x04\x1c\x02\x50\x00\x04Anna"
PATH_RESOURCE = b"8BIM\x07\xd0\x03cut\0\0\0\3abc\0"
RESOURCES = PATH_RESOURCE + b"8BIM\x04\x04\0\0" + len(IPTC).to_bytes(4) + IPTC


def write_jpeg(path, pixels, *segments, **options):
    extra = b"".join(bytes([255, m]) + (len(data) + 2).to_bytes(2) + data for m, data in segments)
    Image.fromarray(pixels).save(path, extra=extra, **options)
    return path


@pytest.mark.parametrize("open_source", [str, Image.open])
def test_iptc_is_valid_in_tiff_and_back_in_jpeg(stub_pipeline, image, mask, tmp_path, open_source):
    source = write_jpeg(tmp_path / "in.jpg", image, (0xED, b"Photoshop 3.0\0" + RESOURCES))
    result = stub_pipeline(open_source(source), mask)
    with tifffile.TiffFile(result.save(tmp_path / "out.tif")) as file:
        assert file.pages.first.tags[33723].value == IPTC
        assert PATH_RESOURCE in file.pages.first.tags[34377].value
    assert result.record["output"]["not_carried"] == []
    for path in (
        tmp_path / "out.tif",
        stub_pipeline(tmp_path / "out.tif", mask).save(tmp_path / "2.jpg"),
    ):
        with Image.open(path) as saved:
            assert IptcImagePlugin.getiptcinfo(saved)[2, 80] == b"Anna"
    result.save(tmp_path / "out.png")
    assert result.record["output"]["not_carried"] == ["IPTC", "Photoshop resources"]


def test_other_segments_are_named(image, tmp_path):
    segments = (0xE2, b"MPF\0II*\0"), (0xE5, b"a camera's own")
    options = {"comment": "cave 220", "xmp": b'<x hdrgm:Version="1.0"/>'}
    decoded = read_picture(write_jpeg(tmp_path / "in.jpg", image, *segments, **options))
    assert set(decoded.dropped) == {
        "embedded images",
        "JPEG APP5 segment",
        "JPEG comment",
        "gain map",
    }


def test_metadata_larger_than_a_segment(image, mask, tmp_path):
    profile = imagecodecs.cms_profile("srgb") + bytes(150_000)
    xmp = b"<rdf:RDF>" + b" " * 70_000 + b"</rdf:RDF>"
    tifffile.imwrite(tmp_path / "in.tif", image, iccprofile=profile, extratags=[(700, 1, 0, xmp)])
    result = mi.restore(tmp_path / "in.tif", mask)
    with Image.open(result.save(tmp_path / "out.jpg")) as saved:
        assert saved.info["icc_profile"] == profile
        assert b"compositeWithTrainedAlgorithmicMedia" in saved.info["xmp"]
    assert result.record["output"]["not_carried"] == ["XMP"]


def test_cmyk_keeps_its_inks_and_resolution(stub_pipeline, image, mask, tmp_path):
    Image.fromarray(image).convert("CMYK").save(tmp_path / "in.tif", dpi=(300, 300))
    result = stub_pipeline(tmp_path / "in.tif", mask)
    with Image.open(result.save(tmp_path / "out.jpg")) as saved:
        assert np.abs(np.asarray(saved, int) - result.image).mean() < 2
        assert saved.info["dpi"] == (300, 300)


def test_12_bit_jpeg_is_unsupported(image, tmp_path):
    data = imagecodecs.jpeg8_encode(image * np.uint16(16), bitspersample=12)
    (tmp_path / "in.jpg").write_bytes(data)
    with pytest.raises(mi.InputError, match="unsupported kind of JPEG"):
        read_picture(tmp_path / "in.jpg")
