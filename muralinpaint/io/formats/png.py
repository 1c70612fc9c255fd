"""PNG: libvips does the pixels, and ancillary chunks are copied as they are."""

import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from muralinpaint.io.formats.base import LATER_PAGES_LABEL, rescale_bits
from muralinpaint.io.formats.vips import decode_with_vips, encode_with_vips, make_inserting_writer
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.metadata.exif import build_exif
from muralinpaint.io.metadata.model import PngChunk, format_chunk_label
from muralinpaint.io.rasters import map_rasters

_SIGNATURE_SIZE, _HEADER_SIZE = 8, 33
_COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_DECODED_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"tRNS", b"pHYs", b"fcTL", b"fdAT")
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"


def _iter_ancillary_chunks(file: BinaryIO) -> Iterator[PngChunk]:
    file_size = file.seek(0, os.SEEK_END)
    offset = _SIGNATURE_SIZE
    while offset + 12 <= file_size:
        file.seek(offset)
        size, chunk_type = struct.unpack(">I4s", file.read(8))
        offset += size + 12
        if chunk_type == b"IEND" or offset > file_size:
            return
        if chunk_type not in _DECODED_CHUNKS:
            yield chunk_type, file.read(size)


def decode_png(file: BinaryIO) -> ImageData:
    """Decodes a PNG file. libpng's warnings are about ancillary chunks, so they are ignored."""
    chunks = list(_iter_ancillary_chunks(file))
    # libvips does not read the chunks that follow the pixels.
    image = decode_with_vips(file, "pngload", exif_block=dict(chunks).get(b"eXIf", b""))
    xmp, dropped = image.metadata.xmp, list(image.dropped)
    color_chunks, text_chunks = [], []
    for chunk_type, data in chunks:
        if chunk_type in _COLOR_CHUNKS:
            color_chunks.append((chunk_type, data))
        elif chunk_type in _TEXT_CHUNKS and data.startswith(_XMP_KEYWORD):
            is_plain = chunk_type == b"iTXt" and data.startswith(_XMP_KEYWORD + b"\0")
            xmp = data.split(b"\0", 5)[-1] if is_plain else xmp
            dropped += [] if xmp else ["XMP"]
        elif chunk_type in _TEXT_CHUNKS:
            text_chunks.append((chunk_type, data))
        elif chunk_type == b"iCCP":
            dropped += [] if image.metadata.icc_profile else ["ICC profile"]
        elif chunk_type == b"acTL":
            dropped.append(LATER_PAGES_LABEL)
        elif chunk_type != b"eXIf":
            dropped.append(format_chunk_label(chunk_type))
    metadata = replace(
        image.metadata, xmp=xmp, png_color=tuple(color_chunks), png_text=tuple(text_chunks)
    )
    return replace(image, metadata=metadata, dropped=tuple(dropped))


def _pack_chunk(chunk_type: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)


def encode_png(file: BinaryIO, image: ImageData) -> list[str]:
    """Writes a PNG file, and returns `not_carried` labels."""
    metadata, chunks = image.metadata, list(image.metadata.png_color)
    if bit_depth := image.bit_depth:  # PNG stores other depths scaled, with their depth in sBIT
        chunks.append((b"sBIT", bytes([bit_depth]) * image.pixels.shape[2]))
        pixels = map_rasters(
            lambda values: rescale_bits(values, bit_depth, np.uint16), image.pixels
        )
        image = replace(image, pixels=pixels)
    if metadata.icc_profile:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc_profile)))
    if metadata.exif:
        chunks.append((b"eXIf", build_exif(metadata)))
    if metadata.xmp:
        chunks.append((b"iTXt", _XMP_KEYWORD + bytes(4) + metadata.xmp))
    data = b"".join(_pack_chunk(*chunk) for chunk in (*chunks, *metadata.png_text))
    write = make_inserting_writer(file, _HEADER_SIZE, data)
    encode_with_vips(image, write, "pngsave", compression=2, filter="sub")
    return metadata.list_labels(("icc_profile", "exif", "xmp", "png_color", "png_text"))
