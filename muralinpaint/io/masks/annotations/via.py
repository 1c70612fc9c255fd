"""VGG Image Annotator: JSON and CSV exports and projects of versions 1 and 2, and projects of 3.

VIA has no class field, so every value of a region's attributes selects the region.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from muralinpaint.io.masks.annotations.geometry import (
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

_VIA3_SHAPES = "point rect circle ellipse line polyline polygon extreme_rect extreme_circle"
_VIA3_SHAPE_NAMES = dict(enumerate(_VIA3_SHAPES.split(), 1))
_VIA2_FIELDS = {
    "point": ("cx", "cy"),
    "rect": ("x", "y", "width", "height"),
    "circle": ("cx", "cy", "r"),
    "ellipse": ("cx", "cy", "rx", "ry", "theta"),
}


def _make_geometry(name: str, values: list[float]) -> Geometry:
    match name, values:
        case "polygon", _:
            ring = parse_points(values)
        case "point" | "line" | "polyline", _:
            return Stroke(parse_points(values))
        case "rect", [x, y, width, height]:
            ring = make_rectangle_ring([x, y, x + width, y + height])
        case "circle", [x, y, radius]:
            ring = make_ellipse_ring((x, y), (radius, radius))
        case "ellipse", [x, y, x_radius, y_radius, *angle]:
            ring = make_ellipse_ring((x, y), (x_radius, y_radius), *angle)
        case "extreme_rect", _:
            ring = make_rectangle_ring(values)
        case "extreme_circle", _:  # three points on the circumference
            points = parse_points(values)
            center = np.linalg.solve(2 * np.diff(points, axis=0), np.diff((points**2).sum(1)))
            ring = make_ellipse_ring(center, [np.linalg.norm(points[0] - center)] * 2)
        case _:
            raise ValueError(f"unsupported shape {name!r} with {len(values)} values")
    return Polygon([ring])


def _parse_via2_regions(regions: list[dict[str, Any]]) -> Iterator[Shape]:
    for region in regions:
        if not (shape := region["shape_attributes"]):
            continue
        if shape["name"] in _VIA2_FIELDS:
            values = [float({"theta": 0, **shape}[key]) for key in _VIA2_FIELDS[shape["name"]]]
        else:
            pairs = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
            values = [float(value) for pair in pairs for value in pair]
        yield Shape(_make_geometry(shape["name"], values), _get_via2_classes(region))


def _get_via2_classes(region: dict[str, Any]) -> frozenset[str]:
    names = []
    for value in (region.get("region_attributes") or {}).values():
        is_checkbox = isinstance(value, dict)
        names += [key for key in value if value[key]] if is_checkbox else [value]
    return make_class_set(names)


def parse_via2(entries: Iterable[dict[str, Any]]) -> AnnotationDocument:
    """Parses the per-image entries of a version 1 or 2 file."""
    images, classes = [], set[str]()
    for entry in entries:
        regions = entry["regions"]
        regions = list(regions.values()) if isinstance(regions, dict) else regions  # version 1
        attributes = entry.get("file_attributes") or {}
        size = parse_size(attributes.get("height"), attributes.get("width"))
        parse_shapes = partial(_parse_via2_regions, regions)
        images.append(AnnotatedImage([str(entry["filename"])], size, parse_shapes))
        classes.update(*map(_get_via2_classes, regions))
    return AnnotationDocument(images, frozenset(classes))


def parse_via_csv(rows: Iterable[list[str]]) -> AnnotationDocument:
    """Parses the rows of a version 1 or 2 CSV export, which has one row per region."""
    entries: dict[str, dict[str, Any]] = {}
    header, *records = (cells for cells in rows if "".join(cells).strip())
    columns = [name.strip("# ").lower() for name in header]
    for cells in records:
        row = dict(zip(columns, cells, strict=False))
        name = row["filename"]
        attributes = json.loads(row["file_attributes"])
        entry = {"filename": name, "file_attributes": attributes, "regions": []}
        entries.setdefault(name, entry)["regions"].append(
            {
                "shape_attributes": json.loads(row["region_shape_attributes"]),
                "region_attributes": json.loads(row["region_attributes"]),
            }
        )
    return parse_via2(entries.values())


def parse_via3(data: dict[str, Any]) -> AnnotationDocument:
    """Parses a version 3 project."""

    def get_classes(region: dict[str, Any]) -> frozenset[str]:
        names = []
        for attribute_id, value in region["av"].items():
            options = data["attribute"][attribute_id].get("options")
            names += [options.get(key) for key in str(value).split(",")] if options else [value]
        return make_class_set(names)

    regions_by_file = defaultdict(list)
    for region in data["metadata"].values():
        if region["xy"]:  # otherwise it describes the whole file
            view = data.get("view", {}).get(str(region["vid"]), {"fid_list": [region["vid"]]})
            regions_by_file[str(view["fid_list"][0])].append((region["xy"], get_classes(region)))

    def parse_shapes(file_id: str) -> Iterator[Shape]:
        for (shape_id, *values), classes in regions_by_file.get(file_id, ()):
            yield Shape(_make_geometry(_VIA3_SHAPE_NAMES.get(shape_id, shape_id), values), classes)

    images = [
        AnnotatedImage([str(file["fname"])], None, partial(parse_shapes, file_id))
        for file_id, file in data["file"].items()
    ]
    class_sets = (classes for regions in regions_by_file.values() for _, classes in regions)
    return AnnotationDocument(images, frozenset().union(*class_sets))
