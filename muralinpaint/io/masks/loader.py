"""From any mask source to a boolean raster of the image's size.

docs/masks.md has the decision table that `_binarize_source` applies.
"""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from muralinpaint.errors import InputError
from muralinpaint.io.files import is_same_file, to_path
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks import class_planes
from muralinpaint.io.masks.annotations.parsing import ANNOTATION_SUFFIXES
from muralinpaint.io.masks.annotations.rasterization import rasterize_annotations
from muralinpaint.io.masks.annotations.svg import rasterize_svg
from muralinpaint.io.masks.binarization import BinaryMask, binarize_values, select_labels
from muralinpaint.io.masks.color_key import find_keyed_pixels
from muralinpaint.io.masks.label_images import select_values
from muralinpaint.io.masks.morphology import dilate_mask
from muralinpaint.io.masks.palettes import has_class_indices, read_palette_indices
from muralinpaint.io.masks.soft_edges import add_stained_edge
from muralinpaint.io.masks.spec import MaskSpec, parse_color_label
from muralinpaint.io.masks.transparency import binarize_mask
from muralinpaint.io.pictures import ImageSource, get_source_path, open_image
from muralinpaint.io.rasters import (
    Raster,
    cache_raster,
    compute_min_max,
    count_nonzero,
    map_rasters,
    to_array,
)
from muralinpaint.io.scaling import check_proportions, scale_mask
from muralinpaint.options import MaskOptions

_MAX_UNCONFIRMED_COVERAGE = 0.6


def _compute_coverage(marks: Raster) -> float:
    return count_nonzero(marks) / (marks.shape[0] * marks.shape[1])


def _rasterize_vector_file(path: Path, image: ImageData, spec: MaskSpec) -> Raster:
    if spec.color is not None:
        raise InputError(
            f"mask_color={spec.color!r} applies to a painted copy of the image, not to {path}: "
            "select its shapes with labels=."
        )
    if path.suffix.lower() == ".svg":
        return rasterize_svg(path, image.size, spec)
    return rasterize_annotations(path, image, spec)


def _split_planes(
    source: ImageSource, size: tuple[int, int] | None, spec: MaskSpec
) -> list[class_planes.ClassPlane]:
    if isinstance(source, str | os.PathLike):
        return class_planes.split_pages(to_path(source), spec)
    if isinstance(source, Image.Image):
        return class_planes.split_frames(source, spec)
    if isinstance(source, np.ndarray):
        return class_planes.split_array(source, size, spec)
    if hasattr(source, "is_floating_point"):  # a tensor; NumPy has no bfloat16
        tensor = source.float() if source.is_floating_point() else source
        return class_planes.split_array(tensor.numpy(force=True), size, spec)
    return []


def _select_labels(mask: ImageData, indices: Raster | None, spec: MaskSpec) -> Raster:
    if spec.polarity == "black":
        raise InputError("The options 'labels' and damage='black' both select the damaged pixels.")
    if indices is not None and not any(map(parse_color_label, spec.parse_labels())):
        return select_values(indices, spec)
    marks, alpha = select_labels(mask, spec), mask.alpha
    return marks if alpha is None else map_rasters(lambda on, a: on & (a > 0), marks, alpha)


def _binarize_source(source: ImageSource, image: ImageData | None, spec: MaskSpec) -> BinaryMask:
    """Reads a raster mask at its own size."""
    is_boolean = str(getattr(source, "dtype", "")) in ("bool", "torch.bool")
    size = None if image is None else image.size
    if spec.color is None and (planes := _split_planes(source, size, spec)):
        return class_planes.merge_planes(planes, spec)
    mask = open_image(source, spec.description)
    if image is not None:
        check_proportions(mask.size, image.size, spec.description)
        if spec.color is not None:
            return BinaryMask(find_keyed_pixels(mask, image, spec.color), is_explicit=True)
    indices, palette = read_palette_indices(source, mask) or (None, None)
    if indices is None and class_planes.is_class_stack(mask, spec):
        return class_planes.merge_planes(class_planes.split_channels(mask.pixels), spec)
    if spec.labels is not None:
        return BinaryMask(_select_labels(mask, indices, spec))
    if (
        indices is not None
        and palette is not None
        and spec.polarity != "black"
        and (mask.alpha is None or compute_min_max(mask.alpha)[0] > 0)
        and has_class_indices(indices, palette)
    ):
        return binarize_values(indices, spec, may_be_ids=True)
    binary = binarize_mask(mask, image, spec)
    return replace(binary, is_explicit=binary.is_explicit or is_boolean)


