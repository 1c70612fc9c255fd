"""JPEG: libvips does the pixels, and this module the metadata segments."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from muralinpaint.errors import summarize_error
from muralinpaint.io.formats.base import UnsupportedError
from muralinpaint.io.formats.vips import decode_with_vips, encode_with_vips, make_inserting_writer
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.metadata import photoshop
from muralinpaint.io.metadata.exif import EXIF_PREFIX, build_exif
from muralinpaint.io.metadata.model import DEFAULT_RESOLUTION
from muralinpaint.io.metadata.xmp import extract_declaration

_APP0, _APP1, _APP2, _APP13, _APP15, _COMMENT, _SCAN = 0xE0, 0xE1, 0xE2, 0xED, 0xEF, 0xFE, 0xDA
_MAX_SEGMENT_SIZE = 65533
_XMP_PREFIX, _ICC_PREFIX = b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"
_DECODED_PREFIXES = (b"JFIF\0", b"Adobe", EXIF_PREFIX, _XMP_PREFIX, _ICC_PREFIX)
_SEGMENT_LABELS = {
    b"MPF\0": "embedded images",
    b"http://ns.adobe.com/xmp/extension/": "extended XMP",
    b"urn:iso:std:iso:ts:21496": "gain map",
    b"JP": "content credentials",
}
_XMP_LABELS = {rb"hdrgm:|HDRGainMap": "gain map", rb"MotionPhoto|MicroVideo": "embedded video"}
# What libjpeg warns of in valid files from cameras and phones.
_HARMLESS_WARNING = re.compile("extraneous bytes|Invalid SOS|unknown JFIF|Unknown Adobe")
_UNSUPPORTED_ERROR = re.compile("Unsupported JPEG|not implemented|not supported|Requested feature")


def _iter_segments(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yields the marker and data of each segment before the first scan."""
    file.seek(2)
    while byte := file.read(1):
        if byte != b"\xff":  # padding
            continue
        while byte == b"\xff":
            byte = file.read(1)
        if not byte or byte[0] == _SCAN:
            return
        if byte != b"\0":
            yield byte[0], file.read(max(0, int.from_bytes(file.read(2)) - 2))


def _decode_pixels(file: BinaryIO) -> ImageData:
    """libjpeg reports missing data as a warning, so warnings fail unless they are harmless."""
    try:
        return decode_with_vips(file, "jpegload", "warning")
    except ValueError as error:
        if _UNSUPPORTED_ERROR.search(str(error)):
            reason = f"is an unsupported kind of JPEG ({summarize_error(error)})"
            raise UnsupportedError(f"{reason}: convert it to TIFF or PNG") from None
        if not _HARMLESS_WARNING.search(str(error)):
            raise
    return decode_with_vips(file, "jpegload", "truncated")


def decode_jpeg(file: BinaryIO) -> ImageData:
    """Decodes a JPEG file."""
    image = _decode_pixels(file)
    dropped, resources = list(image.dropped), b""
    for marker, data in _iter_segments(file):
        if marker == _COMMENT:
            dropped.append("JPEG comment")
        elif marker == _APP13 and data.startswith(photoshop.JPEG_PREFIX):
            resources += data.removeprefix(photoshop.JPEG_PREFIX)
        elif _APP0 <= marker <= _APP15 and not data.startswith(_DECODED_PREFIXES):
            labels = (label for prefix, label in _SEGMENT_LABELS.items() if data.startswith(prefix))
            dropped.append(next(labels, f"JPEG APP{marker - _APP0} segment"))
    dropped += [label for key, label in _XMP_LABELS.items() if re.search(key, image.metadata.xmp)]
    iptc, resources = photoshop.split_resources(resources)
    metadata = replace(image.metadata, iptc=iptc, photoshop=resources)
    return replace(image, metadata=metadata, dropped=tuple(dropped))


def _split_data(data: bytes, header_size: int) -> list[bytes]:
    size = _MAX_SEGMENT_SIZE - header_size
    return [data[start : start + size] for start in range(0, len(data), size)]


def encode_jpeg(file: BinaryIO, image: ImageData) -> list[str]:
    """Writes a JPEG file, and returns `not_carried` labels."""
    metadata, segments, carried_fields = image.metadata, [], ["iptc", "photoshop"]
    if not image.cmyk:  # JFIF allows only grayscale and YCbCr
        resolution = metadata.resolution or DEFAULT_RESOLUTION
        density = (min(max(round(value), 1), 2**16 - 1) for value in resolution)
        segments.append((_APP0, struct.pack(">5s3B2H2x", b"JFIF", 1, 1, 1, *density)))
    exif, xmp = EXIF_PREFIX + build_exif(metadata), metadata.xmp
    if (metadata.exif or image.cmyk) and len(exif) <= _MAX_SEGMENT_SIZE:
        segments.append((_APP1, exif))
        carried_fields.append("exif")
    if len(_XMP_PREFIX + xmp) <= _MAX_SEGMENT_SIZE:
        carried_fields.append("xmp")
    else:
        xmp = extract_declaration(xmp)
    if xmp:
        segments.append((_APP1, _XMP_PREFIX + xmp))
    if len(parts := _split_data(metadata.icc_profile, len(_ICC_PREFIX) + 2)) < 256:
        carried_fields.append("icc_profile")
        for number, part in enumerate(parts, 1):
            segments.append((_APP2, _ICC_PREFIX + bytes([number, len(parts)]) + part))
    resources = photoshop.join_resources(metadata.iptc, metadata.photoshop)
    for part in _split_data(resources, len(photoshop.JPEG_PREFIX)):
        segments.append((_APP13, photoshop.JPEG_PREFIX + part))
    data = b"".join(
        struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in segments
    )
    write = make_inserting_writer(file, 2, data)
    encode_with_vips(image, write, "jpegsave", Q=98, subsample_mode="off")
    return metadata.list_labels(carried_fields)
