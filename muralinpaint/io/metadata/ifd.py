"""Image file directories (IFDs), the tag structure that TIFF and EXIF share.

Values stay raw bytes. tifffile cannot write EXIF directories, and Pillow and libvips replace
non-ASCII text, such as an artist's name, when they rewrite one.
"""

import os
import struct
from collections.abc import Container, Mapping
from typing import BinaryIO, Literal, NamedTuple

import numpy as np

type ByteOrder = Literal["<", ">"]

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SIGNED_RATIONAL = 1, 2, 3, 4, 5, 7, 10
EXIF_IFD, GPS_IFD, _INTEROPERABILITY_IFD = 34665, 34853, 40965
IPTC = 33723

_DTYPES = dict(enumerate(["u1", "u1", "u2", "u4", "u4", "i1", "u1", "i2", "i4", "i4"], 1))
_DTYPES |= {11: "f4", 12: "f8"}
_CHILD_IFDS = {0: (EXIF_IFD, GPS_IFD), EXIF_IFD: (_INTEROPERABILITY_IFD,)}


def _get_value_size(data_type: int) -> int:
    return np.dtype(_DTYPES[data_type]).itemsize * (1 + (data_type in (RATIONAL, SIGNED_RATIONAL)))


class Tag(NamedTuple):
    """The value of an IFD entry."""

    data_type: int
    data: bytes
    """Little-endian, whatever the file's byte order."""
    offset: int = 0
    """Where `data` was in its file, or 0 if the entry itself held it."""

    @classmethod
    def from_numbers(cls, data_type: int, *numbers: int) -> Tag:
        """Builds a tag. A rational takes two numbers."""
        return cls(data_type, np.array(numbers, "<" + _DTYPES[data_type]).tobytes())

    @property
    def numbers(self) -> np.ndarray:
        """The values, with two numbers for each rational."""
        return np.frombuffer(self.data, "<" + _DTYPES[self.data_type])

    @property
    def value_count(self) -> int:
        """The entry's count field."""
        return len(self.data) // _get_value_size(self.data_type)


type Tags = Mapping[int, Tag | Tags]
"""Tags by code. The value of a pointer tag is the IFD that it points to."""


def _swap_bytes(data: bytes, data_type: int, byte_order: ByteOrder) -> bytes:
    """Converts between little-endian and `byte_order`, in either direction."""
    if byte_order == "<":
        return data
    return np.frombuffer(data, _DTYPES[data_type]).byteswap().tobytes()


class IfdReader:
    """Reads the IFDs of a TIFF file or an EXIF block.

    Raises:
        ValueError: `file` does not start with a TIFF header.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        header = self._read_bytes(0, 8)
        if header[:2] not in (b"II", b"MM"):
            raise ValueError(f"expected a TIFF header, got {header!r}")
        self.byte_order: ByteOrder = "<" if header[:2] == b"II" else ">"
        self._is_bigtiff = 43 in header[2:4]
        self.first_offset = self._unpack_integer(header[4:])

    def _read_bytes(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise ValueError(f"{size} bytes at offset {offset} are past the end of the data")
        self._file.seek(offset)
        return self._file.read(size)

    def _unpack_integer(self, data: bytes) -> int:
        return int.from_bytes(data, "little" if self.byte_order == "<" else "big")

    def _read_tag(self, code: int, data_type: int, count: int, field: bytes) -> Tag:
        size = count * _get_value_size(data_type)
        offset = self._unpack_integer(field) if size > len(field) else 0
        data = self._read_bytes(offset, size) if offset else field[:size]
        if code == IPTC:  # a byte stream, although Photoshop declares it as LONG
            return Tag(UNDEFINED, data, offset)
        if data_type == ASCII:
            data = data.rstrip(b"\0") + b"\0"
        return Tag(data_type, _swap_bytes(data, data_type, self.byte_order), offset)

    def has_second_ifd(self) -> bool:
        """Whether a classic file's first IFD links to another, as to an EXIF thumbnail."""
        entry_count = self._unpack_integer(self._read_bytes(self.first_offset, 2))
        self._file.seek(self.first_offset + 2 + 12 * entry_count)
        return any(self._file.read(4))

    def read_ifd(
        self, offset: int, codes: Container[int] | None = None, parent_code: int = 0
    ) -> tuple[Tags, list[int]]:
        """Reads one IFD, with its EXIF and GPS children.

        Args:
            offset: Where the IFD starts.
            codes: The tags to read, or None for all.
            parent_code: The pointer tag that led here, or 0 for an image's IFD.

        Returns:
            The tags, and the codes of those that are malformed or not among `codes`.

        Raises:
            ValueError: The IFD's entries are past the end of the data.
        """
        count_size, entry_format = (8, "HHQ8s") if self._is_bigtiff else (2, "HHI4s")
        entry = struct.Struct(self.byte_order + entry_format)
        entry_count = self._unpack_integer(self._read_bytes(offset, count_size))
        entries = self._read_bytes(offset + count_size, entry_count * entry.size)
        tags: dict[int, Tag | Tags] = {}
        skipped_codes = []
        for code, data_type, count, field in entry.iter_unpack(entries):
            try:
                if codes is not None and code not in codes:
                    skipped_codes.append(code)
                elif code in _CHILD_IFDS.get(parent_code, ()):
                    pointer = self._unpack_integer(field if data_type > 13 else field[:4])
                    tags[code], malformed_codes = self.read_ifd(pointer, None, code)
                    skipped_codes += malformed_codes
                elif count:
                    tags.setdefault(code, self._read_tag(code, data_type, count, field))
            except KeyError, ValueError:  # an unknown data type, or an invalid offset
                skipped_codes.append(code)
        return tags, skipped_codes


def pack_ifd(
    tags: Tags,
    offset: int,
    byte_order: ByteOrder = "<",
    is_bigtiff: bool = False,
    pinned_code: int | None = None,
) -> bytes:
    """Serializes an IFD, followed by its values and children.

    Args:
        tags: The IFD's tags.
        offset: Where the result will start in its file. It must be even.
        byte_order: The file's byte order.
        is_bigtiff: Whether the file is a BigTIFF.
        pinned_code: A tag whose value the caller writes at the tag's own `offset`.
    """
    count_format, word_format, word_size = ("Q", "Q", 8) if is_bigtiff else ("H", "I", 4)
    entries = struct.pack(byte_order + count_format, len(tags))
    values_offset = offset + len(entries) + len(tags) * (4 + 2 * word_size) + word_size
    values = b""
    for code, tag in sorted(tags.items()):
        position = values_offset + len(values)
        if not isinstance(tag, Tag):
            values += pack_ifd(tag, position, byte_order, is_bigtiff, pinned_code)
            tag = Tag.from_numbers(LONG, position)
        field = _swap_bytes(tag.data, tag.data_type, byte_order)
        if len(field) > word_size:
            if code != pinned_code:
                values += field + bytes(len(field) % 2)
            pointer = tag.offset if code == pinned_code else position
            field = struct.pack(byte_order + word_format, pointer)
        entries += struct.pack(
            f"{byte_order}HH{word_format}{word_size}s", code, tag.data_type, tag.value_count, field
        )
    return entries + bytes(word_size) + values
