"""The interface of mask simulators, and a weighted mixture of them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


class MaskSimulator(Protocol):
    """Generates random damage masks."""

    def __call__(self, size: tuple[int, int], coverage: float, rng: np.random.Generator) -> Mask:
        """Generates one mask.

        Args:
            size: (height, width).
            coverage: The approximate fraction of damaged pixels, in (0, 1).
            rng: The only source of randomness.

        Returns:
            A boolean array of shape `size`, which is True on damage.
        """


def sample_log_uniform(rng: np.random.Generator, bounds: tuple[float, float]) -> float:
    """Returns a value between `bounds` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(*np.log(bounds))))


class SimulatorMixture:
    """Samples a simulator by weight; with probability 0.2, returns the union of two masks."""

    def __init__(self, simulators: Sequence[MaskSimulator], weights: Sequence[float]) -> None:
        self.simulators = simulators
        self.probabilities = np.divide(weights, sum(weights))

    def __call__(self, size: tuple[int, int], coverage: float, rng: np.random.Generator) -> Mask:
        layer_count = 2 if rng.random() < 0.2 else 1
        mask = np.zeros(size, bool)
        for choice in rng.choice(len(self.simulators), layer_count, p=self.probabilities):
            mask |= self.simulators[int(choice)](size, coverage / layer_count, rng)
        return mask