def _load_binary_mask(image: ImageData, source: ImageSource, spec: MaskSpec) -> BinaryMask:
    path = to_path(source) if isinstance(source, str | os.PathLike) else None
    if path is not None and path.suffix.lower() in ANNOTATION_SUFFIXES:
        return BinaryMask(cache_raster(_rasterize_vector_file(path, image, spec)), is_explicit=True)
    binary = _binarize_source(source, image, spec)
    check_proportions(binary.raster.shape, image.size, spec.description)
    return BinaryMask(
        cache_raster(scale_mask(binary.raster, image.size)),
        binary.intensity,
        binary.is_explicit or spec.labels is not None,
    )


def load_mask(
    image: ImageData, source: ImageSource, spec: MaskSpec, *, check_white: bool = False
) -> Raster:
    """Reads a mask in any supported form.

    Args:
        image: The image that the mask belongs to.
        source: An image file, an annotation file, a PIL image, an array or a tensor.
        spec: The mask's role and options, such as `MaskSpec("protect", labels=["face"])`.
        check_white: Whether to reject a mostly white mask of another role than damage. Set it
            when `damage="black"`, which the caller may expect to apply to this mask too.

    Returns:
        A boolean (height, width) raster of the image's size, True where marked. A large one is
        backed by a temporary file.

    Raises:
        InputError: The mask is unreadable or ambiguous, or does not fit the image.
    """
    binary = _load_binary_mask(image, source, spec)
    is_checked = spec.polarity is None if spec.is_damage else check_white
    coverage = _compute_coverage(binary.raster) if is_checked and not binary.is_explicit else 0
    if coverage > _MAX_UNCONFIRMED_COVERAGE and not spec.is_damage:
        raise InputError(
            f"The {spec.description} is {coverage:.0%} white and may be inverted: white "
            f"{'protects' if spec.role == 'protect' else 'marks'}, whatever marks the damage."
        )
    if _MAX_UNCONFIRMED_COVERAGE < coverage < 1:
        raise InputError(
            f"The mask covers {coverage:.0%} of the image and may be inverted: pass "
            "damage='black' if black marks the damage, labels= to select the classes of a label "
            "image, or damage='white' to replace all of that."
        )
    if spec.is_damage and binary.intensity is not None and binary.intensity.shape == image.size:
        return add_stained_edge(binary.raster, binary.intensity, image)
    return binary.raster


def load_protect_mask(source: ImageSource, image: ImageData, options: MaskOptions) -> Raster:
    """Reads the `protect` mask with `load_mask`, selecting `protect_labels`."""
    spec = MaskSpec("protect", options.get("protect_labels"))
    return load_mask(image, source, spec, check_white=options.get("damage") == "black")


def load_damage_mask(image: ImageData, source: ImageSource, options: MaskOptions) -> Raster:
    """Computes the pixels to replace: the mask, dilated by `grow`, without `protect`.

    Args:
        image: The image to restore.
        source: The damage mask, in any form that `load_mask` reads.
        options: The mask options.

    Returns:
        A boolean (height, width) raster of the image's size.

    Raises:
        InputError: A mask is unusable, the options conflict, or no intact pixel is left.
    """
    protect, protect_labels = options.get("protect"), options.get("protect_labels")
    if protect is None and protect_labels is not None:
        raise InputError(f"protect_labels={protect_labels!r} needs a mask: pass protect= as well.")
    is_shared = protect is source or is_same_file(get_source_path(protect), get_source_path(source))
    if is_shared and options.get("labels") is not None and protect_labels is None:
        raise InputError(
            "The mask is also the protect mask, so all its classes would be protected: "
            "pass protect_labels= with the classes to protect."
        )
    spec = MaskSpec("mask", options.get("labels"), options.get("damage"), options.get("mask_color"))
    hole = load_mask(image, source, spec)
    if radius := options.get("grow"):
        hole = map_rasters(partial(dilate_mask, radius=radius), hole, halo=radius)
    if protect is not None:
        protected = load_protect_mask(protect, image, options)
        hole = map_rasters(lambda marks, is_protected: marks & ~is_protected, hole, protected)
    hole = cache_raster(hole)
    if _compute_coverage(hole) == 1:
        detail = ", which is a single pixel" if image.size == (1, 1) else ""
        raise InputError(
            f"The mask covers the whole image{detail}: expected intact pixels to restore from."
        )
    return hole


def read_mask(source: ImageSource) -> np.ndarray:
    """Reads a raster mask at its own size, as one boolean (height, width) array."""
    return to_array(_binarize_source(source, None, MaskSpec()).raster)
