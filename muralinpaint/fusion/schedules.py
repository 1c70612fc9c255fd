"""Fusion schedules, which weight each named feature map by the noise level.

A schedule maps t/T, of shape (batch,) and 1 at pure noise, to a dict of weights of that shape.
A feature map that is not in the dict has a weight of 1.
"""

import torch
from torch import Tensor, nn

from muralinpaint.config import Configurable


def _interpolate(endpoints: tuple[float, float], noise_level: Tensor) -> Tensor:
    noisy, clean = endpoints
    return clean + (noisy - clean) * noise_level


class TimeAdaptiveFusion(Configurable, nn.Module):
    """Weights that are linear in the noise level (DCADif eq. 10-11).

    Args:
        structure: The structure map's weight at pure noise, and at no noise.
        style: The same for the style map.
    """

    def __init__(
        self, structure: tuple[float, float] = (1.0, 0.1), style: tuple[float, float] = (0.8, 0.9)
    ) -> None:
        super().__init__()
        self.structure, self.style = structure, style

    def forward(self, level: Tensor) -> dict[str, Tensor]:
        return {
            "structure": _interpolate(self.structure, level),
            "style": _interpolate(self.style, level),
        }


class ConvexFusion(TimeAdaptiveFusion):
    """Eq. 10 for structure, and style = 1 - structure, so that the weights sum to 1.

    Args:
        structure: The structure map's weight at pure noise, and at no noise.
    """

    def __init__(self, structure: tuple[float, float] = (1.0, 0.1)) -> None:
        super().__init__(structure, (1 - structure[0], 1 - structure[1]))


class ConstantFusion(TimeAdaptiveFusion):
    """Constant weights, as in the paper's ablation.

    Args:
        structure: The structure map's weight.
        style: The style map's weight.
    """

    def __init__(self, structure: float = 0.5, style: float = 0.5) -> None:
        super().__init__((structure, structure), (style, style))


def fuse(features: dict[str, Tensor], weights: dict[str, Tensor]) -> Tensor:
    """Returns the weighted sum of feature maps (DCADif eq. 12).

    Args:
        features: Maps of one shape, (batch, channels, height, width), by name.
        weights: (batch,) by name. A missing weight is 1.
    """
    terms = [
        feature * weights[name][:, None, None, None] if name in weights else feature
        for name, feature in features.items()
    ]
    return torch.stack(terms).sum(0)
