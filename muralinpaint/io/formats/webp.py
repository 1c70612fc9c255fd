"""WebP: libvips does the pixels, and this module writes the container around them."""

import io
from typing import BinaryIO

from muralinpaint.io.formats.vips import decode_with_vips, encode_with_vips
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.metadata.exif import build_exif

_RIFF_HEADER_SIZE = 12
_CHUNK_FLAGS = {b"ICCP": 0x20, b"EXIF": 0x08, b"XMP ": 0x04}
_ALPHA_FLAG = 0x10


def decode_webp(file: BinaryIO) -> ImageData:
    """Decodes the first frame of a WebP file."""
    return decode_with_vips(file, "webpload", "warning")


def _pack_chunk(chunk_type: bytes, data: bytes) -> bytes:
    return data and chunk_type + len(data).to_bytes(4, "little") + data + bytes(len(data) % 2)


def encode_webp(file: BinaryIO, image: ImageData) -> list[str]:
    """Writes a lossless WebP file, and returns `not_carried` labels."""
    metadata, simple_file = image.metadata, io.BytesIO()
    encode_with_vips(image, simple_file.write, "webpsave", lossless=True, exact=True)
    exif = build_exif(metadata) if metadata.exif or metadata.resolution else b""
    blocks = {b"ICCP": metadata.icc_profile, b"EXIF": exif, b"XMP ": metadata.xmp}
    flags = sum(flag for chunk_type, flag in _CHUNK_FLAGS.items() if blocks[chunk_type])
    flags += _ALPHA_FLAG * (image.alpha_index is not None)
    canvas = b"".join((length - 1).to_bytes(3, "little") for length in image.size[::-1])
    icc_chunk, *trailing_chunks = (_pack_chunk(*block) for block in blocks.items())
    chunks = [
        _pack_chunk(b"VP8X", flags.to_bytes(4, "little") + canvas),
        icc_chunk,
        simple_file.getvalue()[_RIFF_HEADER_SIZE:],
        *trailing_chunks,
    ]
    file.write(_pack_chunk(b"RIFF", b"WEBP" + b"".join(chunks)))
    return metadata.list_labels(("icc_profile", "exif", "xmp"))
