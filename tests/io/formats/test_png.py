"""PNG's ancillary chunks."""

import struct
import zlib

import pytest
from PIL import Image, PngImagePlugin

from muralinpaint.io.pictures import read_picture

COLOR_CHUNKS = {
    b"gAMA": struct.pack(">I", 100000),
    b"cHRM": struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000),
    b"cICP": bytes([9, 16, 0, 1]),
}


def pack_chunk(chunk_type, data):
    return len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)


def write_png(path, pixels, chunks, offset=33):
    Image.fromarray(pixels).save(path)
    data = path.read_bytes()
    path.write_bytes(data[:offset] + b"".join(pack_chunk(*c) for c in chunks) + data[offset:])
    return path


def test_color_chunks_are_kept_or_named(raster_mode, stub_pipeline, image, mask, tmp_path):
    result = stub_pipeline(write_png(tmp_path / "in.png", image, COLOR_CHUNKS.items()), mask)
    for path in (result.save(tmp_path / "out.png"), result.save_layer(tmp_path / "layer.png")):
        header = path.read_bytes().partition(b"IDAT")[0]
        assert all(header.count(pack_chunk(*chunk)) == 1 for chunk in COLOR_CHUNKS.items())
    assert result.record["output"]["not_carried"] == []
    result.save(tmp_path / "out.tif")
    expected = ["PNG gAMA chunk", "PNG cHRM chunk", "PNG cICP chunk"]
    assert result.record["output"]["not_carried"] == expected


@pytest.mark.parametrize("open_source", [str, Image.open])
def test_text_and_gamma_are_kept(stub_pipeline, image, mask, tmp_path, open_source):
    chunks, expected = PngImagePlugin.PngInfo(), {f"key {n}": "café" for n in range(60)}
    expected["Title"] = "敦煌"
    for key, text in expected.items():
        chunks.add_text(key, text, zip=key == "key 1")
    chunks.add(b"gAMA", COLOR_CHUNKS[b"gAMA"])
    Image.fromarray(image).save(tmp_path / "in.png", pnginfo=chunks)
    result = stub_pipeline(open_source(tmp_path / "in.png"), mask)
    with Image.open(result.save(tmp_path / "out.png")) as saved:
        assert (saved.text, saved.info["gamma"]) == (expected, 1)
    result.save(tmp_path / "out.webp")
    assert result.record["output"]["not_carried"] == ["PNG text", "PNG gAMA chunk"]


def test_chunks_after_the_pixels_are_read(image, tmp_path):
    exif = Image.Exif()
    exif[315] = "Ann"
    chunks = [
        (b"eXIf", exif.tobytes()[6:]),
        (b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + b"<x/>"),
        (b"prVt", b"private"),
    ]
    decoded = read_picture(write_png(tmp_path / "in.png", image, chunks, offset=-12))
    assert (decoded.metadata.exif[315].data, decoded.metadata.xmp) == (b"Ann\0", b"<x/>")
    assert decoded.dropped == ("PNG prVt chunk",)
