"""GeoJSON in pixel coordinates, as QuPath and QGIS export it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from muralinpaint.io.masks.annotations.geometry import Polygon, Stroke, parse_points
from muralinpaint.io.masks.annotations.model import (
    AnnotatedImage,
    AnnotationDocument,
    Shape,
    make_class_set,
)

GEOMETRY_TYPES = frozenset(
    f"{prefix}{name}" for prefix in ("", "Multi") for name in ("Point", "LineString", "Polygon")
)
_CLASS_PROPERTIES = ("name", "label", "class", "class_name", "class_id", "category", "type")


def _get_classes(properties: dict[str, Any]) -> frozenset[str]:
    names = [value for key, value in properties.items() if key.lower() in _CLASS_PROPERTIES]
    classification = properties.get("classification")
    if not isinstance(classification, dict):
        return make_class_set([*names, classification])
    # QuPath stores a derived class as "names", and displays it as "Parent: Child".
    parts = classification.get("names") or str(classification.get("name", "")).split(":")
    return make_class_set([*names, *parts, ": ".join(part.strip() for part in parts)])


def _parse_positions(positions: list[list[float]]) -> np.ndarray:
    return parse_points([(x, y) for x, y, *_ in positions])


def _iter_geometries(
    node: Any, classes: frozenset[str]
) -> Iterator[tuple[Polygon | Stroke, frozenset[str]]]:
    match node:
        case None:
            pass
        case list(children) | {"features": children} | {"geometries": children}:
            for child in children:
                yield from _iter_geometries(child, classes)
        case {"geometry": geometry}:
            yield from _iter_geometries(geometry, _get_classes(node.get("properties") or {}))
        case {"type": "Polygon", "coordinates": rings}:
            yield Polygon([_parse_positions(ring) for ring in rings]), classes
        case {"type": "LineString", "coordinates": positions}:
            yield Stroke(_parse_positions(positions)), classes
        case {"type": "Point", "coordinates": position}:
            yield Stroke(_parse_positions([position])), classes
        case {"type": name, "coordinates": parts} if name in GEOMETRY_TYPES:
            children = [{"type": name.removeprefix("Multi"), "coordinates": part} for part in parts]
            yield from _iter_geometries(children, classes)
        case _:
            raise ValueError(f"unsupported GeoJSON object of type {node['type']!r}")


def _flip_vertically(geometry: Polygon | Stroke) -> Polygon | Stroke:
    if isinstance(geometry, Stroke):
        return replace(geometry, points=geometry.points * (1, -1))
    return replace(geometry, rings=[ring * (1, -1) for ring in geometry.rings])


def parse_geojson(data: Any) -> AnnotationDocument:
    """Parses a feature collection, a list of features, a feature or a geometry."""

    def parse_shapes() -> list[Shape]:
        pairs = list(_iter_geometries(data, frozenset()))
        points = np.concatenate([np.empty((0, 2)), *(pair[0].get_points() for pair in pairs)])
        if len(points) > 1 and 0 < np.ptp(points, axis=0).max() < 1:
            raise ValueError("all shapes lie within 1 px: expected pixels, not degrees")
        # QGIS places an image that has no georeference below the x axis.
        is_y_up = len(points) > 0 and np.median(points[:, 1]) < 0 and points[:, 1].max() < 1
        return [
            Shape(_flip_vertically(geometry) if is_y_up else geometry, classes)
            for geometry, classes in pairs
        ]

    return AnnotationDocument([AnnotatedImage([], None, parse_shapes)])
