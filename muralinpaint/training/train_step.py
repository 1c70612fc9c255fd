"""One optimization step, with the update of the EMA weights."""

import copy
import math
import os
import sys
from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import Any

import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn

from muralinpaint.errors import ConfigError, ModelError, make_unknown_name_error
from muralinpaint.models.diffusion import DiffusionInpainter
from muralinpaint.runtime.policy import FLOAT_DTYPES, choose_runtime
from muralinpaint.training.data.crop_dataset import Batch, CropDataset
from muralinpaint.training.distributed import TrainingProcess
from muralinpaint.training.objective import Objective
from muralinpaint.training.optimizers import make_optimizers
from muralinpaint.training.recipe import Recipe

_DEFAULT_GUIDE_PROBABILITY = 0.25
_MAX_WORKERS = 15


def get_guide_probabilities(
    model: DiffusionInpainter, requested: Mapping[str, float] | None
) -> dict[str, float]:
    """Returns for each of the model's guides the probability that a sample has it."""
    for name in requested or {}:
        if name not in model.guides:
            raise ConfigError(
                f"The recipe's data.guides has {name!r}, which the model lacks: "
                f"it takes {', '.join(model.guides) or 'no guides'}."
            )
    return {**dict.fromkeys(model.guides, _DEFAULT_GUIDE_PROBABILITY), **(requested or {})}


def _freeze_modules(model: DiffusionInpainter, names: tuple[str, ...]) -> None:
    modules: dict[str, Any] = {**dict(model.named_modules()), **dict(model.named_parameters())}
    for name in names:
        if name not in modules:
            raise make_unknown_name_error("'frozen' entry", name, dict(model.named_children()))
        modules[name].requires_grad_(False)
    if not any(weight.requires_grad for weight in model.parameters()):
        raise ConfigError("The recipe's 'frozen' leaves no trainable parameter.")


class TrainStep:
    """Optimizes `model` in place, and averages its gradients over any other processes."""

    def __init__(
        self, model: DiffusionInpainter, recipe: Recipe, device: str | torch.device | None = None
    ) -> None:
        self.run = recipe.run
        for crop in (recipe.data.crop, recipe.validation.crop):
            if crop % model.multiple:
                raise ConfigError(
                    f"Invalid crop {crop}: this model needs a multiple of {model.multiple}."
                )
        _freeze_modules(model, recipe.frozen)
        self.process = TrainingProcess.from_environment(device)
        device = self.process.device
        self.runtime = choose_runtime(device, self.run.precision, ("float32", "bfloat16"))
        self.objective = Objective(recipe.losses).to(device)
        self.model = model.to(device).train()
        self.ema_model = copy.deepcopy(model).eval().requires_grad_(False)
        self.optimizers = make_optimizers(model, self.run, FLOAT_DTYPES[self.runtime.precision])
        for network in model.networks() if self.run.compile else ():
            network.compile(dynamic=False)
        self.distributed_model = self.process.wrap_model(model)
        self.global_batch_size = self.run.batch * self.process.world_size

    def _get_worker_count(self) -> int:
        """By default only CUDA gets workers: on a CPU they would compete with the model."""
        if self.run.workers is not None:
            return self.run.workers
        if self.runtime.device.type != "cuda" or sys.platform != "linux":
            return 0
        core_count = len(os.sched_getaffinity(0)) // torch.cuda.device_count()
        return min(max(core_count - 2, 1), _MAX_WORKERS)

    def iter_batches(self, dataset: CropDataset, images_seen: int) -> Iterator[Batch]:
        """Returns this process's batches, starting after `images_seen` samples."""
        period = self.global_batch_size * dataset.data.reuse
        start_indices = count(
            images_seen - images_seen % period + self.process.rank * self.run.batch, period
        )
        indices = (range(start, start + self.run.batch) for start in start_indices)
        batches = dataset.iter_batches(indices, self.runtime.device, self._get_worker_count())
        return islice(batches, images_seen % period // self.global_batch_size, None)

    @torch.enable_grad()
    def step(
        self, batch: Batch, images_seen: int, budget_fraction: float
    ) -> tuple[dict[str, float], float]:
        """Trains on a batch after `images_seen` samples, at `budget_fraction` of the budget.

        Returns each loss's mean over all processes, and the gradient's norm before clipping.
        """
        timesteps = self.model.schedule.timesteps
        is_pure_noise = batch.uniform_samples[:, 0] < self.run.pure_noise
        timestep = (
            (batch.uniform_samples[:, 1] * timesteps)
            .long()
            .masked_fill(is_pure_noise, timesteps - 1)
        )
        with self.runtime.override_float32_precision():
            with self.runtime.autocast():
                step = self.distributed_model(
                    batch.scene, batch.truth, batch.noise, timestep, self.run.grain
                )
                losses = self.objective(step.ignoring(batch.unknown), batch.indices)
            total: Any = sum(losses.values())
            total.backward()
        grad_norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0).item()
        if not math.isfinite(grad_norm):
            raise ModelError(f"Training diverged at image {images_seen}: lower run.learning_rate.")
        warmup = min(1, (images_seen + self.global_batch_size) / max(self.run.warmup, 1))
        learning_rate = (
            self.run.learning_rate * warmup * (1 - (1 - self.run.final_rate) * budget_fraction)
        )
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            optimizer.step()
            optimizer.zero_grad()
        self._update_ema(images_seen + self.global_batch_size)
        means = self.process.compute_mean(torch.stack(list(losses.values())))
        return dict(zip(losses, means.tolist(), strict=True)), grad_norm

    @torch.no_grad()
    def _update_ema(self, images_seen: int) -> None:
        # The half-life is shorter early in a run, or the initial weights would dominate the EMA.
        decay = 0.5 ** (self.global_batch_size / min(self.run.ema_half_life, 0.05 * images_seen))
        get_ema_multi_avg_fn(decay)([*self.ema_model.parameters()], [*self.model.parameters()], 0)
        for ema_buffer, buffer in zip(self.ema_model.buffers(), self.model.buffers(), strict=True):
            ema_buffer.copy_(buffer)
