"""Masks with one class per TIFF page, channel or array plane."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
from PIL import Image

from muralinpaint.errors import InputError, MuralError, summarize_error
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.binarization import BinaryMask
from muralinpaint.io.masks.spec import MaskSpec, normalize_label, parse_color_label
from muralinpaint.io.masks.transparency import binarize_mask
from muralinpaint.io.metadata.model import Metadata
from muralinpaint.io.pictures import open_image
from muralinpaint.io.rasters import (
    Raster,
    cache_raster,
    compute_min_max,
    count_nonzero,
    map_rasters,
    subsample_raster,
)

_MAX_COLOR_CHANNELS = 4
_MIN_ONE_HOT_COVERAGE = 0.99
_SAMPLE_SIZE = 2048
_PAGE_NAME_TAG = 285
_TIFF_SIGNATURES = (b"II", b"MM")


@dataclass(frozen=True)
class ClassPlane:
    """One class: its name, if it has one, and a function that decodes it."""

    load: Callable[[], ImageData]
    name: str = ""


def _wrap_pixels(pixels: Raster) -> ImageData:
    return ImageData(pixels, pixels.shape)


def split_channels(pixels: Raster) -> list[ClassPlane]:
    """Returns one plane per channel of a (height, width, channels) raster."""
    # Probabilities share one scale, so a class that is absent must not be stretched to full range.
    is_probability = pixels.dtype.kind == "f" and compute_min_max(pixels)[1] <= 1

    def load_channel(index: int) -> ImageData:
        channel = map_rasters(lambda window: window[..., index : index + 1], pixels)
        return _wrap_pixels(map_rasters(lambda w: w > 0.5, channel) if is_probability else channel)

    return [ClassPlane(partial(load_channel, index)) for index in range(pixels.shape[2])]


def _has_class_channels(pixels: np.ndarray, is_channels_first: bool, spec: MaskSpec) -> bool:
    """Whether (height, width, 2 to 4) values are classes rather than color and alpha."""
    labels = spec.parse_labels()
    if any(map(parse_color_label, labels)) or (pixels == pixels[..., :1]).all():
        return False
    if pixels.dtype == bool:
        return True
    high = pixels.max()
    if pixels.dtype.kind == "f" and np.allclose(pixels.sum(2), 1, atol=0.01):
        return True  # a softmax
    is_marked = pixels == high
    if not (is_marked | (pixels == 0)).all():
        return False
    alpha_coverage = 0 if pixels.shape[2] == 3 else is_marked[..., -1].mean()
    if alpha_coverage == 1 or (alpha_coverage > 0.5 and not labels):
        return False
    if labels or (is_channels_first and pixels.shape[2] == 2):
        return True
    class_counts = is_marked.sum(2, dtype=np.uint8)
    is_sparse = (is_channels_first or high == 1) and (class_counts > 0).mean() < 0.5
    has_marks_outside_alpha = ((class_counts > 0) & ~is_marked[..., -1]).any()
    return bool(has_marks_outside_alpha and (is_sparse or class_counts.max() == 1))


def is_class_stack(mask: ImageData, spec: MaskSpec) -> bool:
    """Whether the channels of a decoded mask are classes, even if its file tags them as RGBA."""
    if mask.extra_channels:
        return True
    if mask.cmyk or mask.pixels.shape[2] == 1:
        return False
    return _has_class_channels(subsample_raster(mask.pixels, _SAMPLE_SIZE), False, spec)


def split_array(
    array: np.ndarray, size: tuple[int, int] | None, spec: MaskSpec
) -> list[ClassPlane]:
    """Returns the planes of a (classes, height, width) or (height, width, classes) array.

    Args:
        array: The mask. Axes of length 1 are ignored.
        size: The image's (height, width), which identifies the class axis.
        spec: Its `labels` show whether channels are meant.

    Returns:
        No planes if the array is one grayscale or color image.
    """
    array = array.squeeze()
    if array.ndim != 3 or not array.size or array.dtype.kind not in "buif":
        return []
    is_channels_first = array.shape[:2] != size and (
        array.shape[1:] == size or array.shape[0] < array.shape[2]
    )
    pixels = np.moveaxis(array, 0, -1) if is_channels_first else array
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError(f"The {spec.description} has NaN or infinite values.")
    if pixels.shape[2] > _MAX_COLOR_CHANNELS or _has_class_channels(
        pixels, is_channels_first, spec
    ):
        return split_channels(pixels)
    return []


def split_frames(image: Image.Image, spec: MaskSpec) -> list[ClassPlane]:
    """Returns the pages of an open multi-page TIFF; no planes for any other image."""

    def load_frame(index: int) -> ImageData:
        position = image.tell()
        image.seek(index)
        try:
            return open_image(image, spec.description)
        finally:
            image.seek(position)

    frame_count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    return [ClassPlane(partial(load_frame, i)) for i in range(frame_count) if frame_count > 1]


def _load_page(path: Path, index: int, spec: MaskSpec) -> ImageData:
    import tifffile

    from muralinpaint.io.formats.tiff.photometric import convert_samples
    from muralinpaint.io.formats.tiff.segments import read_samples

    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages[index].aspage()
            return convert_samples(read_samples(page, False), page, Metadata(), None)
    except MuralError:
        raise
    except Exception as error:  # each codec has its own error type
        raise InputError(
            f"Cannot read page {index} of the {spec.description} {path}: {summarize_error(error)}."
        ) from error


def split_pages(path: Path, spec: MaskSpec) -> list[ClassPlane]:
    """Returns the full-size pages of a multi-page TIFF; no planes for any other file."""
    import tifffile

    try:
        with path.open("rb") as file:
            if file.read(2) not in _TIFF_SIGNATURES:
                return []
        with tifffile.TiffFile(path) as tiff:
            pages = [page.aspage() for page in tiff.pages]
            names = (tiff.imagej_metadata or {}).get("Labels") or []
            if len(names) != len(pages):
                names = [page.tags.valueof(_PAGE_NAME_TAG, "") for page in pages]
    except ValueError, OSError:
        return []  # `open_image` reports the cause
    size = max(((page.imagelength, page.imagewidth) for page in pages), default=None)
    planes = [
        ClassPlane(partial(_load_page, path, index, spec), names[index])
        for index, page in enumerate(pages)
        if (page.imagelength, page.imagewidth) == size and not page.is_mask
    ]
    return planes if len(planes) > 1 else []


def merge_planes(planes: Sequence[ClassPlane], spec: MaskSpec) -> BinaryMask:
    """Unites the planes that `spec.labels` selects, by index from 0 or by name.

    Without labels all planes count, except the first if together they cover every pixel: that is
    the background of a one-hot encoding.

    Raises:
        InputError: A label is not a plane, or a plane is not a mask.
    """
    classes = [{str(i), normalize_label(plane.name)} - {""} for i, plane in enumerate(planes)]
    selected = spec.select_classes(set[str]().union(*classes), is_exhaustive=True)
    plane_spec = replace(spec, labels=None)
    first, *others = (
        plane
        for plane, names in zip(planes, classes, strict=True)
        if names & selected or not selected
    )

    def binarize_plane(plane: ClassPlane) -> Raster:
        return binarize_mask(plane.load(), None, plane_spec).raster

    def unite_marks(marks: Raster, other: Raster) -> Raster:
        if marks.shape != other.shape:
            raise InputError(
                f"The {spec.description} has pages of {marks.shape} and {other.shape}."
            )
        return cache_raster(map_rasters(np.logical_or, marks, other))

    first_marks = binarize_plane(first)
    if not others:
        return BinaryMask(first_marks)
    other_marks = reduce(unite_marks, map(binarize_plane, others))
    marks = unite_marks(first_marks, other_marks)
    area = marks.shape[0] * marks.shape[1]
    is_one_hot = not selected and count_nonzero(marks) > _MIN_ONE_HOT_COVERAGE * area
    if (
        is_one_hot
        and count_nonzero(first_marks) + count_nonzero(other_marks)
        < (2 - _MIN_ONE_HOT_COVERAGE) * area
    ):
        return BinaryMask(other_marks)
    return BinaryMask(marks)
