"""COCO JSON: polygons, compressed and uncompressed run-length encoding, and boxes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from muralinpaint.io.masks.annotations.geometry import (
    Boxes,
    Geometry,
    Polygon,
    compute_bounds,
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

_MAX_RUN_BITS = 40


def _decompress_run_lengths(text: str) -> list[int]:
    """Decodes signed varints of 5 bits per character, offset by 48, low bits first.

    From the fourth on, each value is a difference from the run length two before it.
    """
    lengths: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        if not 0 <= code < 64 or shift > _MAX_RUN_BITS:
            raise ValueError(f"invalid character {character!r} in compressed run lengths")
        value, shift = value | (code & 31) << shift, shift + 5
        if code < 32:
            value -= (code >= 16) << shift
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths


def _parse_run_length_mask(segmentation: dict[str, Any], size: tuple[int, int] | None) -> Boxes:
    height, width = map(int, segmentation["size"])
    if size not in (None, (height, width)):
        raise ValueError(f"a run-length mask has size {(height, width)}, but its image has {size}")
    counts = segmentation["counts"]
    lengths = _decompress_run_lengths(counts) if isinstance(counts, str) else counts
    if sum(lengths) != height * width:
        raise ValueError(f"the run lengths sum to {sum(lengths)}, expected {height * width}")
    return Boxes.from_run_lengths(lengths, (height, width), column_major=True)


def _contains_ring(outer: np.ndarray, inner: np.ndarray) -> bool:
    from skimage.measure import points_in_poly  # slow to import

    margins = (compute_bounds(inner) - compute_bounds(outer)) * (1, 1, -1, -1)
    return bool(margins.min() >= 0 < margins.max() and points_in_poly(inner, outer).all())


def _group_rings(rings: list[np.ndarray]) -> list[Geometry]:
    """COCO has no notation for holes: exporters list a hole as a ring inside another ring."""
    groups: list[list[np.ndarray]] = []
    for ring in sorted(rings, key=lambda ring: -np.ptp(ring, axis=0).prod()):
        if group := next((group for group in groups if _contains_ring(group[0], ring)), None):
            group.append(ring)
        else:
            groups.append([ring])
    return [Polygon(group) for group in groups]


def _parse_geometry(annotation: dict[str, Any], size: tuple[int, int] | None) -> list[Geometry]:
    segmentation = annotation.get("segmentation") or []
    if isinstance(segmentation, dict):
        return [_parse_run_length_mask(segmentation, size)]
    if segmentation and not isinstance(segmentation[0], list):  # VIA omits the outer list
        segmentation = [segmentation]
    if rings := [parse_points(ring) for ring in segmentation if ring]:
        return _group_rings(rings)
    left, top, width, height = map(float, annotation["bbox"])
    return [Polygon([make_rectangle_ring([left, top, left + width, top + height])])]


def parse_coco(data: dict[str, Any]) -> AnnotationDocument:
    """Parses a decoded COCO dataset. A category is selected by its name or its id."""
    # Ids are compared as text, since some exporters quote them in only one of the tables.
    categories = {
        str(category["id"]): make_class_set([category["id"], category.get("name")])
        for category in data.get("categories", ())
    }
    annotations = defaultdict(list)
    for annotation in data["annotations"]:
        annotations[str(annotation["image_id"])].append(annotation)

    def parse_shapes(image_id: str, size: tuple[int, int] | None) -> Iterator[Shape]:
        for annotation in annotations.get(image_id, ()):
            category_id = annotation.get("category_id")
            classes = categories.get(str(category_id), make_class_set([category_id]))
            yield from (Shape(geometry, classes) for geometry in _parse_geometry(annotation, size))

    images = []
    for image in data["images"]:
        size = parse_size(image.get("height"), image.get("width"))
        # Roboflow renames each file, and stores the original name under "extra".
        stored_names = image.get("file_name"), (image.get("extra") or {}).get("name")
        names = [str(name) for name in stored_names if name]
        images.append(AnnotatedImage(names, size, partial(parse_shapes, str(image["id"]), size)))
    return AnnotationDocument(images, frozenset().union(*categories.values()))
