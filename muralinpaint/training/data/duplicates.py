"""Finds near-duplicate images: rescaled, recompressed, relit, cropped, mirrored or rotated."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

_THUMBNAIL_SIZE, _DESCRIPTOR_SIZE = 96, 24
_CENTER_FRACTION = 0.62
_SHIFTS, _ZOOMS = (-0.024, 0, 0.024), (0.93, 1, 1.07)
_MIN_CORRELATION = 0.72


def make_thumbnail(rgb: np.ndarray) -> Image.Image:
    """Returns the grayscale thumbnail of uint8 RGB that `group_duplicates` compares."""
    return Image.fromarray(rgb).convert("L").resize((_THUMBNAIL_SIZE,) * 2, Image.Resampling.BOX)


def _compute_descriptors(
    thumbnails: Sequence[Image.Image], dy: float = 0, dx: float = 0, zoom: float = 1
) -> np.ndarray:
    """Returns contrast-normalized central crops, because frames make any two images correlate."""
    half = _CENTER_FRACTION * zoom / 2
    left, top, right, bottom = (
        _THUMBNAIL_SIZE * (0.5 + shift + sign * half) for sign in (-1, 1) for shift in (dx, dy)
    )
    box = (left, top, right, bottom)
    small = [
        each.resize((_DESCRIPTOR_SIZE, _DESCRIPTOR_SIZE), Image.Resampling.BILINEAR, box)
        for each in thumbnails
    ]
    grayscale = np.array(small, np.float32)
    detail = grayscale - ndimage.gaussian_filter(grayscale, (0, 2.5, 2.5))
    normalized = detail / np.sqrt(ndimage.gaussian_filter(detail**2, (0, 2, 2)) + 1)
    return np.asarray(normalized / np.linalg.norm(normalized, axis=(1, 2), keepdims=True).clip(1))


def _iter_variants(
    thumbnails: Sequence[Image.Image], descriptors: np.ndarray
) -> Iterator[np.ndarray]:
    for dy, dx, zoom in product(_SHIFTS, _SHIFTS, _ZOOMS):
        yield _compute_descriptors(thumbnails, dy, dx, zoom)
    for quarter_turns, mirror in product(range(4), (1, -1)):
        yield np.rot90(descriptors[:, ::mirror], quarter_turns, (1, 2))


def group_duplicates(thumbnails: Sequence[Image.Image]) -> list[int]:
    """Returns a group label for each image, which its near-duplicates share."""
    descriptors, count = _compute_descriptors(thumbnails), len(thumbnails)
    is_similar = np.zeros((count, count), bool)
    for variant in _iter_variants(thumbnails, descriptors):
        is_similar |= (
            descriptors.reshape(count, -1) @ variant.reshape(count, -1).T > _MIN_CORRELATION
        )
    return connected_components(is_similar, directed=False)[1].tolist()
