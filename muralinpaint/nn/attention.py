"""Attention between feature maps."""

from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.errors import ConfigError


class ResidualAttention(nn.Module):
    """x + Proj(softmax(Q K^T / sqrt(d)) V), with Q from x and K, V from the context.

    Both inputs are (batch, width, rows, columns), and their sizes may differ. With a context this
    is DCADif's structure-to-style cross-attention (eq. 2-3); without, self-attention (eq. 8-9).

    Args:
        width: The number of channels.
        heads: The number of attention heads.

    Raises:
        ConfigError: `heads` does not divide `width`.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise ConfigError(
                f"The attention width is {width}: expected a multiple of heads={heads}."
            )
        self.heads = heads
        self.query, self.key, self.value, self.project = (nn.Linear(width, width) for _ in range(4))

    def _project_heads(self, linear: nn.Linear, features: Tensor) -> Tensor:
        tokens: Tensor = linear(features.flatten(2).mT)
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def compute_attention(
        self, features: Tensor, context: Tensor, key_mask: Tensor | None = None
    ) -> Tensor:
        """Returns the attention term alone. `key_mask`, (batch, tokens), is False on padding."""
        attended = F.scaled_dot_product_attention(
            self._project_heads(self.query, features),
            self._project_heads(self.key, context),
            self._project_heads(self.value, context),
            None if key_mask is None else key_mask[:, None, None],
        )
        tokens: Tensor = self.project(attended.transpose(1, 2).flatten(2))
        return tokens.mT.reshape(features.shape)

    def forward(self, features: Tensor, context: Tensor | None = None) -> Tensor:
        return features + self.compute_attention(features, features if context is None else context)
