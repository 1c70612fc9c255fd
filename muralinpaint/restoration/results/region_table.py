"""The numbered regions of a result, each with its area, position and evidence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from muralinpaint.io.geometry import Box
from muralinpaint.io.tensors import to_batch_tensor
from muralinpaint.restoration.results.protocol import LoadedGuideMap
from muralinpaint.restoration.results.sparse_pixels import (
    SparsePixels,
    compute_region_bounds,
    iter_chunks,
)

_BLOCK_SIDE = 512
_VALIDITY_HALO = 16
"""A guide's validity may depend on its values this far away, as a drawing's does."""


@dataclass(frozen=True)
class RegionTable:
    """Each array has one row for each region, largest first. A region's number is its row + 1."""

    labels: np.ndarray
    """Its label in `SparsePixels.region_labels`."""
    pixel_counts: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    """With `starts`, its bounds as (row, column)."""
    anchors: np.ndarray
    """The (row, column) of its pixel that is nearest to the center of its bounds."""
    coverages: dict[str, np.ndarray]
    """For each aligned guide, the fraction of its pixels at which that guide is valid."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_guided(self) -> np.ndarray:
        """Whether any guide is valid in it."""
        return np.asarray(sum(self.coverages.values(), np.zeros(len(self))) > 0)


def _iter_blocks(pixels: SparsePixels) -> Iterator[np.ndarray]:
    """Yields the positions in `flat_indices` of the pixels of each block that has any."""
    height, width = pixels.source.size
    bounds = np.searchsorted(pixels.flat_indices, np.arange(0, height, _BLOCK_SIDE) * width)
    for start, stop in zip(bounds, [*bounds[1:], len(pixels.flat_indices)], strict=True):
        blocks = pixels.flat_indices[start:stop] % width // _BLOCK_SIDE
        for block in np.flatnonzero(np.bincount(blocks)):
            yield start + np.flatnonzero(blocks == block)


def _count_guided_pixels(
    pixels: SparsePixels, guides: LoadedGuideMap, region_count: int
) -> dict[str, np.ndarray]:
    counts = {name: np.zeros(region_count) for name, (kind, _) in guides.items() if kind.aligned}
    for members in _iter_blocks(pixels) if counts else ():
        rows, columns = np.divmod(pixels.flat_indices[members], pixels.source.size[1])
        box = Box(int(rows[0]), int(columns.min()), int(rows[-1]) + 1, int(columns.max()) + 1)
        box = box.expand(_VALIDITY_HALO, pixels.source.size)
        for name, count in counts.items():
            kind, values = guides[name]
            validity = kind.guide(to_batch_tensor(values[box.slices])).valid[0, 0].numpy(force=True)
            is_valid = validity[rows - box.top, columns - box.left] > 0
            count += np.bincount(pixels.region_labels[members][is_valid], minlength=region_count)
    return counts


def _find_anchors(pixels: SparsePixels, centers: np.ndarray) -> np.ndarray:
    width = pixels.source.size[1]
    distances, anchors = np.full(len(centers), np.inf), np.zeros(len(centers), np.int64)
    for chunk in iter_chunks(len(pixels.flat_indices)):
        indices, labels = pixels.flat_indices[chunk], pixels.region_labels[chunk]
        distance = np.hypot(*(np.divmod(indices, width) - centers[labels].T))
        np.minimum.at(distances, labels, distance)
        is_nearest = distance == distances[labels]
        anchors[labels[is_nearest]] = indices[is_nearest]
    return np.column_stack(np.divmod(anchors, width))


def build_region_table(pixels: SparsePixels, guides: LoadedGuideMap) -> RegionTable:
    """Measures the regions of `pixels`. Guides are read only around them."""
    labels = pixels.region_labels
    counts = np.bincount(labels)
    starts, stops = compute_region_bounds(pixels.flat_indices, labels, pixels.source.size[1])
    anchors = _find_anchors(pixels, (starts + stops - 1) / 2)
    order = np.argsort(-counts, kind="stable")
    guided_counts = _count_guided_pixels(pixels, guides, len(counts))
    coverages = {name: (guided / counts)[order] for name, guided in guided_counts.items()}
    return RegionTable(order, counts[order], starts[order], stops[order], anchors[order], coverages)
