"""Edits to XMP. They are made on its text, so that the rest keeps its exact bytes."""

import re
from dataclasses import replace

from muralinpaint.io.metadata.model import Metadata

_RDF_NAMESPACE = b'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
_EMPTY_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF %s></rdf:RDF></x:xmpmeta>' % _RDF_NAMESPACE
)
_RDF_END = re.compile(rb"</(\w+:)?RDF\s*>")
_SOURCE_TYPE = re.compile(
    rb"""\s[\w-]+:DigitalSourceType\s*=\s*(".*?"|'.*?')"""
    rb"|<([\w-]+:DigitalSourceType)(\s[^>]*/>|/>|\b.*?</\2\s*>)",
    re.S,
)
_GENERATED = b"http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
_DESCRIPTION = (
    b'<rdf:Description %s rdf:about=%s xmlns:Iptc4xmpExt="'
    b'http://iptc.org/std/Iptc4xmpExt/2008-02-29/" Iptc4xmpExt:DigitalSourceType="%s"/>'
)


def reset_orientation(xmp: bytes) -> bytes:
    """Sets any tiff:Orientation to 1."""
    return re.sub(rb"(tiff:Orientation(?:=.|>))\d", rb"\g<1>1", xmp)


def _insert_declaration(xmp: bytes) -> bytes:
    xmp = _SOURCE_TYPE.sub(b"", xmp)
    about = re.search(rb"""rdf:about=(".*?"|'.*?')""", xmp)  # all descriptions must share it
    description = _DESCRIPTION % (_RDF_NAMESPACE, about[1] if about else b'""', _GENERATED)
    return _RDF_END.sub(lambda end: description + end[0], xmp, count=1)


def mark_as_generated(metadata: Metadata) -> tuple[Metadata, tuple[str, ...]]:
    """Declares, in IPTC's terms, that a trained model made part of the image.

    Returns:
        The new metadata, and a `not_carried` label if malformed XMP had to be replaced.
    """
    is_valid = bool(_RDF_END.search(metadata.xmp))
    xmp = _insert_declaration(metadata.xmp if is_valid else _EMPTY_XMP)
    return replace(metadata, xmp=xmp), ("XMP",) if metadata.xmp and not is_valid else ()


def extract_declaration(xmp: bytes) -> bytes:
    """Returns XMP with only the declaration of `mark_as_generated`, or nothing if it is absent."""
    return _insert_declaration(_EMPTY_XMP) if _GENERATED in xmp else b""
