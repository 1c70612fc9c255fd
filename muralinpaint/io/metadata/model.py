"""The metadata that an output can carry."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from muralinpaint.io.metadata.ifd import ByteOrder, Tags

type PngChunk = tuple[bytes, bytes]
"""A chunk's type and data."""

DEFAULT_RESOLUTION = (72.0, 72.0)
"""What readers take to mean that the resolution is unknown."""

_LABELS = {
    "icc_profile": "ICC profile",
    "xmp": "XMP",
    "exif": "EXIF",
    "geotiff": "GeoTIFF",
    "iptc": "IPTC",
    "photoshop": "Photoshop resources",
    "png_text": "PNG text",
}
_ATTRIBUTION_TAGS = (315, 33432)  # Artist, Copyright


@dataclass(frozen=True)
class Metadata:
    """Each field is empty or None if the source did not have it."""

    orientation: int = 1
    """The EXIF orientation. Decoding applies it and resets it to 1."""
    resolution: tuple[float, float] | None = None
    """Pixels per inch, horizontally and vertically."""
    icc_profile: bytes = b""
    xmp: bytes = b""
    exif: Tags = field(default_factory=dict)
    """The descriptive tags of the image's IFD, with the EXIF and GPS IFDs."""
    exif_byte_order: ByteOrder = "<"
    """The source's byte order, which a camera's maker note depends on."""
    geotiff: Tags = field(default_factory=dict)
    iptc: bytes = b""
    """IPTC-IIM datasets, without a Photoshop resource around them."""
    photoshop: bytes = b""
    """The other Photoshop image resources."""
    png_color: tuple[PngChunk, ...] = ()
    """The chunks that define the color space, such as gAMA, cHRM and cICP."""
    png_text: tuple[PngChunk, ...] = ()

    def list_labels(self, except_fields: Iterable[str]) -> list[str]:
        """Returns `not_carried` labels for the non-empty fields that are not in `except_fields`."""
        names = [name for name in (*_LABELS, "png_color") if name not in set(except_fields)]
        labels = [_LABELS[name] for name in names if name in _LABELS and getattr(self, name)]
        chunks = self.png_color if "png_color" in names else ()
        return labels + [format_chunk_label(chunk_type) for chunk_type, _ in chunks]

    def restrict_for_derived_file(self) -> Metadata:
        """Keeps only color space, resolution and attribution, so that no position is left.

        It is an allowlist because XMP, IPTC, maker notes and PNG text can all hold a position.
        """
        return Metadata(
            resolution=self.resolution,
            icc_profile=self.icc_profile,
            exif={code: self.exif[code] for code in _ATTRIBUTION_TAGS if code in self.exif},
            png_color=self.png_color,
        )


def format_chunk_label(chunk_type: bytes) -> str:
    """Returns the `not_carried` label of a PNG chunk."""
    return f"PNG {chunk_type.decode('ascii', 'replace')} chunk"
