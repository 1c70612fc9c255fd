"""Interpolation that stops at barriers, such as the lines of a drawing."""

import torch
from torch import Tensor

FIXED_WEIGHT = 20.0
"""A data weight at which a pixel keeps its value."""
_ITERATIONS = 80
_SCREENING = 2e-4
"""Pulls the solution toward its prior, with a decay length of about 70 px."""


def _sum_pixels(values: Tensor) -> Tensor:
    return values.sum((2, 3), keepdim=True)


def solve_membrane(
    values: Tensor, data_weight: Tensor, conductance: Tensor, prior: Tensor
) -> Tensor:
    """Minimizes data_weight * (x - values)^2 + conductance * |grad x|^2 by conjugate gradients.

    Args:
        values: (batch, channels, height, width).
        data_weight: (batch, 1, height, width), at least 0.
        conductance: (batch, 1, height, width) in [0, 1]; 0 is a barrier.
        prior: Like `values`: the start, and the solution wherever barriers shut out all data.

    Returns:
        x, shaped like `values`.
    """
    vertical = torch.minimum(conductance[..., 1:, :], conductance[..., :-1, :])
    horizontal = torch.minimum(conductance[..., 1:], conductance[..., :-1])
    diagonal = data_weight + _SCREENING
    for axis, edges in ((2, vertical), (3, horizontal)):
        for start in (0, 1):
            diagonal.narrow(axis, start, edges.shape[axis]).add_(edges)

    def apply_operator(x: Tensor) -> Tensor:
        product = diagonal * x
        for axis, edges in ((2, vertical), (3, horizontal)):
            size = edges.shape[axis]
            for start in (0, 1):
                neighbors = x.narrow(axis, 1 - start, size)
                product.narrow(axis, start, size).addcmul_(edges, neighbors, value=-1)
        return product

    solution = prior.clone()
    residual = data_weight * values + _SCREENING * prior - apply_operator(solution)
    direction = residual / diagonal
    energy = _sum_pixels(residual * direction)
    for _ in range(_ITERATIONS):
        product = apply_operator(direction)
        step = energy / _sum_pixels(direction * product).clamp_min(1e-20)
        solution.addcmul_(step, direction)
        residual.addcmul_(step, product, value=-1)
        preconditioned = residual / diagonal
        previous_energy, energy = energy, _sum_pixels(residual * preconditioned)
        direction = preconditioned.addcmul_(energy / previous_energy.clamp_min(1e-20), direction)
    return solution
