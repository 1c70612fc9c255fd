"""Each file is read, or is named as unsupported or as corrupt."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import muralinpaint as mi
from muralinpaint.io.formats import base
from muralinpaint.io.pictures import read_picture

FORMATS = ["PNG", "JPEG", "TIFF", "WEBP", "JPEG2000", "BMP", "GIF", "AVIF"]


def encode_with_pillow(pixels, format_name):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format_name)
    return file.getvalue()


@pytest.mark.parametrize("format_name", FORMATS)
def test_the_signature_selects_the_format(image, tmp_path, format_name):
    path = tmp_path / "misnamed.png"
    path.write_bytes(encode_with_pillow(image, format_name))
    expected = np.asarray(Image.open(path).convert("RGB"), int)
    assert np.abs(read_picture(path).pixels[..., :3] - expected).mean() < 3


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_truncated_file_is_an_error(image, tmp_path, format_name):
    data = encode_with_pillow(image, format_name)
    (tmp_path / "in").write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(mi.InputError, match="truncated or corrupt"):
        read_picture(tmp_path / "in")


@pytest.mark.parametrize("format_name", FORMATS)
def test_the_pixel_limit_applies(image, tmp_path, monkeypatch, format_name):
    (tmp_path / "in").write_bytes(encode_with_pillow(image, format_name))
    monkeypatch.setattr(base, "MAX_PIXELS", 1000)
    monkeypatch.setattr(base, "MAX_IN_MEMORY_PIXELS", 1000)
    with pytest.raises(mi.InputError, match="88 x 72, over the limit of 1,000 pixels"):
        read_picture(tmp_path / "in")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "unsupported format, HEIC"),
        (b"8BPS\0\1", "unsupported format, Photoshop"),
        (b"\xff\x0a", "unsupported format, JPEG XL"),
        (b"%PDF-1.7", "unsupported format, PDF"),
        (b"II*\0\x10\0\0\0CR\2\0", "unsupported format, camera raw"),
        (b"BMW parts list, 1987 edition", "unsupported format or is not an image"),
        (b"", "is empty"),
    ],
)
def test_an_unsupported_format_is_not_called_corrupt(tmp_path, header, expected):
    (tmp_path / "in.jpg").write_bytes(header)
    with pytest.raises(mi.InputError, match=expected):
        read_picture(tmp_path / "in.jpg")


def test_png_imports_no_other_codec(input_paths, tmp_path):
    code = (
        "import sys, pathlib; from muralinpaint.io import encoding, pictures;"
        "encoding.write_image(pathlib.Path(sys.argv[2]), pictures.read_picture(sys.argv[1]));"
        "print(*{'tifffile', 'imagecodecs', 'torch'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", code, input_paths[0], tmp_path / "out.png"]
    assert subprocess.check_output(command).strip() == b""


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_loaded_pil_image_does_not_need_its_file(image, tmp_path, format_name):
    (tmp_path / "in").write_bytes(encode_with_pillow(image, format_name))
    with Image.open(tmp_path / "in") as pil_image:
        expected = np.asarray(pil_image.convert("RGB"))
    assert np.array_equal(read_picture(pil_image).pixels, expected)
