"""DCADif's decoupled conditional encoder."""

import torch
from torch import Tensor, nn

from muralinpaint.conditioners.base import Conditioner
from muralinpaint.config import PositiveInt
from muralinpaint.errors import ConfigError
from muralinpaint.features.line_art import LineArt
from muralinpaint.nn.attention import ResidualAttention
from muralinpaint.nn.layers import Encoder, resample
from muralinpaint.registry import Spec, build
from muralinpaint.runtime.pooling import adaptive_average_pool
from muralinpaint.scene import Scene


def _build_branch(spec: Spec | Encoder, width: int) -> nn.Sequential | None:
    if spec == "none":
        return None
    encoder = build("encoders", spec)
    return nn.Sequential(encoder, nn.Conv2d(encoder.channels, width, 1))


class DecoupledConditioner(Conditioner):
    """Structure features from line art, which cross-attend to style features (eq. 1-9).

    Args:
        sketch: The encoder of the line art, or "none".
        style: The encoder of the image or of the style guide, or "none".
        width: The number of output channels.
        heads: The number of cross-attention heads, which must divide `width`.
        needs_guide: Whether the maps are zero where neither guide is valid. There they would
            describe only the image, which is an input of the UNet already.

    Raises:
        ConfigError: An argument is invalid, or both encoders are "none".
    """

    def __init__(
        self,
        sketch: Spec | Encoder = "conv-sketch",
        style: Spec | Encoder = "swin-style",
        width: PositiveInt = 64,
        heads: PositiveInt = 4,
        needs_guide: bool = False,
    ) -> None:
        super().__init__()
        self.channels, self.needs_guide = width, needs_guide
        self.line_art = LineArt()
        self.sketch, self.style = _build_branch(sketch, width), _build_branch(style, width)
        branches = {"lines": self.sketch, "style": self.style}
        self.guides = tuple(name for name, branch in branches.items() if branch is not None)
        if not self.guides:
            raise ConfigError(
                "`sketch` and `style` are both 'none': expected at least one encoder."
            )
        self.cross_attention = ResidualAttention(width, heads) if len(self.guides) == 2 else None

    def make_drawing(self, scene: Scene) -> Tensor:
        """Returns dark-on-light RGB: the lines guide where valid, and extracted lines elsewhere."""
        lines = scene.guide("lines", 1)
        extracted = self.line_art(scene.picture) * (1 - scene.mask)
        return 1 - torch.lerp(extracted, lines.values, lines.valid).expand(-1, 3, -1, -1)

    def _combine_features(
        self, structure: Tensor | None, style: Tensor, pool: bool
    ) -> dict[str, Tensor]:
        style_map = style.mean((2, 3), keepdim=True) if pool else style
        if structure is None or self.cross_attention is None:
            return {"style": style_map}
        return {
            "structure": self.cross_attention(structure, style),
            "style": resample(style_map, structure.shape[-2:]),
        }

    def _encode_scene(self, scene: Scene) -> dict[str, Tensor]:
        structure = None if self.sketch is None else self.sketch(self.make_drawing(scene))
        if self.style is None:
            assert structure is not None
            return {"structure": structure}
        features = self._combine_features(structure, self.style(scene.picture), pool=False)
        sample_mask = scene.rows_with("style")
        if "style" not in scene.guides or not sample_mask.any():
            return features
        # The style guide is not pixel-aligned with the tile, so its tokens are pooled.
        guided = self._combine_features(
            None if structure is None else structure[sample_mask],
            self.style(scene.guides["style"].values[sample_mask]),
            pool=True,
        )
        return {
            name: feature.index_put((sample_mask,), guided[name].to(feature.dtype))
            for name, feature in features.items()
        }

    def forward(self, scene: Scene) -> dict[str, Tensor]:
        if not self.needs_guide:
            return self._encode_scene(scene)
        valid = torch.zeros_like(scene.mask)
        if "lines" in self.guides:
            valid = scene.guide("lines", 1).valid
        if "style" in self.guides:
            valid = torch.maximum(valid, scene.rows_with("style")[:, None, None, None])
        # On a GPU, testing for an empty guide would force a host-device synchronization.
        if scene.guides.keys().isdisjoint(self.guides) or (valid.is_cpu and not valid.any()):
            return {}
        return {
            name: feature * adaptive_average_pool(valid, feature.shape[2:])
            for name, feature in self._encode_scene(scene).items()
        }
