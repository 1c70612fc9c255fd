"""Estimates fading from the paint around it.

The right correction leaves no more of a step between neighboring pixels than intact paint has. So
the differences of corrected neighbors are modeled by a Student's t distribution that is fitted to
intact paint, and three factors are estimated in turn: each region's generator, a profile of
strength against depth, and a smooth amplitude field.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.linalg import expm
from scipy.spatial import KDTree
from scipy.special import softmax

from muralinpaint.restoration.retoning.color_corrections import (
    CONTRAST_GRADIENT,
    FADING_PRIORS,
    LUMA,
    UNFADED_PRIOR,
    Prior,
    apply_generators,
    compute_posterior_mean,
)
from muralinpaint.restoration.retoning.pixel_graph import PixelGraph, build_pixel_graph
from muralinpaint.restoration.retoning.stain_edge import find_stain

_ITERATIONS, _POOLED_ITERATIONS = 7, 2
_DEGREES_OF_FREEDOM = 3
_NOISE_FLOOR = 0.7 / 255
_STRENGTH_WEIGHT = 0.3
"""Neighboring differences are correlated, so each counts as this much of an observation."""
_MAX_REGIONS, _MIN_PERIMETER = 24, 24
"""Any further or smaller regions share one generator."""
_CONTRAST_STD = 0.15
"""How far the log contrast of a large region is expected to be from that of its surroundings."""
_MAX_CONTRAST_EXCESS = 1.5
_MIN_SHARP_STEP = 0.45
_CELL_SIDE = 16
_PALETTE_SIZE, _PALETTE_TOLERANCE = 4000, 0.012
_PALETTE_METRIC = np.eye(3) - 0.75 / 3
"""It shortens distances along the gray axis to a quarter, so that mostly hue counts."""
_AMPLITUDE_STD, _AMPLITUDE_LENGTH, _MAX_AMPLITUDE = 0.3, 40, 3
_MIN_KNOT_SPACING, _MAX_KNOTS = 12, 400
_DEPTH_KNOTS = np.array([-4, -2, -1, 0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 26, 34.0])


@dataclass(frozen=True)
class Fading:
    """The arguments of `apply_generators`, with (height, width) `strengths` and `labels`."""

    strengths: np.ndarray
    generators: np.ndarray
    labels: np.ndarray


def _make_profiles() -> tuple[np.ndarray, np.ndarray]:
    """Returns ramps from 0 to 1 at `_DEPTH_KNOTS`, and the log prior of each."""
    profiles = [
        (
            (_DEPTH_KNOTS - start) / width,
            3 * (start + width == 1) + (start == 0) + (width == 1) - (start + width) / 8,
        )
        for start in (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16)
        for width in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
        if start + width <= _DEPTH_KNOTS[-1]
    ]
    # Fading that extends past the mask.
    profiles += [(0.5 + (_DEPTH_KNOTS - 0.5) / width, -1) for width in (2, 3, 5, 8)]
    ramps, log_priors = zip(*profiles, strict=True)
    return np.clip(ramps, 0, 1), np.array(log_priors)


def _make_interpolation_matrix(positions: np.ndarray, shape: tuple[int, ...]) -> sparse.csr_array:
    """Returns the matrix that interpolates a flat grid of `shape` at (points, axes) positions."""
    lower = np.minimum(positions.astype(int), np.subtract(shape, 2))
    corners = lower + np.array(list(np.ndindex((2,) * len(shape))))[:, None]
    weights = (1 - np.abs(corners - positions)).prod(2)
    columns = np.ravel_multi_index(tuple(np.moveaxis(corners, 2, 0)), shape)
    rows = np.broadcast_to(np.arange(len(positions)), columns.shape)
    return sparse.csr_array(
        (weights.ravel(), (rows.ravel(), columns.ravel())), (len(positions), np.prod(shape))
    )


def _make_amplitude_basis(graph: PixelGraph) -> tuple[sparse.csr_array, np.ndarray]:
    """Returns the interpolation from a grid of knots to the nodes, and the knots' Matérn kernel."""
    points, spacing = np.argwhere(graph.nodes), float(_MIN_KNOT_SPACING)
    while len(np.unique(points // spacing @ (2**20, 1))) > _MAX_KNOTS:
        spacing *= 1.4
    shape = tuple(int(side / spacing) + 2 for side in graph.nodes.shape)
    matrix = _make_interpolation_matrix(points / spacing, shape)
    used = np.unique(matrix.indices)
    knots = np.column_stack(np.divmod(used, shape[1])) * spacing
    distances = np.linalg.norm(knots[:, None] - knots, axis=2) * 3**0.5 / _AMPLITUDE_LENGTH
    return matrix[:, used], (1 + distances) * np.exp(-distances)


def _label_nodes(graph: PixelGraph) -> np.ndarray:
    """Returns the index of each node's generator. An intact node takes the nearest region's."""
    faded = graph.make_raster(graph.depths > 0)
    regions, count = ndimage.label(faded, np.ones((3, 3)))
    perimeters = np.bincount(regions[graph.nodes][graph.depths == 1], minlength=count + 1)
    separate = np.argsort(-perimeters, kind="stable")[:_MAX_REGIONS]
    separate = separate[perimeters[separate] >= _MIN_PERIMETER]
    labels = np.full(count + 1, len(separate))
    labels[separate] = np.arange(len(separate))
    nearest = ndimage.distance_transform_edt(~faded, return_distances=False, return_indices=True)
    return np.asarray(labels[regions[tuple(nearest)][graph.nodes]])


def _compute_weights(distances: np.ndarray) -> np.ndarray:
    """Returns the Student's t weights of squared Mahalanobis distances in RGB."""
    return (_DEGREES_OF_FREEDOM + 3) / (_DEGREES_OF_FREEDOM + distances)


def _fit_precision(gradients: np.ndarray) -> np.ndarray:
    """Returns the inverse scale matrix of a Student's t distribution of (pairs, 3) `gradients`."""
    weights = np.ones(len(gradients))
    for _ in range(5):
        scale = (gradients.T * weights) @ gradients / max(1, len(gradients))
        precision = np.linalg.inv(scale + _NOISE_FLOOR**2 * np.eye(3))
        weights = _compute_weights((gradients @ precision * gradients).sum(1))
    return precision


class _Estimator:
    """Holds the current estimate. Each `update_` method improves one factor of it."""

    def __init__(self, graph: PixelGraph) -> None:
        self.graph, self.differences = graph, graph.make_difference_matrix()
        self.labels = _label_nodes(graph)
        self.pair_labels = self.labels[graph.first]
        self.pair_depths = (graph.depths[graph.first] + graph.depths[graph.second]) / 2
        cells = np.argwhere(graph.nodes)[graph.first] // _CELL_SIDE
        self.pair_cells = np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1)
        self.precision = _fit_precision((self.differences @ graph.colors)[self.pair_depths <= 0])
        self.generators = np.zeros((self.labels.max() + 1, 3, 4))
        self.profile, self.amplitude = (graph.depths / 8).clip(0, 1), np.ones(len(graph.depths))

    @property
    def strengths(self) -> np.ndarray:
        return np.asarray(self.profile * self.amplitude)

    def _linearize(self, is_robust: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each corrected pair's difference, its mean (r, g, b, 1), and its weight."""
        colors = apply_generators(self.graph.colors, self.strengths, self.generators, self.labels)
        gradients = self.differences @ colors
        means = np.column_stack([abs(self.differences) @ colors / 2, np.ones(len(gradients))])
        distances = (gradients @ self.precision * gradients).sum(1)
        if is_robust:
            return gradients, means, _compute_weights(distances)
        return gradients, means, np.full(len(gradients), 3 / max(distances.mean(), 3))

    def _compare_contrast(self, gradients: np.ndarray, label: int) -> tuple[float, float, int]:
        """Returns the log of outer over inner contrast, the mean inner strength, and a count."""
        strengths, in_region = self.strengths[self.graph.first], self.pair_labels == label
        inner = in_region & (self.pair_depths > 1) & (strengths > 0.5)
        outer = in_region & (self.pair_depths <= 0)
        if not (count := min(inner.sum(), outer.sum())):
            return 0, 0, 0
        inner_contrast, outer_contrast = (
            np.log(np.abs(gradients[pairs] @ LUMA) + _NOISE_FLOOR).mean()
            for pairs in (inner, outer)
        )
        return outer_contrast - inner_contrast, strengths[inner].mean(), count

    def _estimate_cell_precision(
        self, gradients: np.ndarray, steps: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Returns a cluster-robust precision, so that a gradual change is weak evidence."""
        scores = np.column_stack(
            [np.bincount(self.pair_cells, weights * steps * each) for each in gradients.T]
        )
        information = np.bincount(self.pair_cells, weights * steps**2) + 1e-12
        scores -= np.outer(information, scores.sum(0) / information.sum())
        scatter = scores.T @ scores / information.sum()
        return np.asarray(np.linalg.inv(scatter + np.linalg.inv(self.precision)))

    def update_generators(self, is_robust: bool, is_pooled: bool) -> None:
        gradients, means, weights = self._linearize(is_robust)
        steps, levels = (
            self.differences @ self.strengths,
            abs(self.differences) @ self.strengths / 2,
        )
        cell_precision = self._estimate_cell_precision(gradients, steps, weights)
        precisions = np.zeros((len(self.generators), 12, 12))
        informations = np.zeros((len(self.generators), 12))
        for label, generator in enumerate(self.generators):
            pairs = np.flatnonzero((self.pair_labels == label) & (steps != 0))
            step, weight = steps[pairs], weights[pairs]
            # The derivative of the exponential is taken at the strength where the steps are.
            level = levels[pairs] @ step**2 / (step @ step + 1e-9)
            transform = expm(level * np.vstack([generator, np.zeros(4)]))
            features = means[pairs] @ np.linalg.inv(transform).T * step[:, None]
            whitening = transform[:3, :3].T @ cell_precision
            precision = np.kron(whitening @ transform[:3, :3], (features.T * weight) @ features)
            descent = -(whitening @ (gradients[pairs].T * weight) @ features).ravel()
            log_ratio, strength, count = self._compare_contrast(gradients, label)
            contrast_weight = count / (count * _CONTRAST_STD**2 + 20)
            contrast_gradient = strength * CONTRAST_GRADIENT
            precision += contrast_weight * np.outer(contrast_gradient, contrast_gradient)
            descent += contrast_weight * log_ratio * contrast_gradient
            precisions[label] = precision
            informations[label] = precision @ generator.ravel() + descent
        priors = FADING_PRIORS if is_pooled else (UNFADED_PRIOR, *FADING_PRIORS)
        (pooled,) = compute_posterior_mean(
            precisions.sum(0)[None], informations.sum(0)[None], priors
        )
        if is_pooled:
            self.generators[:] = pooled.reshape(3, 4)
            return
        # A region most likely faded as the others did, or else in the same way by another amount.
        shared = [
            Prior(8, pooled, 1e-7 * np.eye(12)),
            Prior(6, pooled, 0.1 * np.outer(pooled, pooled)),
        ]
        generators = compute_posterior_mean(precisions, informations, [*priors, *shared])
        self.generators = generators.reshape(-1, 3, 4)

    def _compute_normal_equations(
        self,
        basis: sparse.csr_array,
        scale: np.ndarray,
        offset: np.ndarray,
        is_used: np.ndarray | bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the likelihood of `x` if the strengths are `offset + scale * (basis @ x)`."""
        gradients, means, weights = self._linearize()
        directions = np.einsum("pij,pj->pi", self.generators[self.pair_labels], means)
        whitened = _STRENGTH_WEIGHT * (is_used * weights)[:, None] * (directions @ self.precision)
        precisions = (whitened * directions).sum(1)
        information = precisions * (self.differences @ (self.strengths - offset))
        information -= (whitened * gradients).sum(1)
        jacobian = self.differences @ (sparse.diags_array(scale) @ basis)
        return (jacobian.T @ (jacobian * precisions[:, None])).toarray(), jacobian.T @ information

    def update_profile(self) -> None:
        positions = np.interp(self.graph.depths, _DEPTH_KNOTS, np.arange(len(_DEPTH_KNOTS)))
        basis = _make_interpolation_matrix(positions[:, None], _DEPTH_KNOTS.shape)
        precision, information = self._compute_normal_equations(
            basis, self.amplitude, np.zeros_like(self.amplitude)
        )
        ramps, log_priors = _make_profiles()
        # Each ramp has a free scale, with a prior of 1 +- 0.5.
        precisions, informations = (ramps @ precision * ramps).sum(1) + 4, ramps @ information + 4
        scales = informations / precisions
        weights = softmax(log_priors + (scales * np.abs(informations) - np.log(precisions)) / 2)
        self.profile = basis @ (weights @ ramps)
        self.generators *= np.clip(weights @ scales, 0.5, 1.5)

    def update_amplitude(self, basis: sparse.csr_array, kernel: np.ndarray) -> None:
        # Away from the edge, the field would otherwise flatten the painting's own shading.
        is_used = np.abs(self.differences @ self.profile) > 0.02
        precision, information = self._compute_normal_equations(
            basis, self.profile, self.profile, is_used
        )
        fields, log_evidence = [], []
        for std, log_prior in ((0.02, 2), (_AMPLITUDE_STD, 0)):
            system = np.eye(len(kernel)) + std**2 * kernel @ precision
            fields.append(np.linalg.solve(system, std**2 * kernel @ information))
            fit = information @ fields[-1] - np.linalg.slogdet(system)[1]
            log_evidence.append(log_prior + fit / 2)
        self.amplitude = (1 + basis @ (softmax(log_evidence) @ fields)).clip(0, _MAX_AMPLITUDE)

    def limit_contrast(self) -> None:
        """Lowers any gain that leaves a region with far more contrast than its surroundings."""
        gradients, _, _ = self._linearize()
        for label, generator in enumerate(self.generators):
            log_ratio, strength, count = self._compare_contrast(gradients, label)
            excess = -log_ratio - np.log(_MAX_CONTRAST_EXCESS)
            log_gain = CONTRAST_GRADIENT @ generator.ravel()
            if count and excess > 0 and log_gain > 0:
                mean = self.graph.colors[(self.labels == label) & (self.graph.depths > 0)].mean(0)
                generator -= min(log_gain, excess / strength) * np.column_stack([np.eye(3), -mean])

    def limit_to_palette(self, palette: np.ndarray) -> None:
        """Weakens any correction that gives much of a region colors unlike all in `palette`.

        A generator is fitted near the mask's edge, and may be wrong for the paint deep inside.
        """
        tree = KDTree(palette[:: len(palette) // _PALETTE_SIZE + 1] @ _PALETTE_METRIC)
        fractions, strengths = np.linspace(1, 0, 9), self.strengths
        for label, generator in enumerate(self.generators):
            nodes = np.flatnonzero((self.labels == label) & (self.graph.depths > 0))
            if not len(nodes := nodes[:: len(nodes) // 200 + 1]):
                continue
            colors = apply_generators(
                np.tile(self.graph.colors[nodes], (len(fractions), 1)),
                np.outer(fractions, strengths[nodes]).ravel(),
                generator[None],
                np.zeros(len(fractions) * len(nodes), int),
            )
            distances = tree.query(colors.clip(0, 1) @ _PALETTE_METRIC)[0]
            misfits = np.quantile(distances.reshape(len(fractions), -1), 0.8, axis=1)
            generator *= fractions[np.argmax(misfits <= misfits.min() + _PALETTE_TOLERANCE)]


def estimate_fading(rgb: np.ndarray, faded: np.ndarray, intact: np.ndarray) -> Fading:
    """Estimates the correction that makes faded paint continue the intact paint around it.

    Args:
        rgb: Floats (height, width, 3) in [0, 1].
        faded: bool (height, width), not empty. It may be drawn somewhat too large.
        intact: bool (height, width). A pixel in neither mask has no effect.
    """
    graph = build_pixel_graph(rgb, faded, intact)
    if not (intact.any() and (graph.depths == 1).any()):
        return Fading(np.zeros(faded.shape), np.zeros((1, 3, 4)), np.zeros(faded.shape, int))
    estimator = _Estimator(graph)
    estimator.update_generators(is_robust=False, is_pooled=True)
    if (stain := find_stain(graph, estimator.generators[0])) is not None:
        graph = build_pixel_graph(rgb, stain, intact | (faded & ~stain))
        estimator = _Estimator(graph)
        estimator.update_generators(is_robust=False, is_pooled=True)
    amplitude_basis = _make_amplitude_basis(graph)
    for iteration in range(1, _ITERATIONS + 1):
        estimator.update_profile()
        if iteration > _POOLED_ITERATIONS:
            estimator.update_amplitude(*amplitude_basis)
        estimator.update_generators(is_robust=True, is_pooled=iteration < _POOLED_ITERATIONS)
    # A sharp edge measures the correction directly, and weakening it there would leave a seam.
    if np.abs(estimator.differences @ estimator.profile).max(initial=0) < _MIN_SHARP_STEP:
        estimator.limit_contrast()
        estimator.limit_to_palette(rgb[intact])
    strengths = graph.make_raster(estimator.strengths * (graph.depths > 0))
    return Fading(strengths, estimator.generators, graph.make_raster(estimator.labels))
