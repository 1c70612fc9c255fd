"""FEDR's text conditioner, for a pixel-space model."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from muralinpaint.conditioners.base import Conditioner
from muralinpaint.config import PositiveInt
from muralinpaint.errors import ModelError
from muralinpaint.features.filters import gaussian_blur
from muralinpaint.guides.pigment_prompts import normalize_pigment_prompt
from muralinpaint.nn.attention import ResidualAttention
from muralinpaint.nn.text_encoder import load_text_encoder
from muralinpaint.scene import Scene, scatter_to_batch

_STRIDE = 4


class TextConditioner(Conditioner):
    """Cross-attention from image features to a prompt's tokens (eq. 1); no maps without a prompt.

    Args:
        encoder: A Hub id or a directory in transformers' layout. It is frozen, is not part of this
            module's weights, and is loaded only when a prompt is given.
        token_width: The encoder's hidden size.
        width: The number of output channels.
        heads: The number of attention heads.
        sites: Where the output enters the UNet.
        vocabulary: "pigments" for weights trained only on the built-in pigment captions, so that
            any other prompt raises `InputError`. "free" accepts any text.
    """

    guides = ("prompt",)

    def __init__(
        self,
        encoder: str = "sentence-transformers/all-MiniLM-L6-v2",
        token_width: PositiveInt = 384,
        width: PositiveInt = 48,
        heads: PositiveInt = 4,
        sites: tuple[str, ...] = ("level1", "level2", "bottleneck"),
        vocabulary: Literal["free", "pigments"] = "free",
    ) -> None:
        super().__init__()
        self.encoder, self.token_width, self.vocabulary = encoder, token_width, vocabulary
        self.channels, self.sites = width, sites
        self.tokens = nn.Sequential(nn.LayerNorm(token_width), nn.Linear(token_width, width))
        self.query = nn.Conv2d(4, width, 3, padding=1)
        self.attention = ResidualAttention(width, heads)
        self.mix = nn.Sequential(nn.SiLU(), nn.Conv2d(width, width, 3, padding=1))

    def _encode_prompts(self, prompts: list[str], device: torch.device) -> tuple[Tensor, Tensor]:
        """Returns the tokens as (batch, channels, length, 1), and their padding mask."""
        if self.vocabulary == "pigments":
            prompts = [normalize_pigment_prompt(prompt) for prompt in prompts]
        embeddings = list(map(load_text_encoder(self.encoder), prompts))
        tokens = pad_sequence(embeddings, batch_first=True).to(device)
        if tokens.shape[2] != self.token_width:
            raise ModelError(
                f"The encoder {self.encoder} has a hidden size of {tokens.shape[2]}, "
                f"expected token_width={self.token_width}."
            )
        lengths = torch.tensor([[len(embedding)] for embedding in embeddings])
        token_mask = torch.arange(tokens.shape[1]) < lengths
        return self.tokens(tokens).mT[..., None], token_mask.to(device)

    def forward(self, scene: Scene) -> dict[str, Tensor]:
        sample_mask = scene.rows_with("prompt")
        if "prompt" not in scene.guides or not sample_mask.any():
            return {}
        scene = scene.map(lambda tensor: tensor[sample_mask])
        coarse = F.avg_pool2d(torch.cat([4 * scene.picture - 2, scene.mask], 1), _STRIDE)
        query = self.query(coarse)
        context = self._encode_prompts(scene.get_texts("prompt"), query.device)
        features = query + self.attention.compute_attention(query, *context)
        # A prompt applies to the hole only, with a weight that grows away from intact pixels.
        depth = coarse[:, 3:] * gaussian_blur(coarse[:, 3:], 2.0) ** 3
        return {"text": scatter_to_batch((features + self.mix(features)) * depth, sample_mask)}
