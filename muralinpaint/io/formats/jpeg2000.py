"""JPEG 2000, decoded whole by imagecodecs."""

import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import imagecodecs
import numpy as np

from muralinpaint.io.formats import base
from muralinpaint.io.image_data import ImageData, get_array_shape
from muralinpaint.io.metadata.exif import parse_exif
from muralinpaint.io.metadata.model import Metadata

_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_GEOTIFF_UUID = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_EXIF_UUID = b"JpgTiffExif->JP2"
_DECODED_BOXES = {
    *(b"jP  ", b"ftyp", b"rreq", b"free", b"ihdr", b"bpcc", b"colr", b"pclr", b"cmap", b"cdef"),
    *(b"resc", b"resd", _XMP_UUID, _GEOTIFF_UUID, _EXIF_UUID),
}
_STRAIGHT_ALPHA, _PREMULTIPLIED_ALPHA = 1, 2
_METERS_PER_INCH = 0.0254


def _iter_boxes(data: memoryview) -> Iterator[tuple[bytes, bytes]]:
    """Yields the type, or UUID, and the contents of each box but the codestream."""
    while len(data) >= 8:
        size, box_type = struct.unpack_from(">I4s", data)
        start, end = (16, int.from_bytes(data[8:16])) if size == 1 else (8, size or len(data))
        contents, data = data[start:end], data[max(start, end) :]
        if box_type in (b"jp2h", b"res "):
            yield from _iter_boxes(contents)
        elif box_type == b"uuid":
            yield bytes(contents[:16]), bytes(contents[16:])
        elif box_type != b"jp2c":
            yield box_type, bytes(contents)


def _read_metadata(boxes: dict[bytes, bytes], icc_profile: bytes) -> tuple[Metadata, list[str]]:
    metadata, dropped = parse_exif(boxes.get(_EXIF_UUID, b""))
    resolution = metadata.resolution
    if len(box := boxes.get(b"resc", boxes.get(b"resd", b""))) == 10:
        *ratios, y_exponent, x_exponent = struct.unpack(">4H2b", box)
        if all(ratios):
            x, y = ratios[2] / ratios[3] * 10**x_exponent, ratios[0] / ratios[1] * 10**y_exponent
            resolution = (x * _METERS_PER_INCH, y * _METERS_PER_INCH)
    for box_type in sorted(boxes.keys() - _DECODED_BOXES):
        name = box_type.decode("ascii", "replace").strip() if len(box_type) == 4 else "uuid"
        dropped.append(f"JPEG 2000 {name} box")
    metadata = replace(
        metadata,
        resolution=resolution,
        icc_profile=icc_profile,
        xmp=boxes.get(_XMP_UUID, b""),
        geotiff=parse_exif(boxes.get(_GEOTIFF_UUID, b""))[0].geotiff,
    )
    return metadata, dropped


def decode_jpeg2000(file: BinaryIO) -> ImageData:
    """Decodes a JP2 file or a bare codestream."""
    file.seek(0)
    data = file.read()
    header = imagecodecs.jpeg2k_info(data)
    base.check_size(header["shape"], is_streamed=False)
    boxes = {} if data.startswith(b"\xff\x4f") else dict(_iter_boxes(memoryview(data)))
    metadata, dropped = _read_metadata(boxes, header["iccprofile"] or b"")
    samples = np.atleast_3d(imagecodecs.jpeg2k_decode(data, numthreads=os.process_cpu_count()))
    channel_count = samples.shape[2]
    # A bare codestream does not define its channels, so a second or fourth is taken for alpha.
    channel_types = {} if boxes or channel_count not in (2, 4) else {channel_count - 1: 1}
    for index, channel_type, _ in struct.iter_unpack(">3H", boxes.get(b"cdef", b"")[2:]):
        channel_types[index] = channel_type
    alpha_types = (_STRAIGHT_ALPHA, _PREMULTIPLIED_ALPHA)
    alphas = sorted(index for index, each in channel_types.items() if each in alpha_types)
    is_cmyk = header["colorspace"] == imagecodecs.JPEG2K.CLRSPC.CMYK
    is_cmyk |= metadata.icc_profile[16:20] == b"CMYK" and channel_count >= 4
    color_count = 4 if is_cmyk else 1 if channel_count - len(alphas) < 3 else 3
    bit_depth = 8 * samples.itemsize if b"pclr" in boxes else header["bitspersample"]
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray
    if bit_depth < 8 and samples.dtype == np.uint8:
        convert, bit_depth = partial(base.rescale_bits, bit_depth=bit_depth, dtype=np.uint8), 8
    pixels = base.convert_raster(convert, samples)
    if alphas and channel_types[alphas[0]] == _PREMULTIPLIED_ALPHA:
        pixels = base.convert_raster(
            lambda values: base.unpremultiply_alpha(values, color_count, alphas[0], bit_depth),
            pixels,
        )
    return ImageData(
        pixels,
        get_array_shape(pixels),
        cmyk=is_cmyk,
        metadata=metadata,
        dropped=tuple(dropped),
        extra_channels=base.list_extra_channels(channel_count, color_count, alphas),
        bit_depth=bit_depth if 8 < bit_depth < 16 else None,
    )
