"""Between TIFF or EXIF tags and `Metadata`."""

import io
import math
import re
import struct
from collections.abc import Iterable, Mapping
from dataclasses import replace

from PIL import ExifTags

from muralinpaint.io.metadata import ifd, photoshop
from muralinpaint.io.metadata.ifd import EXIF_IFD, GPS_IFD, IPTC, IfdReader, Tag, Tags
from muralinpaint.io.metadata.model import DEFAULT_RESOLUTION, Metadata

EXIF_PREFIX = b"Exif\0\0"
XMP, PHOTOSHOP, ICC_PROFILE, MAKER_NOTE = 700, 34377, 34675, 37500
_DESCRIPTION, _ORIENTATION = 270, 274
_X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 282, 283, 296
_PIXEL_WIDTH, _PIXEL_HEIGHT = 40962, 40963

_DESCRIPTIVE_CODES = {
    *(269, _DESCRIPTION, 271, 272, 285, 305, 306, 315, 316, 33432),  # names, dates and rights
    *(301, 318, 319),  # colorimetry
    *(18246, 18249, *range(40091, 40096)),  # Windows's rating, title, author and keywords
    *(33434, 33437, 34855, 36867, 37386),  # exposure, where TIFF/EP puts it
    *(EXIF_IFD, GPS_IFD),
}
_GEOTIFF_CODES = {33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844}
CARRIED_CODES = {
    *_DESCRIPTIVE_CODES,
    *_GEOTIFF_CODES,
    *(_ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT),
    *(XMP, IPTC, PHOTOSHOP, ICC_PROFILE),
}
"""The tags that `convert_tags` reads."""
_STORAGE_CODES = {
    *range(254, 267),
    *(273, *range(277, 282), 284, 292, 293, 297, 317, 320, *range(322, 329), 330, 332, 334),
    *(*range(338, 342), 347, *range(512, 533), 32995, 32996, 32997, 32998, 42113, 50674),
}
"""Tags that describe how the source's samples are stored. An output has its own."""
_LABELS = {EXIF_IFD: "EXIF", GPS_IFD: "GPS", IPTC: "IPTC", XMP: "XMP", 37724: "Photoshop layers"}
# Descriptions of the source's pages and axes, which would be false of the output.
_LAYOUT_DESCRIPTION = re.compile(rb'ImageJ=|\{"shape"|.*<OME', re.S)
_SHAPE_DESCRIPTION = re.compile(rb'\{"shape": \[[\d, ]*\]\}')


def _parse_resolution(tags: Mapping[int, Tag]) -> tuple[float, float] | None:
    pairs = [tags[code].numbers for code in (_X_RESOLUTION, _Y_RESOLUTION) if code in tags]
    if len(pairs) < 2 or not all(len(pair) == 2 and pair.min() > 0 for pair in pairs):
        return None
    x, y = (float(pair[0] / pair[1]) for pair in pairs)
    unit = tags[_RESOLUTION_UNIT].numbers[0] if _RESOLUTION_UNIT in tags else 2
    if unit == 1:  # only the pixels' aspect ratio is known
        return None if x == y else (DEFAULT_RESOLUTION[0], DEFAULT_RESOLUTION[0] * y / x)
    return (x * 2.54, y * 2.54) if unit == 3 else (x, y)


def convert_tags(tags: Tags, skipped_codes: Iterable[int]) -> tuple[Metadata, list[str]]:
    """Sorts an image's tags into metadata fields.

    Args:
        tags: The tags among `CARRIED_CODES`.
        skipped_codes: The image's other tags.

    Returns:
        The metadata, and `not_carried` labels for the rest.
    """
    values = {code: tag for code, tag in tags.items() if isinstance(tag, Tag)}
    blocks = {code: tag.data for code, tag in values.items()}
    labels = [
        _LABELS.get(code, f"tag {ExifTags.TAGS.get(code, code)}")
        for code in skipped_codes
        if code not in _STORAGE_CODES
    ]
    exif = {code: tag for code, tag in tags.items() if code in _DESCRIPTIVE_CODES}
    if _LAYOUT_DESCRIPTION.match(description := blocks.get(_DESCRIPTION, b"")):
        del exif[_DESCRIPTION]
        labels += [] if _SHAPE_DESCRIPTION.match(description) else ["description"]
    iptc, resources = photoshop.split_resources(blocks.get(PHOTOSHOP, b""))
    if blocks.get(IPTC, b"").startswith(photoshop.JPEG_PREFIX):  # libvips copies a JPEG's segment
        iptc, resources = photoshop.split_resources(blocks.pop(IPTC))
    orientations = values[_ORIENTATION].numbers.tolist() if _ORIENTATION in values else [1]
    metadata = Metadata(
        orientation=int(orientations[0]) if orientations[0] in range(1, 9) else 1,
        resolution=_parse_resolution(values),
        icc_profile=blocks.get(ICC_PROFILE, b""),
        xmp=blocks.get(XMP, b"").rstrip(b"\0"),
        exif=exif,
        geotiff={code: tag for code, tag in values.items() if code in _GEOTIFF_CODES},
        iptc=blocks.get(IPTC, iptc),
        photoshop=resources,
    )
    return metadata, labels


