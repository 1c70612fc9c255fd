"""Connected-component operations on boolean (height, width) arrays."""

import numpy as np
from scipy import ndimage

from muralinpaint.detection.geometry import find_bounding_box

EIGHT_CONNECTED = np.ones((3, 3), bool)


def remove_small_regions(mask: np.ndarray, min_area: int) -> np.ndarray:
    """Returns `mask` without its regions of fewer than `min_area` pixels."""
    labels, _ = ndimage.label(mask, EIGHT_CONNECTED)
    return np.asarray(mask & (np.bincount(labels.ravel()) >= min_area)[labels])


def keep_seeded_regions(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Returns the regions of `mask` that overlap `seeds`."""
    regions = np.zeros(mask.shape, bool)
    if box := find_bounding_box(mask):
        window = box.slices
        labels, region_count = ndimage.label(mask[window], EIGHT_CONNECTED)
        is_seeded = np.bincount(labels[seeds[window] & mask[window]], minlength=region_count + 1)
        regions[window] = (is_seeded > 0)[labels]
    return regions


def draw_disks(size: tuple[int, int], centers: np.ndarray, radius: float) -> np.ndarray:
    """Returns a mask of disks around (count, 2) integer positions (x, y), which may be outside."""
    mask, extent = np.zeros(size, bool), int(radius)
    offsets = np.mgrid[-extent : extent + 1, -extent : extent + 1].reshape(2, -1).T
    pixels = (centers[:, None] + offsets[np.hypot(*offsets.T) <= radius]).reshape(-1, 2)
    columns, rows = pixels[((pixels >= 0) & (pixels < size[::-1])).all(1)].T
    mask[rows, columns] = True
    return mask
