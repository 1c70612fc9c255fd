"""Faded pixels and the intact paint around them, as a graph of horizontal and vertical pairs."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

_RING_WIDTH = 8


@dataclass(frozen=True)
class PixelGraph:
    """Arrays have one row for each node, in reading order, or for each pair."""

    nodes: np.ndarray
    """bool (height, width)."""
    colors: np.ndarray
    depths: np.ndarray
    """The distance from intact paint in pixels: 1 or more if faded, and 0 or less if intact."""
    first: np.ndarray
    second: np.ndarray
    """The node indices of each pair."""

    def make_difference_matrix(self) -> sparse.csr_array:
        """Returns the matrix that maps node values to each pair's second minus its first."""
        identity = sparse.eye_array(len(self.colors), format="csr")
        return identity[self.second] - identity[self.first]

    def make_raster(self, values: np.ndarray) -> np.ndarray:
        """Returns (height, width) with the nodes' `values`, and zero elsewhere."""
        raster = np.zeros(self.nodes.shape, values.dtype)
        raster[self.nodes] = values
        return raster


def build_pixel_graph(rgb: np.ndarray, faded: np.ndarray, intact: np.ndarray) -> PixelGraph:
    """Builds the graph of (height, width, 3) colors. A pixel in neither bool mask is left out."""
    distance = ndimage.distance_transform_edt
    depths = np.where(faded, distance(~intact), 1 - distance(~faded))
    nodes = faded | (intact & (depths > -_RING_WIDTH))
    indices = np.where(nodes, nodes.cumsum().reshape(nodes.shape) - 1, -1)
    first = np.concatenate([indices[:, :-1].ravel(), indices[:-1].ravel()])
    second = np.concatenate([indices[:, 1:].ravel(), indices[1:].ravel()])
    is_pair = (first >= 0) & (second >= 0)
    return PixelGraph(nodes, rgb[nodes], depths[nodes], first[is_pair], second[is_pair])
