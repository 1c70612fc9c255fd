"""DCADif's frozen CLIP sketch encoder."""

from collections.abc import Mapping
from typing import Self

import open_clip
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.errors import make_unknown_name_error
from muralinpaint.nn.layers import Encoder
from muralinpaint.nn.pretrained import load_pretrained, standardize

# open_clip builds both towers; the text tower is discarded, so it is made minimal.
_MINIMAL_TEXT_CONFIG = {"context_length": 1, "vocab_size": 1, "width": 8, "heads": 1, "layers": 1}


class CLIPSketchEncoder(Encoder):
    """The patch tokens of a frozen CLIP vision transformer (eq. 1), as a feature map.

    The input is resized to the vision tower's image size, without keeping its aspect ratio.

    Args:
        architecture: The name of one of open_clip's ViT models.
        pretrained: A Hub id or a safetensors file in open_clip's layout, for `fetch_pretrained`.
        vision: Overrides of the architecture's `vision_cfg`.

    Raises:
        ConfigError: `architecture` or a key of `vision` is unknown.
    """

    def __init__(
        self,
        architecture: str = "ViT-B-16",
        pretrained: str | None = "laion/CLIP-ViT-B-16-laion2B-s34B-b88K",
        vision: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__()
        names = [name for name in open_clip.list_models() if name.startswith("ViT-")]
        names = [
            n for n in names if "timm_model_name" not in open_clip.get_model_config(n)["vision_cfg"]
        ]
        if architecture not in names:
            raise make_unknown_name_error("CLIP architecture", architecture, names)
        config = open_clip.get_model_config(architecture)
        for key in vision or {}:
            if not hasattr(open_clip.CLIPVisionCfg, key):
                raise make_unknown_name_error("CLIP vision size", key, config["vision_cfg"])
        vision_config = {**config["vision_cfg"], **(vision or {}), "output_tokens": True}
        clip = open_clip.CLIP(
            config["embed_dim"],
            vision_config,
            _MINIMAL_TEXT_CONFIG,
            config.get("quick_gelu", False),
        )
        self.tower = clip.visual.requires_grad_(False).eval()
        self.channels = vision_config["width"]
        self.pretrained = pretrained

    def fetch_pretrained(self) -> None:
        if self.pretrained:
            filename = "open_clip_model.safetensors"
            load_pretrained(self.tower, self.pretrained, filename, "visual.{}".format)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, drawing: Tensor) -> Tensor:
        resized = F.interpolate(drawing, self.tower.image_size, mode="bilinear", antialias=True)
        normalized = standardize(
            resized, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD
        )
        tokens: Tensor = self.tower(normalized)[1]
        return tokens.mT.reshape(len(drawing), -1, *self.tower.grid_size)
