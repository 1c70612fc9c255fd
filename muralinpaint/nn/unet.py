"""The denoising UNet of both DCADif sizes."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.config import PositiveInt
from muralinpaint.errors import ConfigError
from muralinpaint.nn.attention import ResidualAttention
from muralinpaint.nn.layers import (
    UnshuffleConv,
    normalize_pixels,
    resample,
    shuffle_without_grid,
    zero_module,
)
from muralinpaint.runtime.quantization import QuantizableConv3x3

_FREQUENCIES = 8


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions, modulated by the noise level, then self-attention if it has heads."""

    def __init__(self, width: int, embedding: int, heads: int = 0) -> None:
        super().__init__()
        self.modulation = zero_module(nn.Linear(embedding, 2 * width))
        self.first = QuantizableConv3x3(width, width)
        self.second = zero_module(QuantizableConv3x3(width, width))
        self.attention = ResidualAttention(width, heads) if heads else None
        if self.attention is not None:
            zero_module(self.attention.project)

    def forward(self, features: Tensor, level: Tensor) -> Tensor:
        scale, shift = self.modulation(level)[..., None, None].chunk(2, 1)
        modulated = torch.addcmul(shift, normalize_pixels(features), 1 + scale)
        features = features + self.second(F.silu(self.first(modulated), inplace=True))
        if self.attention is not None:
            normalized = normalize_pixels(features)
            features = features + self.attention.compute_attention(normalized, normalized)
        return features


class UNet(nn.Module):
    """A UNet whose first level is at half size. Sides must be multiples of `self.multiple`.

    Level i has `widths[i]` channels and `blocks[i]` blocks each way; the last level is the
    bottleneck. The deepest `attention_levels` levels have self-attention. Upsampling is bilinear,
    which causes no checkerboard artifact. An untrained network returns zero.
    """

    def __init__(
        self,
        inputs: PositiveInt,
        outputs: PositiveInt,
        widths: tuple[PositiveInt, ...] = (48, 80, 128, 192),
        blocks: tuple[PositiveInt, ...] = (1, 1, 2, 3),
        attention_levels: int = 0,
        heads: PositiveInt = 8,
        embedding: PositiveInt = 64,
    ) -> None:
        super().__init__()
        if len(widths) != len(blocks) or len(widths) < 2:
            raise ConfigError(
                f"A UNet needs as many block counts as widths, and at least two: got "
                f"widths={widths} and blocks={blocks}."
            )
        self.multiple: int = 2 ** len(widths)
        self.levels = [
            "stem",
            *(f"level{depth}" for depth in range(1, len(widths) - 1)),
            "bottleneck",
        ]
        self.sites = {**dict(zip(self.levels, widths, strict=True)), "output": outputs}
        """The channel count at each injection point: the encoder's levels and the output."""
        self.strides = {**{site: 2 << depth for depth, site in enumerate(self.levels)}, "output": 1}

        def make_stage(depth: int) -> nn.ModuleList:
            has_attention = depth >= len(widths) - attention_levels
            return nn.ModuleList(
                ResidualBlock(widths[depth], embedding, heads * has_attention)
                for _ in range(blocks[depth])
            )

        self.embed = nn.Sequential(nn.Linear(2 * _FREQUENCIES, embedding), nn.SiLU())
        # The stem and the head are not quantized: that would be visible, and save little.
        self.stem = UnshuffleConv(inputs, widths[0])
        self.encoder = nn.ModuleList(make_stage(depth) for depth in range(len(widths) - 1))
        self.down = nn.ModuleList(nn.Conv2d(fine, deep, 2, 2) for fine, deep in pairwise(widths))
        self.middle = make_stage(len(widths) - 1)
        self.up = nn.ModuleList(nn.Conv2d(deep, fine, 1) for fine, deep in pairwise(widths))
        self.decoder = nn.ModuleList(make_stage(depth) for depth in range(len(widths) - 1))
        self.head = zero_module(nn.Conv2d(widths[0], 4 * outputs, 3, padding=1))

    def forward(
        self, inputs: Tensor, level: Tensor, conditions: Mapping[str, Tensor] | None = None
    ) -> Tensor:
        """`level` is t/T, of shape (batch,). Each condition is added at its site (eq. 13)."""
        angles = level[:, None] * 1.8 ** torch.arange(_FREQUENCIES, device=level.device).float()
        embedded = self.embed(torch.cat([angles.sin(), angles.cos()], 1))

        def inject(site: str, features: Tensor) -> Tensor:
            if not conditions or site not in conditions:
                return features
            return features + conditions[site].to(features.dtype)

        def run_stage(stage: nn.Module, features: Tensor) -> Tensor:
            for block in stage.children():
                features = block(features, embedded)
            return features

        features = self.stem(inputs)
        skips = []
        for site, stage, down in zip(self.levels[:-1], self.encoder, self.down, strict=True):
            skips.append(run_stage(stage, inject(site, features)))
            features = down(skips[-1])
        features = run_stage(self.middle, inject("bottleneck", features))
        for stage, up in zip(reversed(self.decoder), reversed(self.up), strict=True):
            skip = skips.pop()
            features = run_stage(stage, skip + resample(up(features), skip.shape[-2:]))
        return inject("output", shuffle_without_grid(self.head(features)))
