"""LabelMe JSON. Outlines and stroke widths follow LabelMe's own mask export."""

from base64 import b64decode
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from muralinpaint.io.masks.annotations.geometry import (
    Boxes,
    Geometry,
    Polygon,
    Stroke,
    make_ellipse_ring,
    make_rectangle_ring,
    parse_points,
)
from muralinpaint.io.masks.annotations.model import (
    AnnotatedImage,
    AnnotationDocument,
    Shape,
    make_class_set,
    parse_size,
)

_STROKE_WIDTH = 10


def _parse_geometry(shape: dict[str, Any]) -> list[Geometry]:
    points = parse_points(shape["points"])
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            ring = points
        case "rectangle":
            ring = make_rectangle_ring(points)
        case "circle":
            ring = make_ellipse_ring(points[0], [np.linalg.norm(points[1] - points[0])] * 2)
        case "line" | "linestrip":
            return [Stroke(points, _STROKE_WIDTH)]
        case "point" | "points":
            return [Stroke(point[None], _STROKE_WIDTH) for point in points]
        case "mask":
            bitmap = Image.open(BytesIO(b64decode(shape["mask"])), formats=["PNG"]).convert("L")
            left, top = points.min(0).round().astype(int)
            return [Boxes.from_bitmap(np.asarray(bitmap) > 0, (left, top))]
        case shape_type:
            raise ValueError(f"unsupported shape_type {shape_type!r}")
    return [Polygon([ring], includes_outline=True)]


def _parse_shapes(shapes: list[dict[str, Any]]) -> Iterator[Shape]:
    for shape in shapes:
        for geometry in _parse_geometry(shape):
            yield Shape(geometry, make_class_set([shape.get("label")]))


def parse_labelme(data: dict[str, Any]) -> AnnotationDocument:
    """Parses a decoded LabelMe file, which annotates one image."""
    size = parse_size(data.get("imageHeight"), data.get("imageWidth"))
    names = [str(data["imagePath"])] if data.get("imagePath") else []
    return AnnotationDocument([AnnotatedImage(names, size, partial(_parse_shapes, data["shapes"]))])
