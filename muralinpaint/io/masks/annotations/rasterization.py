"""From an annotation file to the boolean raster of one image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.io.file_names import find_best_matches
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.annotations.geometry import compute_bounds
from muralinpaint.io.masks.annotations.model import AnnotatedImage, AnnotationDocument, Shape
from muralinpaint.io.masks.annotations.parsing import read_annotations, translate_parse_errors
from muralinpaint.io.masks.spec import MaskSpec, format_classes
from muralinpaint.io.rasters import Raster, lazily
from muralinpaint.io.scaling import check_proportions

_BACKGROUND_CLASSES = frozenset({"background", "_background_", "__ignore__", "ignore*"})
_MAX_EXTENT_RATIO = 1.5


def _find_annotated_image(
    document: AnnotationDocument, image_path: Path | None, subject: str
) -> AnnotatedImage:
    if len(document.images) == 1:
        return document.images[0]
    entries = [(name, entry) for entry in document.images for name in entry.names]
    names = format_classes(name for name, _ in entries)
    if image_path is None:
        raise InputError(
            f"{subject} annotates {len(document.images)} images ({names}): "
            "pass the image as a path, so that its name selects one."
        )
    best_indices = find_best_matches([(name, image_path) for name, _ in entries])
    matches = list({id(entries[i][1]): entries[i] for i in best_indices}.values())
    if not matches:
        raise InputError(f"{subject} does not list the image {image_path.name}: it lists {names}.")
    if len(matches) > 1:
        raise InputError(
            f"{subject} lists {format_classes(name for name, _ in matches)}, which all match "
            f"{image_path}: the image's path must end with exactly one of them."
        )
    return matches[0][1]


def _check_extent(shapes: Sequence[Shape], size: tuple[int, int], subject: str) -> None:
    """Rejects shapes that were drawn on a larger image, in a file that stores no image size."""
    limits = np.array(size[::-1])
    for points in filter(len, (shape.geometry.get_points() for shape in shapes)):
        start, end = compute_bounds(points).reshape(2, 2)
        if (start > limits).any() or (end < 0).any() or (end > _MAX_EXTENT_RATIO * limits).any():
            raise InputError(
                f"{subject} has a shape that extends to ({end[0]:g}, {end[1]:g}), outside the "
                f"image's {size[1]} x {size[0]} px: expected pixel coordinates of this image."
            )


def _rasterize_shapes(
    shapes: Sequence[tuple[Shape, bool]], factors: np.ndarray, size: tuple[int, int]
) -> Raster:
    """Paints each shape with its value, in order. False cuts a hole in the shapes before it."""
    regions = [shape.geometry.scale(factors) for shape, _ in shapes]
    values = np.array([value for _, value in shapes], bool)
    bounds = np.array([region.get_bounds() for region in regions]).reshape(-1, 4)
    is_active = np.ones(len(shapes), bool)
    for index in np.flatnonzero(~values):
        # A background shape that encloses an earlier shape is a backdrop, not a hole.
        margins = (bounds[:index][values[:index]] - bounds[index]) * (1, 1, -1, -1)
        is_active[index] = not (margins >= 0).all(1).any()
    bounds = np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])])

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        window = np.zeros((rows.stop - rows.start, columns.stop - columns.start), bool)
        clipped = bounds.clip((columns.start, rows.start) * 2, (columns.stop, rows.stop) * 2)
        for index in np.flatnonzero(is_active & (clipped[:, 2:] > clipped[:, :2]).all(1)):
            left, top, right, bottom = map(int, clipped[index])
            view = window[top - rows.start :, left - columns.start :]
            covered = regions[index].rasterize(left, top, right, bottom)
            view[: bottom - top, : right - left][covered] = values[index]
        return window

    return lazily(size, np.dtype(bool), read_window)


def rasterize_annotations(path: Path, image: ImageData, spec: MaskSpec) -> Raster:
    """Rasterizes the shapes that a LabelMe, COCO, VIA, CVAT or GeoJSON file has for `image`.

    Args:
        path: The annotation file.
        image: The image. Its file name selects among the images of the annotation file.
        spec: Its `labels` select the classes.

    Returns:
        A boolean raster of the image's size. A large one is rasterized by window.

    Raises:
        InputError: The file is malformed, does not fit the image or lacks the `labels`.
    """
    subject = f"The {spec.description} {path}"
    if spec.polarity == "black":
        raise InputError(f"{subject} has shapes, not colors: omit damage='black'.")
    document = read_annotations(path, spec.description)
    annotated = _find_annotated_image(document, image.path, subject)
    with translate_parse_errors(path, spec.description):
        shapes = list(annotated.parse_shapes())
    if annotated.size is None:
        _check_extent(shapes, image.size, subject)
    else:
        check_proportions(annotated.size, image.size, f"image annotated in {path.name}")
    classes = document.declared_classes.union(*(shape.classes for shape in shapes))
    if spec.labels is not None and shapes and not classes:
        raise spec.make_unknown_label_error(spec.parse_labels()[0], classes)
    selected = spec.select_classes(classes, is_exhaustive=bool(document.declared_classes))
    painted = []
    for shape in shapes:
        is_background = bool(shape.classes & _BACKGROUND_CLASSES)
        is_selected = not is_background if spec.labels is None else bool(shape.classes & selected)
        if is_selected or is_background:
            painted.append((shape, is_selected))
    factors = np.divide(image.size, annotated.size or image.size)[::-1]
    return _rasterize_shapes(painted, factors, image.size)
