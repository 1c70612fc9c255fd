"""Flat and lowered tones, which distinguish a fill from paint. Colors are (pixels, 3) in [0, 1]."""

import numpy as np

from muralinpaint.io.rasters import gather_values
from muralinpaint.restoration.results.sparse_pixels import SparsePixels

_SAMPLE_DISTANCES = (1, 4)
"""How far from a region its surroundings are sampled, in pixels."""
_NEUTRAL_SATURATION, _LOWERED_SATURATION = 0.55, 0.7
_LIGHT_VEIL, _DARK_VEIL, _VEIL_OPACITY = 0.9, 0.4, 0.2
_MAX_BRIGHTNESS_FOR_LIGHT_VEIL = 0.65


def _scale_saturation(rgb: np.ndarray, saturation: float) -> np.ndarray:
    luma = rgb @ np.array([[0.299], [0.587], [0.114]], np.float32)
    return luma + saturation * (rgb - luma)


def _find_boundary_pixels(fill: SparsePixels) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted flat indices of intact pixels near regions, and those regions' labels."""
    indices, (height, width) = fill.flat_indices, fill.source.size
    rows, columns = np.divmod(indices, width)
    neighbors, labels = [], []
    for offset in (*_SAMPLE_DISTANCES, *np.negative(_SAMPLE_DISTANCES)):
        for coordinates, length, stride in ((rows, height, width), (columns, width, 1)):
            shifted = indices + offset * stride
            is_damaged = indices.take(np.searchsorted(indices, shifted), mode="clip") == shifted
            is_intact = (coordinates + offset >= 0) & (coordinates + offset < length) & ~is_damaged
            neighbors.append(shifted[is_intact])
            labels.append(fill.region_labels[is_intact])
    order = np.argsort(boundary := np.concatenate(neighbors), kind="stable")
    return boundary[order], np.concatenate(labels)[order]


def render_neutral(fill: SparsePixels) -> np.ndarray:
    """Returns one flat tone for each region: the desaturated mean of the paint around it."""
    boundary, labels = _find_boundary_pixels(fill)
    values = gather_values(fill.get_background(), boundary)
    has_paint, count = ~fill.source.find_missing(values), fill.region_labels.max() + 1
    weights = (*fill.to_rgb(values[has_paint]).T, None)
    sums = np.stack([np.bincount(labels[has_paint], each, count) for each in weights], 1)
    # A region with only transparency around it takes the tone of the others.
    sums[sums[:, 3] == 0] = sums.sum(0) + np.array([0.5, 0.5, 0.5, 1])
    tones = (sums[:, :3] / sums[:, 3:]).astype(np.float32)
    return _scale_saturation(tones, _NEUTRAL_SATURATION)[fill.region_labels]


def render_lowered(fill: SparsePixels, rgb: np.ndarray) -> np.ndarray:
    """Returns sottotono: `rgb` desaturated, under a veil that is dark if its region is light."""
    labels = fill.region_labels
    brightness = np.bincount(labels, rgb.mean(1)) / np.bincount(labels)
    veils = np.where(brightness > _MAX_BRIGHTNESS_FOR_LIGHT_VEIL, _DARK_VEIL, _LIGHT_VEIL)
    veil = veils.astype(np.float32)[labels, None]
    return (1 - _VEIL_OPACITY) * _scale_saturation(rgb, _LOWERED_SATURATION) + _VEIL_OPACITY * veil
