"""Which of a TIFF's directories is the image, and which of its tags matter."""

import struct

import numpy as np
import pytest
import tifffile

import muralinpaint as mi
from muralinpaint.io.pictures import read_picture

ARTIST = (315, "s", 0, "Ann", True)


def write_pages(path, *pages):
    with tifffile.TiffWriter(path, kind="generic") as file:
        for pixels, options in pages:
            file.write(pixels, **options)
    return path


@pytest.mark.parametrize("options", [{"subfiletype": 1, "subifds": 1}, {"subfiletype": 1}, {}])
def test_a_preview_before_the_image_is_skipped(image, tmp_path, options):
    preview = image[::5, ::5], options | {"extratags": [ARTIST, (274, "H", 1, 3, True)]}
    decoded = read_picture(write_pages(tmp_path / "in.tif", preview, (image, {})))
    assert np.array_equal(decoded.pixels, image[::-1, ::-1])
    assert decoded.metadata.exif[315].data == b"Ann\0"
    assert decoded.dropped == ("pyramid levels or previews",)


@pytest.mark.parametrize("options", [{"subifds": 1}, {}])
def test_a_preview_does_not_replace_a_truncated_image(image, tmp_path, options):
    preview = image[::5, ::5], options | {"subfiletype": 1}
    path = write_pages(tmp_path / "in.tif", preview, (image, {}))
    with tifffile.TiffFile(path) as file:
        end = file.pages.first.dataoffsets[0] + file.pages.first.databytecounts[0]
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(mi.InputError, match="only its preview"):
        read_picture(path)


def test_the_first_of_unrelated_pages_is_the_image(image, tmp_path):
    decoded = read_picture(write_pages(tmp_path / "in.tif", (image[:9, :30], {}), (image, {})))
    assert (decoded.size, decoded.dropped) == ((9, 30), ("pages after the first",))


def test_camera_raw_is_unsupported(image, tmp_path):
    preview, mosaic = (image, {"subfiletype": 1, "subifds": 1}), image[..., 0]
    path = write_pages(tmp_path / "in.dng", preview, (mosaic, {"photometric": "cfa"}))
    with pytest.raises(mi.InputError, match="camera raw file, which is unsupported"):
        read_picture(path)


def test_a_transparency_mask_becomes_alpha(raster_mode, image, mask, tmp_path):
    mask_page = ~mask, {"subfiletype": 4, "photometric": "mask"}
    decoded = read_picture(write_pages(tmp_path / "in.tif", (image, {}), mask_page))
    assert np.array_equal(decoded.pixels, np.dstack([image, 255 * ~mask])) and not decoded.dropped


MODEL_ENTRY = struct.pack("<HHI", 272, 2, 10)


def swap_first_entries(data):
    start = struct.unpack("<I", data[4:8])[0] + 2
    first, second = data[start : start + 12], data[start + 12 : start + 24]
    return data.replace(first + second, second + first)


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data.replace(b"model####", b"model\0\0\0\0"),
        lambda data: data.replace(b"model####\0", b"model#####"),
        lambda data: data.replace(MODEL_ENTRY, struct.pack("<HHI", 272, 99, 10)),
        lambda data: data.replace(MODEL_ENTRY, struct.pack("<HHI", 272, 2, 10**9)),
        lambda data: data.replace(MODEL_ENTRY, struct.pack("<HHI", 34665, 4, 1)),
        swap_first_entries,
    ],
    ids=["padded", "unterminated", "unknown type", "past the end", "invalid EXIF", "unsorted"],
)
def test_a_malformed_descriptive_tag_is_harmless(
    stub_pipeline, image, mask, tmp_path, caplog, edit
):
    path = tmp_path / "in.tif"
    tifffile.imwrite(path, image, extratags=[(272, "s", 0, "model####", True)])
    edited = edit(path.read_bytes())
    assert edited != path.read_bytes()
    path.write_bytes(edited)
    saved = stub_pipeline(path, mask).save(tmp_path / "out.tif")
    assert not [record for record in caplog.records if record.name == "tifffile"]
    assert np.array_equal(tifffile.imread(saved)[~mask], image[~mask])


def test_the_callers_own_tifffile_messages_are_not_filtered(image, tmp_path, caplog):
    tifffile.imwrite(tmp_path / "in.tif", image)
    read_picture(tmp_path / "in.tif")
    tifffile.logger().error("truncated strip")
    assert caplog.messages == ["truncated strip"]
