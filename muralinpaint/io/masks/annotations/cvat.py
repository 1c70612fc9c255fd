"""CVAT for images 1.1 XML."""

from collections.abc import Iterator
from functools import partial
from math import radians
from xml.etree.ElementTree import Element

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


def _parse_geometry(element: Element) -> list[Geometry]:
    def get_numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    angle = radians(float(element.get("rotation", 0)))
    match element.tag:
        case "polygon" | "polyline" | "points":
            pairs = element.attrib["points"].strip("; ").split(";")
            points = parse_points([pair.split(",") for pair in pairs])
            if element.tag == "points":
                return [Stroke(point[None]) for point in points]
            return [Polygon([points]) if element.tag == "polygon" else Stroke(points)]
        case "box":
            return [Polygon([make_rectangle_ring(get_numbers("xtl", "ytl", "xbr", "ybr"), angle)])]
        case "ellipse":
            center, radii = get_numbers("cx", "cy"), get_numbers("rx", "ry")
            return [Polygon([make_ellipse_ring(center, radii, angle)])]
        case "mask":
            left, top, height, width = map(int, get_numbers("left", "top", "height", "width"))
            lengths = [int(length) for length in element.attrib["rle"].replace(",", " ").split()]
            return [Boxes.from_run_lengths(lengths, (height, width), (left, top))]
        case "cuboid":  # its silhouette is the union of its front, back and side faces
            corners = [
                [
                    get_numbers(f"x{name}{face}", f"y{name}{face}")
                    for name in ("tl", "tr", "br", "bl")
                ]
                for face in (1, 2)
            ]
            front, back = corners
            sides = [[front[i - 1], front[i], back[i], back[i - 1]] for i in range(4)]
            return [Polygon([parse_points(face)]) for face in (front, back, *sides)]
        case "skeleton":
            nodes = (node for node in element.iter("points") if node.get("outside") != "1")
            return [geometry for node in nodes for geometry in _parse_geometry(node)]
        case "tag":
            return []
        case tag:
            raise ValueError(f"unsupported element <{tag}>")


def _parse_shapes(image: Element) -> Iterator[Shape]:
    for element in sorted(image, key=lambda element: int(element.get("z_order", 0))):
        for geometry in _parse_geometry(element):
            yield Shape(geometry, make_class_set([element.get("label")]))


def parse_cvat(root: Element) -> AnnotationDocument:
    """Parses the <annotations> element of a task, job or project export."""
    if root.find("track") is not None:
        raise ValueError("it has video tracks: export it as 'CVAT for images'")
    images = [
        AnnotatedImage(
            [image.attrib["name"]],
            parse_size(image.get("height"), image.get("width")),
            partial(_parse_shapes, image),
        )
        for image in root.iterfind("image")
    ]
    names = [name.text for name in root.iterfind("meta//labels/label/name")]
    names += [element.get("label") for element in root.iterfind("image/*")]
    return AnnotationDocument(images, make_class_set(names))
