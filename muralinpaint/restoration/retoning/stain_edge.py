"""Finds the sharp edge of a stain inside a mask that was drawn loosely around it."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from muralinpaint.restoration.retoning.pixel_graph import PixelGraph

_SEARCH_DEPTH = 10
_MIN_CORE_DEPTH = 3
_HALF_COST_STEP = 0.25
"""The fraction of the whole correction at which a step halves the cost of a cut."""
_MAX_COST, _LENGTH_COST = 1000, 20
_MIN_SHARPNESS = 1.5
"""How many times most steps along an edge exceed most other steps near it."""
_MAX_DRAWN_CONTRAST = 2.0
"""If steps across the mask's edge exceed intact paint's by this factor, it is the stain's edge."""


def _find_minimum_cut(graph: PixelGraph, steps: np.ndarray) -> np.ndarray:
    """Returns for each node whether it is inside the cheapest contour around the mask's core."""
    depths, count = graph.depths, len(graph.depths)
    deepest = ndimage.maximum_filter(graph.make_raster(depths), 15)[graph.nodes]
    is_core = (depths >= _SEARCH_DEPTH) | ((depths >= deepest) & (depths > _MIN_CORE_DEPTH))
    source, sink = count, count + 1
    vertices = np.where(is_core, source, np.where(depths > 0, np.arange(count), sink))
    tails = vertices[np.concatenate([graph.second, graph.first])]
    heads = vertices[np.concatenate([graph.first, graph.second])]
    inward_steps = np.concatenate([steps, -steps]).clip(0)
    costs = _LENGTH_COST + _MAX_COST / (1 + (inward_steps / _HALF_COST_STEP) ** 2)
    capacities = sparse.csr_array(
        (costs.astype(np.int32) * (tails != heads), (tails, heads)), (count + 2, count + 2)
    )
    residual = capacities - maximum_flow(capacities, source, sink).flow
    residual.eliminate_zeros()
    is_inside = np.ones(count + 2, bool)
    is_inside[breadth_first_order(residual.T, sink, return_predecessors=False)] = False
    return np.asarray(is_inside[vertices])


def find_stain(graph: PixelGraph, generator: np.ndarray) -> np.ndarray | None:
    """Returns the stain as bool (height, width), or None if it has no sharp edge inside the mask.

    Args:
        graph: The masked pixels and their surroundings.
        generator: (3, 4), a first estimate of the correction.
    """
    is_masked, differences = graph.depths > 0, graph.make_difference_matrix()
    gradients = differences @ graph.colors
    is_near = is_masked[graph.first] & (graph.depths[graph.first] < _SEARCH_DEPTH)
    is_drawn_edge = is_masked[graph.first] != is_masked[graph.second]
    if not (is_near.any() and is_drawn_edge.any()):
        return None
    magnitudes, is_outside = (
        np.linalg.norm(gradients, axis=1),
        ~is_masked[graph.first] & ~is_drawn_edge,
    )
    typical = np.median(magnitudes[is_outside]) if is_outside.any() else 0
    shift = generator @ np.append(graph.colors[graph.first[is_near]].mean(0), 1)
    if np.median(magnitudes[is_drawn_edge]) > _MAX_DRAWN_CONTRAST * typical or not shift.any():
        return None
    steps = -(gradients @ shift) / (shift @ shift)
    is_stained = _find_minimum_cut(graph, steps)
    directions = differences @ is_stained.astype(float)
    other_steps = np.abs(steps[is_near & (directions == 0)])
    if not (directions.any() and len(other_steps)):
        return None
    edge_step = np.quantile((directions * steps)[directions != 0], 0.3)
    is_sharp = edge_step > _MIN_SHARPNESS * np.quantile(other_steps, 0.75)
    return graph.make_raster(is_stained) if is_sharp else None
