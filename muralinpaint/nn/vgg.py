"""Distances in the features of VGG-16."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import lpips
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from muralinpaint.nn.pretrained import load_pretrained
from muralinpaint.runtime.random_state import isolate_construction

VGG16 = "timm/vgg16.tv_in1k"
LPIPS_HEADS_PATH = Path(__file__).with_name("lpips_heads") / "vgg.safetensors"
"""The lpips package's own linear layers. It has them only as a pickle, which is never loaded."""


class LPIPS(nn.Module):
    """LPIPS-VGG (DCADif eq. 17) between RGB batches in [0, 1], as (batch,). Always frozen.

    Args:
        weights: A Hub id or a safetensors file with VGG-16's `features.*`.

    Raises:
        ModelError: The weights cannot be loaded.
    """

    def __init__(self, weights: str = VGG16) -> None:
        super().__init__()
        # lpips would fetch its backbone from outside the Hub, by a deprecated torchvision call.
        # The meta device skips initializing VGG's classifier, whose 124 M parameters are unused.
        with torch.device("meta"), warnings.catch_warnings(action="ignore", category=UserWarning):
            self.metric = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
        with isolate_construction():
            self.metric.to_empty(device="cpu").scaling_layer = lpips.ScalingLayer()
        self.metric.load_state_dict(load_file(LPIPS_HEADS_PATH), strict=False)
        load_pretrained(
            self.metric.net,
            weights,
            "model.safetensors",
            lambda key: f"features.{key.split('.', 1)[1]}",
        )
        self.metric.eval().requires_grad_(False).to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def extract_features(self, image: Tensor) -> tuple[Tensor, ...]:
        """Returns the last activation at each of VGG's five scales."""
        return tuple(self.metric.net(self.metric.scaling_layer(2 * image - 1)))

    def compute_distance_maps(
        self, first: Sequence[Tensor], second: Sequence[Tensor]
    ) -> list[Tensor]:
        """Returns a distance map for each scale of the features. Their means sum to LPIPS."""
        return [
            head((lpips.normalize_tensor(a) - lpips.normalize_tensor(b)).square())
            for head, a, b in zip(self.metric.lins, first, second, strict=True)
        ]

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        distance: Tensor = self.metric(first, second, normalize=True)
        return distance.flatten().float()
