"""Tags that only a TIFF output can hold."""

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image

import muralinpaint as mi
from muralinpaint.io.formats.tiff import writer
from muralinpaint.io.pictures import read_picture

GEOTIFF_TAGS = [
    (33550, "d", 3, (0.001, 0.001, 0), True),
    (33922, "d", 6, (0, 0, 0, 500000, 4000000, 0), True),
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633), True),
    (34737, "s", 0, "WGS 84 / UTM zone 33N|", True),
    (42113, "s", 0, "0", True),
]


@pytest.mark.parametrize("options", [{}, {"byteorder": ">", "bigtiff": True}])
def test_georeferencing_is_kept(stub_pipeline, image, mask, tmp_path, options):
    tags = [*GEOTIFF_TAGS, (65000, "s", 0, "a scanner's own", True)]
    tifffile.imwrite(tmp_path / "in.tif", image, extratags=tags, **options)
    result = stub_pipeline(tmp_path / "in.tif", mask)
    with tifffile.TiffFile(result.save(tmp_path / "out.tif")) as file:
        for code, _, _, value, _ in GEOTIFF_TAGS:
            assert file.pages.first.tags.valueof(code) == value
    assert result.record["output"]["not_carried"] == ["tag 65000"]
    result.save(tmp_path / "out.png")
    assert result.record["output"]["not_carried"] == ["tag 65000", "GeoTIFF", "no-data value"]


def test_georeferencing_is_dropped_if_rows_and_columns_move(image, tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", image, extratags=[*GEOTIFF_TAGS, (274, "H", 1, 6)])
    decoded = read_picture(tmp_path / "in.tif")
    assert (decoded.metadata.geotiff, decoded.dropped) == ({}, ("GeoTIFF",))


def test_bigtiff_has_its_exif_directory(stub_pipeline, image, mask, tmp_path, monkeypatch):
    exif = Image.Exif()
    exif[34665] = {36867: "2001:02:03 04:05:06"}
    Image.fromarray(image).save(tmp_path / "in.png", exif=exif)
    monkeypatch.setattr(writer, "_MAX_CLASSIC_BYTES", 1)
    path = stub_pipeline(tmp_path / "in.png", mask).save(tmp_path / "out.tif")
    with tifffile.TiffFile(path) as file:
        assert file.is_bigtiff
        assert file.pages.first.tags[34665].value == {"DateTimeOriginal": "2001:02:03 04:05:06"}
    assert read_picture(path).metadata.exif[34665][36867].data == b"2001:02:03 04:05:06\0"


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f8"])
def test_floats_save_with_a_trained_models_declaration(image, mask, tmp_path, dtype):
    result = mi.restore((image / 255).astype(dtype), mask)
    decoded = read_picture(result.save(tmp_path / "out.tif", also=["layer"]))
    assert np.array_equal(decoded.pixels, result.image)
    assert b"compositeWithTrainedAlgorithmicMedia" in decoded.metadata.xmp


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "f4"])
def test_libtiff_reads_the_output(raster_mode, stub_pipeline, image, mask, tmp_path, dtype):
    result = stub_pipeline(image.astype(dtype), mask)
    data = result.save(tmp_path / "out.tif").read_bytes()
    actual = pyvips.Image.new_from_buffer(data, "", fail_on="warning").numpy()
    assert np.array_equal(actual, result.image)