def parse_exif(block: bytes) -> tuple[Metadata, list[str]]:
    """Returns an EXIF block's metadata, and `not_carried` labels. The block may be empty."""
    if not block:
        return Metadata(), []
    try:
        reader = IfdReader(io.BytesIO(block.removeprefix(EXIF_PREFIX)))
        metadata, labels = convert_tags(*reader.read_ifd(reader.first_offset, CARRIED_CODES))
    except ValueError:
        return Metadata(), ["EXIF"]
    # A thumbnail shows the damage, so an output must not have it.
    labels += ["EXIF thumbnail"] * reader.has_second_ifd()
    return replace(metadata, exif_byte_order=reader.byte_order), labels


def get_exif_ifd(metadata: Metadata) -> Tags:
    """Returns the camera's tags, which are in a child IFD."""
    tags = metadata.exif.get(EXIF_IFD, {})
    assert not isinstance(tags, Tag)
    return tags


def remove_maker_note(metadata: Metadata) -> tuple[Metadata, list[str]]:
    """Returns `metadata` without a maker note, and its `not_carried` label if it had one."""
    tags = dict(get_exif_ifd(metadata))
    if tags.pop(MAKER_NOTE, None) is None:
        return metadata, []
    return replace(metadata, exif={**metadata.exif, EXIF_IFD: tags}), ["EXIF maker note"]


def transpose_metadata(metadata: Metadata) -> Metadata:
    """Swaps the horizontal and vertical resolution, and EXIF's width and height."""
    swap = {_PIXEL_WIDTH: _PIXEL_HEIGHT, _PIXEL_HEIGHT: _PIXEL_WIDTH}
    tags = {swap.get(code, code): tag for code, tag in get_exif_ifd(metadata).items()}
    return replace(
        metadata,
        resolution=metadata.resolution and metadata.resolution[::-1],
        exif={**metadata.exif, EXIF_IFD: tags} if tags else metadata.exif,
    )


def convert_to_rational(value: float) -> tuple[int, int]:
    """Returns a positive value's numerator and denominator, each of at most 32 bits."""
    denominator = 10 ** min(9, max(0, 8 - math.floor(math.log10(value))))
    numerator = min(max(1, round(value * denominator)), 2**32 - 1)
    divisor = math.gcd(numerator, denominator)
    return numerator // divisor, denominator // divisor


def build_exif(metadata: Metadata) -> bytes:
    """Returns an EXIF block, without `EXIF_PREFIX`, for an upright image."""
    x, y = map(convert_to_rational, metadata.resolution or DEFAULT_RESOLUTION)
    tags = {
        **metadata.exif,
        _ORIENTATION: Tag.from_numbers(ifd.SHORT, 1),
        _X_RESOLUTION: Tag.from_numbers(ifd.RATIONAL, *x),
        _Y_RESOLUTION: Tag.from_numbers(ifd.RATIONAL, *y),
        _RESOLUTION_UNIT: Tag.from_numbers(ifd.SHORT, 2),
    }
    # A maker note holds offsets into the whole block, so it stays at its original offset.
    note, pinned_data = get_exif_ifd(metadata).get(MAKER_NOTE), b""
    if isinstance(note, Tag) and note.offset >= 8:
        pinned_data = bytes(note.offset - 8) + note.data + bytes((note.offset + len(note.data)) % 2)
    byte_order, offset = metadata.exif_byte_order, 8 + len(pinned_data)
    header = struct.pack(f"{byte_order}2sHI", b"II" if byte_order == "<" else b"MM", 42, offset)
    pinned_code = MAKER_NOTE if pinned_data else None
    return header + pinned_data + ifd.pack_ifd(tags, offset, byte_order, pinned_code=pinned_code)
