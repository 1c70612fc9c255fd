"""Muon for wide convolution kernels, and AdamW for all other parameters."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from muralinpaint.training.recipe import RunConfig

_NEWTON_SCHULZ_COEFFICIENTS = [(3.4445, -4.775, 2.0315)]
_NEWTON_SCHULZ_STEPS = 5
_MOMENTUM = 0.95
_MIN_MUON_CHANNELS = 32


class Muon(torch.optim.Optimizer):
    """The update of `timm.optim.Muon` with Nesterov momentum, orthogonalized in `dtype`.

    timm's class always orthogonalizes in bfloat16. On a CPU without bfloat16 instructions, that
    takes longer than the forward and backward passes together.
    """

    def __init__(
        self, parameters: Iterable[Tensor], weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = dtype

    def _apply_momentum(self, kernel: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[kernel]
        if not state:
            state["momentum"] = torch.zeros_like(kernel)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        from timm.optim.muon import get_lr_scale, zeropower_via_newtonschulz

        for group in self.param_groups:
            # Kernels of one shape are batched, because small products leave a GPU idle.
            kernels_by_shape = defaultdict(list)
            for kernel in group["params"]:
                if kernel.grad is not None:
                    kernels_by_shape[kernel.shape].append(kernel)
            for kernels in kernels_by_shape.values():
                # Channels last, which is how the kernels are stored.
                updates = torch.stack(
                    [self._apply_momentum(each, each.grad).movedim(1, -1) for each in kernels]
                )
                matrices = zeropower_via_newtonschulz(
                    updates.flatten(2),
                    _NEWTON_SCHULZ_STEPS,
                    _NEWTON_SCHULZ_COEFFICIENTS,
                    dtype=self.dtype,
                )
                step_size = group["lr"] * get_lr_scale(matrices.shape)
                for kernel, update in zip(kernels, matrices.reshape(updates.shape), strict=True):
                    kernel.mul_(1 - group["lr"] * group["weight_decay"])
                    kernel.add_(update.movedim(-1, 1), alpha=-step_size)


def make_optimizers(
    model: nn.Module, run: RunConfig, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Returns optimizers that together cover every trainable parameter once."""
    kernels: list[Tensor] = []
    matrices: list[Tensor] = []
    vectors: list[Tensor] = []
    for parameter in model.parameters():
        if not parameter.requires_grad:
            continue
        is_spatial = parameter.ndim == 4 and parameter.shape[-1] > 1
        if is_spatial and len(parameter) >= _MIN_MUON_CHANNELS and run.optimizer == "muon":
            kernels.append(parameter)
        else:
            (matrices if parameter.ndim > 1 else vectors).append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": matrices, "weight_decay": run.weight_decay},
        {"params": vectors, "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    return [Muon(kernels, run.weight_decay, dtype), adamw] if kernels else [adamw]
