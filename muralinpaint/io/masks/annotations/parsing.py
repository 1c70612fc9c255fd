"""Recognition and parsing of annotation files.

XML is parsed by expat, which resolves no external entity and bounds entity expansion.
"""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

from muralinpaint.errors import InputError, MuralError, summarize_error
from muralinpaint.io.masks.annotations.coco import parse_coco
from muralinpaint.io.masks.annotations.cvat import parse_cvat
from muralinpaint.io.masks.annotations.geojson import GEOMETRY_TYPES, parse_geojson
from muralinpaint.io.masks.annotations.labelme import parse_labelme
from muralinpaint.io.masks.annotations.model import AnnotationDocument
from muralinpaint.io.masks.annotations.via import parse_via2, parse_via3, parse_via_csv

ANNOTATION_SUFFIXES = (".json", ".geojson", ".xml", ".csv", ".svg")

_GEOJSON_TYPES = (*GEOMETRY_TYPES, "Feature", "FeatureCollection", "GeometryCollection")
_CONTENT_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    OSError,
    RecursionError,
    TypeError,
    ValueError,
    ElementTree.ParseError,
    csv.Error,
)


class UnknownFormatError(InputError):
    """A well-formed file is not in a supported annotation format."""


@contextmanager
def translate_parse_errors(path: Path, description: str) -> Iterator[None]:
    """Converts the errors that malformed content causes to an `InputError` that names the file."""
    try:
        yield
    except MuralError:
        raise
    except _CONTENT_ERRORS as error:
        cause = summarize_error(error)
        if isinstance(error, FileNotFoundError):
            raise InputError(f"The {description} {path} does not exist.") from error
        if isinstance(error, KeyError):
            cause = f"the field {cause} is missing"
        elif isinstance(error, UnicodeError):
            cause = "expected UTF-8 text"
        raise InputError(f"Cannot read the {description} {path}: {cause}.") from error


def _parse_json(content: bytes, is_geojson: bool) -> AnnotationDocument | None:
    match data := json.loads(content):
        case {"shapes": list()}:
            return parse_labelme(data)
        case {"images": list(), "annotations": list()}:
            return parse_coco(data)
        case {"_via_img_metadata": dict(entries)}:
            return parse_via2(entries.values())
        case {"file": dict(), "metadata": dict(), "attribute": dict()}:
            return parse_via3(data)
        case {"type": name} | [{"type": name}, *_] if name in _GEOJSON_TYPES:
            return parse_geojson(data)
        case [] if is_geojson:
            return parse_geojson(data)
        case dict() if data and all(isinstance(v, dict) and "regions" in v for v in data.values()):
            return parse_via2(data.values())
    return None


@lru_cache(maxsize=2)  # a directory run reads the same mask and protect files for every image
def _parse_content(content: bytes, suffix: str) -> AnnotationDocument | None:
    if suffix == ".xml":
        root = ElementTree.fromstring(content)
        return parse_cvat(root) if root.tag == "annotations" else None
    if suffix != ".csv":
        return _parse_json(content, suffix == ".geojson")
    # A spreadsheet may have replaced the commas: the delimiter is what follows this column name.
    header = re.match(rb'(?i).*region_shape_attributes[" ]*([,;\t])', content)
    if header is None:
        return None
    text = StringIO(content.decode("utf-8-sig"), newline="")
    return parse_via_csv(csv.reader(text, delimiter=header[1].decode(), skipinitialspace=True))


def read_annotations(path: Path, description: str = "mask") -> AnnotationDocument:
    """Reads a LabelMe, COCO, VIA, CVAT or GeoJSON file, recognized by its structure.

    Args:
        path: A file with one of `ANNOTATION_SUFFIXES` other than ".svg".
        description: The file's name in error messages.

    Returns:
        Its images. Their shapes are parsed on request.

    Raises:
        UnknownFormatError: The file is well-formed, but in none of these formats.
        InputError: The file is missing or malformed.
    """
    with translate_parse_errors(path, description):
        document = _parse_content(path.read_bytes(), path.suffix.lower())
    if document is None:
        raise UnknownFormatError(
            f"The {description} {path} is in an unsupported format: expected LabelMe, COCO or "
            "VIA JSON, VIA CSV, CVAT XML, GeoJSON or SVG."
        )
    return document
