"""The weighted sum of a recipe's losses (DCADif eq. 18)."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from muralinpaint.config import Fraction, PositiveFloat, PositiveInt, validate_and_call
from muralinpaint.losses.step import Step
from muralinpaint.registry import build


@dataclass(frozen=True)
class LossConfig:
    """The keys of a recipe's loss that are not arguments of its constructor."""

    weight: PositiveFloat = 1
    max_level: Fraction = 1
    """The loss is skipped above this noise level, where a one-step estimate may be unstable."""
    every: PositiveInt = 1
    """The loss is computed on every n-th sample only, and multiplied by n."""


class Objective(nn.Module):
    """Maps a `Step` and its samples' global indices to each loss's weighted batch mean.

    Args:
        specs: A recipe's `losses`: each has a "name", `LossConfig` keys and constructor arguments.

    Raises:
        ConfigError: A name or an option is invalid.
    """

    def __init__(self, specs: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        config_keys = inspect.signature(LossConfig).parameters
        self.configs = [
            validate_and_call(LossConfig, {k: s[k] for k in config_keys if k in s}, "loss")
            for s in specs
        ]
        self.losses = nn.ModuleList(
            build("losses", {k: v for k, v in spec.items() if k not in config_keys}, config_keys)
            for spec in specs
        )
        self.names = [str(spec["name"]) for spec in specs]

    def forward(self, step: Step, indices: Sequence[int]) -> dict[str, Tensor]:
        sample_indices = torch.tensor(indices, device=step.level.device)
        # This zero keeps every network in the graph, so that each process has gradients.
        zero = 0 * (step.picture.sum() + step.clean_estimate.sum())
        values = dict.fromkeys(self.names, zero)
        for name, config, loss in zip(self.names, self.configs, self.losses, strict=True):
            sample_mask = (sample_indices % config.every == 0) & (step.level <= config.max_level)
            if sample_mask.any():
                total = loss(step.select(sample_mask)).sum()
                values[name] = values[name] + total * config.weight * config.every / len(indices)
        return values
