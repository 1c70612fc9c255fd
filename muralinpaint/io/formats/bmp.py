"""BMP, decoded whole by imagecodecs."""

import struct
from typing import BinaryIO

import imagecodecs
import numpy as np

from muralinpaint.io.formats.base import check_size, convert_raster
from muralinpaint.io.image_data import ImageData, get_array_shape
from muralinpaint.io.metadata.model import Metadata

_METERS_PER_INCH = 0.0254
_FILE_HEADER_SIZE = 14
_V5_HEADER = struct.Struct("<I52x4s52x2I4x")


def _read_icc_profile(data: bytes) -> bytes:
    """Returns the profile that a version 5 header embeds, if any."""
    header = data[_FILE_HEADER_SIZE : _FILE_HEADER_SIZE + _V5_HEADER.size]
    header_size, color_space, offset, size = _V5_HEADER.unpack(header.ljust(_V5_HEADER.size))
    if (header_size, color_space) != (_V5_HEADER.size, b"DEBM"):
        return b""
    return data[_FILE_HEADER_SIZE + offset : _FILE_HEADER_SIZE + offset + size]


def decode_bmp(file: BinaryIO) -> ImageData:
    """Decodes a BMP file."""
    file.seek(0)
    data = file.read()
    header = imagecodecs.bmp_info(data)
    check_size(header["shape"], is_streamed=False)
    pixels = convert_raster(np.asarray, np.atleast_3d(imagecodecs.bmp_decode(data)))
    x, y = ((header[key] or 0) * _METERS_PER_INCH for key in ("x_ppm", "y_ppm"))
    metadata = Metadata(
        resolution=(x, y) if min(x, y) > 0 else None, icc_profile=_read_icc_profile(data)
    )
    return ImageData(pixels, get_array_shape(pixels), metadata=metadata)
