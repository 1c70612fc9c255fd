"""DCADif's SwinStyle encoder."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from muralinpaint.config import PositiveInt
from muralinpaint.errors import ConfigError
from muralinpaint.nn.attention import ResidualAttention
from muralinpaint.nn.deferred import DeferredModule, build_or_defer
from muralinpaint.nn.layers import Encoder
from muralinpaint.nn.pretrained import load_pretrained, standardize

# Only a key into timm's table: every size that it sets is overridden.
_FAMILY = "swin_tiny_patch4_window7_224"


def _create_backbone(**sizes: Any) -> nn.Module:
    from timm.models import create_model  # takes over a second, and a blind fill never needs it

    # Stochastic depth would draw from the global generator.
    return create_model(_FAMILY, num_classes=0, drop_path_rate=0.0, strict_img_size=False, **sizes)


class SwinStyleEncoder(Encoder):
    """A Swin backbone (eq. 4-7), refined by residual self-attention (eq. 8-9).

    `pretrained` is a Hub id or a safetensors file with timm weights of the same shape.
    """

    def __init__(
        self,
        width: PositiveInt = 32,
        depths: tuple[PositiveInt, ...] = (2, 1),
        heads: tuple[PositiveInt, ...] = (2, 4),
        patch: PositiveInt = 8,
        window: PositiveInt = 4,
        pretrained: str | None = None,
    ) -> None:
        super().__init__()
        if len(depths) != len(heads):
            raise ConfigError(f"A Swin encoder needs as many heads as depths: {heads}, {depths}.")
        self.pretrained = pretrained
        self.channels = width * 2 ** (len(depths) - 1)
        sizes = {"embed_dim": width, "patch_size": patch, "window_size": window}
        self.backbone: Any = build_or_defer(
            partial(_create_backbone, depths=depths, num_heads=heads, **sizes)
        )
        self.refine = ResidualAttention(self.channels, heads[-1])

    def fetch_pretrained(self) -> None:
        if self.pretrained:
            load_pretrained(self.backbone, self.pretrained, "model.safetensors")

    def forward(self, image: Tensor) -> Tensor:
        from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

        if isinstance(backbone := self.backbone, DeferredModule):
            self.backbone = backbone.materialize(image.device)
        standard = standardize(image, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        tokens = self.backbone.forward_features(standard)
        refined: Tensor = self.refine(tokens.permute(0, 3, 1, 2))
        return refined
