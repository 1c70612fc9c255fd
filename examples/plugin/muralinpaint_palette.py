"""Color hints: brush strokes on a transparent layer that give the colors inside a hole."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

import muralinpaint as mi
from muralinpaint.conditioners import Conditioner
from muralinpaint.features import gaussian_blur
from muralinpaint.guides import Example, GuideKind, Target
from muralinpaint.io import Levels, check_proportions, read_picture, to_rgb
from muralinpaint.scene import Guide, Scene


class Palette(GuideKind):
    """RGBA that is pixel-aligned with the image. It is valid where it is opaque."""

    def read(self, source: Any, target: Target) -> np.ndarray | None:
        layer = read_picture(source, "palette")
        if layer.alpha is None:
            raise mi.InputError("The palette has no alpha channel: expected a transparent layer.")
        check_proportions(layer.size, target.size, "palette")
        unit = Levels.of(layer.pixels).to_unit(layer.pixels)
        rgba = (255 * np.dstack([to_rgb(unit[..., :-1]), unit[..., -1]])).round().astype(np.uint8)
        scaled = np.asarray(Image.fromarray(rgba).resize(target.size[::-1], Image.Resampling.BOX))
        return scaled if scaled[..., 3].any() else None

    def guide(self, values: Tensor) -> Guide:
        valid = (values[:, 3:] > 0.2).float()
        return Guide(values[:, :3] * valid, valid)

    def simulate(self, example: Example) -> Tensor:
        """Returns a few square hints in the hole, each near the ground truth's color."""
        rng, colors = example.rng, gaussian_blur(example.truth, 1.5)[0]
        layer, hole_pixels = torch.zeros(4, *colors.shape[1:]), example.mask[0, 0].nonzero().numpy()
        for row, column in rng.choice(
            hole_pixels, 1 + len(hole_pixels) // rng.integers(60, 400)
        ).tolist():
            radius = int(rng.integers(1, 4))
            color = colors[:, row, column] + torch.from_numpy(rng.normal(0, 0.015, 3))
            hint = layer[
                :, max(0, row - radius) : row + radius, max(0, column - radius) : column + radius
            ]
            hint[:3], hint[3] = color.clamp(0, 1)[:, None, None], 1
        return layer[None]


class PaletteConditioner(Conditioner):
    """Encodes each hint's difference from the smooth fill, at three blur scales."""

    guides = ("palette",)
    sites = ("stem", "bottleneck")

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.channels = width
        # No biases, so that the output is zero wherever there is no hint.
        self.encode = nn.Sequential(
            nn.Conv2d(12, width, 3, padding=1, bias=False),
            nn.SiLU(),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
        )

    def forward(self, scene: Scene) -> dict[str, Tensor]:
        if "palette" not in scene.guides:
            return {}
        hints = scene.guides["palette"]
        difference = torch.cat([24 * (hints.values - scene.picture), hints.valid], 1) * hints.valid
        blurred = [gaussian_blur(F.avg_pool2d(difference, 2), sigma) for sigma in (0.6, 2, 5)]
        fine = self.encode(torch.cat([each / (each[:, 3:] + 0.02) for each in blurred], 1))
        return {"stem": fine, "bottleneck": F.avg_pool2d(fine, 8)}
