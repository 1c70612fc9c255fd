"""FEDR's DFA-GSC, and its injection into a pretrained UNet."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.config import PositiveInt
from muralinpaint.errors import ConfigError
from muralinpaint.nn.layers import zero_module
from muralinpaint.runtime.quantization import QuantizableConv3x3


class ExtendedConv(QuantizableConv3x3):
    """Shares a convolution's weights under their original names, so that checkpoints load."""

    def __init__(self, conv: nn.Conv2d) -> None:
        with torch.device("meta"):
            super().__init__(conv.in_channels, conv.out_channels)
        self.weight, self.bias = conv.weight, conv.bias


class DFAGSC(ExtendedConv):
    """The 3x3 convolution of a GroupNorm-SiLU-Conv, with 1x1 and 5x5 branches and a gate (eq. 2-3).

    The 5x5 branch is depthwise. The new branches merge through a zero-initialized projection
    and the gate starts at 1, so initially it equals `conv` exactly.

    Args:
        conv: The 3x3 convolution to extend.
        rank: The ratio of its output channels to those of each new branch.
        reduction: The bottleneck ratio of the squeeze-and-excitation gate.
    """

    def __init__(self, conv: nn.Conv2d, rank: PositiveInt = 4, reduction: PositiveInt = 16) -> None:
        super().__init__(conv)
        branch_width = max(1, conv.out_channels // rank)
        gate_width = conv.out_channels + 2 * branch_width
        self.narrow = nn.Conv2d(conv.in_channels, 2 * branch_width, 1)
        self.wide = nn.Conv2d(branch_width, branch_width, 5, padding=2, groups=branch_width)
        self.squeeze = nn.Linear(gate_width, max(4, gate_width // reduction))
        self.excite = zero_module(nn.Linear(self.squeeze.out_features, gate_width))
        self.merge = zero_module(nn.Conv2d(2 * branch_width, conv.out_channels, 1))

    def forward(self, input: Tensor) -> Tensor:
        pointwise, depthwise_input = self.narrow(input).chunk(2, 1)
        branches = (super().forward(input), torch.cat([pointwise, self.wide(depthwise_input)], 1))
        pooled = torch.cat(
            [x.mean((2, 3)) + F.adaptive_max_pool2d(x, 1).flatten(1) for x in branches], 1
        )
        gate = 2 * self.excite(F.silu(self.squeeze(pooled))).sigmoid()[..., None, None]
        conv_gate, branch_gate = gate.split([x.shape[1] for x in branches], 1)
        return torch.addcmul(self.merge(branches[1] * branch_gate), branches[0], conv_gate)


class SwinGSC(ExtendedConv):
    """The paper's ablation: a Swin block after the convolution, in place of DFA-GSC's branches.

    Args:
        conv: The 3x3 convolution to extend.
        window: The size of the attention window.
    """

    def __init__(self, conv: nn.Conv2d, window: PositiveInt = 4) -> None:
        from timm.models.swin_transformer import SwinTransformerBlock

        super().__init__(conv)
        width = conv.out_channels
        heads = width // 32 if width % 32 == 0 else 1
        self.swin = SwinTransformerBlock(width, (window, window), heads, window_size=window)
        self.merge = zero_module(nn.Conv2d(width, width, 1))

    def forward(self, input: Tensor) -> Tensor:
        features = super().forward(input)
        return features + self.merge(self.swin(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))


def keep_plain_gsc(conv: nn.Conv2d) -> nn.Conv2d:
    """The paper's ablation: returns the convolution unchanged."""
    return conv


def fit_dfa_gsc(
    unet: nn.Module,
    block: Callable[[nn.Conv2d], nn.Conv2d] = DFAGSC,
    names: tuple[str, ...] = ("conv1", "conv2"),
) -> list[nn.Parameter]:
    """Replaces 3x3 convolutions in place. The output is unchanged until the UNet is trained.

    diffusers' `from_pretrained` drops the new branches: call this on a new UNet, and then load the
    state dict.

    Args:
        unet: The network to modify.
        block: Maps a convolution to its replacement.
        names: The attribute names to replace. The default matches diffusers' ResNet blocks.

    Returns:
        The new parameters.

    Raises:
        ConfigError: No convolution matches.
    """
    original_parameters = set(unet.parameters())
    targets = [
        (parent, name, conv)
        for parent in unet.modules()
        for name, conv in parent.named_children()
        if name in names
        and isinstance(conv, nn.Conv2d)
        and type(conv) in (nn.Conv2d, QuantizableConv3x3)
        and (conv.kernel_size, conv.stride, conv.padding, conv.groups)
        == ((3, 3), (1, 1), (1, 1), 1)
    ]
    if not targets:
        raise ConfigError(f"The network has no plain 3x3 convolution named {' or '.join(names)}.")
    for parent, name, conv in targets:
        setattr(parent, name, block(conv).to(conv.weight).train(conv.training))
    return [weight for weight in unet.parameters() if weight not in original_parameters]
