"""Photoshop image resources, which hold a JPEG's IPTC."""

JPEG_PREFIX = b"Photoshop 3.0\0"
_SIGNATURE = b"8BIM"
_IPTC_ID = 0x0404
# Thumbnails, and copies of the resolution, ICC profile, EXIF and XMP: all stale in an output.
_STALE_IDS = (0x0409, 0x040C, 0x03ED, 0x040F, 0x0422, 0x0423, 0x0424)


def split_resources(data: bytes) -> tuple[bytes, bytes]:
    """Returns the IPTC datasets in a block of resources, and the other resources."""
    data, start = data.removeprefix(JPEG_PREFIX), 0
    iptc, resources = b"", []
    while data.startswith(_SIGNATURE, start) and start + 12 <= len(data):
        resource_id = int.from_bytes(data[start + 4 : start + 6])
        value_start = start + 10 + (data[start + 6] + 2) // 2 * 2  # after a padded Pascal string
        size = int.from_bytes(data[value_start - 4 : value_start])
        if value_start + size > len(data):
            break
        if resource_id == _IPTC_ID:
            iptc = data[value_start : value_start + size]
        elif resource_id not in _STALE_IDS:
            resources.append(data[start : value_start + size] + bytes(size % 2))
        start = value_start + size + size % 2
    return iptc, b"".join(resources)


def join_resources(iptc: bytes, resources: bytes) -> bytes:
    """The inverse of `split_resources`."""
    if not iptc:
        return resources
    header = _SIGNATURE + _IPTC_ID.to_bytes(2) + bytes(2) + len(iptc).to_bytes(4)
    return header + iptc + bytes(len(iptc) % 2) + resources
