"""The sampling loop, which every diffusion model shares."""

import json
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from muralinpaint.config import get_parameters
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.diffusion.schedulers import BUILT_IN_SCHEDULERS, SchedulerSpec, make_scheduler
from muralinpaint.errors import ConfigError, InputError, summarize_error

Denoiser = Callable[[Tensor, Tensor], Tensor]
"""Maps a noisy sample and its (batch,) integer timesteps to the network's output."""
StepCallback = Callable[[int, Tensor, Tensor], Tensor]
"""Maps a step's index, its timestep and the sample after it to the sample to continue from."""

active_step_callback: ContextVar[StepCallback | None] = ContextVar("step_callback", default=None)
"""What `run_sampler` calls after each step."""


def apply_classifier_free_guidance(
    unconditional: Denoiser, conditional: Denoiser, scale: float
) -> Denoiser:
    """Returns the denoiser `unconditional + scale * (conditional - unconditional)`."""
    return lambda noisy, timestep: torch.lerp(
        unconditional(noisy, timestep), conditional(noisy, timestep), scale
    )


def _skip_callback(index: int, timestep: Tensor, sample: Tensor) -> Tensor:
    return sample


def _repeat_timestep(timestep: Tensor, sample: Tensor) -> Tensor:
    return torch.full((len(sample),), round(timestep.item()), device=sample.device)


def _run_dpm_solver(
    denoise: Denoiser,
    schedule: NoiseSchedule,
    sample: Tensor,
    steps: int,
    order: int,
    callback: StepCallback,
) -> Tensor:
    """DPM-Solver++, whose first order is DDIM. It ends with the last prediction of x_0.

    diffusers' DDIMScheduler misplaces its steps unless their count divides the table's length.
    """
    timesteps = torch.tensor([schedule.timesteps - 1])
    if steps > 1:
        scheduler = make_scheduler({"name": "dpm++", "solver_order": order}, schedule)
        scheduler.set_timesteps(steps)
        timesteps = scheduler.timesteps[:steps]
        for index, timestep in enumerate(timesteps[:-1]):
            output = denoise(sample, _repeat_timestep(timestep, sample))
            sample = callback(index, timestep, scheduler.step(output, timestep, sample).prev_sample)
    last = _repeat_timestep(timesteps[-1], sample)
    x0, _ = schedule.predict_x0_and_noise(denoise(sample, last), sample, last)
    return callback(steps - 1, timesteps[-1], x0)


def _run_scheduler(
    denoise: Denoiser,
    scheduler: Any,
    sample: Tensor,
    steps: int,
    seeds: Iterable[int],
    callback: StepCallback,
) -> Tensor:
    """The denoising loop of diffusers' pipelines."""
    scheduler.set_timesteps(steps)
    if hasattr(scheduler, "set_begin_index"):
        scheduler.set_begin_index(0)  # or it skips a step if the first timestep is repeated
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    options = {"generator": generators} if "generator" in get_parameters(scheduler.step) else {}
    sample = sample * scheduler.init_noise_sigma
    # For some step counts, trailing spacing appends the timestep -1.
    for index, timestep in enumerate(scheduler.timesteps[scheduler.timesteps > -0.5]):
        model_input = scheduler.scale_model_input(sample, timestep)
        output = denoise(model_input, _repeat_timestep(timestep, sample)).float()
        with torch.autocast(sample.device.type, enabled=False):
            sample = scheduler.step(output, timestep, sample, **options).prev_sample
        sample = callback(index, timestep, sample)
    return sample


def make_gaussian_denoiser(schedule: NoiseSchedule, mean: float, std: float) -> Denoiser:
    """Returns the optimal denoiser for data that is drawn from N(mean, std^2)."""

    def denoise(noisy: Tensor, timestep: Tensor) -> Tensor:
        alpha, sigma = schedule.get_alpha_sigma(timestep)
        noise = sigma * (noisy - alpha * mean) / ((alpha * std) ** 2 + sigma**2)
        x0 = mean + alpha * std**2 * noise / sigma
        return noise if schedule.prediction == "epsilon" else alpha * noise - sigma * x0

    return denoise


@lru_cache(maxsize=64)
def _check_convergence(spec_json: str, schedule: NoiseSchedule, steps: int) -> None:
    spec, mean, std = json.loads(spec_json), 2.0, 0.5  # outside [-1, 1], to detect clipping
    scheduler, denoise = make_scheduler(spec, schedule), make_gaussian_denoiser(schedule, mean, std)
    noise = torch.randn(1, 4, 16, 16, generator=torch.Generator().manual_seed(0), device="cpu")
    prefix = f"The scheduler {spec!r} cannot sample this model in {steps} steps"
    try:
        sample = _run_scheduler(denoise, scheduler, noise, steps, [1], _skip_callback)
    except Exception as error:  # each class has its own requirements, and its own exceptions
        raise ConfigError(f"{prefix}: {summarize_error(error)}.") from error
    if not (abs(sample.mean() - mean) < std / 2 and sample.std() < 1.4 * std):
        raise ConfigError(
            f"{prefix}: on Gaussian test data it gives mean {sample.mean():.2f} and standard "
            f"deviation {sample.std():.2f}, expected {mean} and at most {std}. Use more steps, "
            "its default options, or another scheduler."
        )


def check_scheduler(spec: SchedulerSpec, schedule: NoiseSchedule, steps: int) -> None:
    """Runs a diffusers scheduler on a problem with a known solution, without a network.

    Several diverge at low step counts on a schedule that ends in pure noise, and some options
    clip the sample. Both would give a finite but wrong image.

    Raises:
        ConfigError: The spec is invalid, or the scheduler fails or diverges.
    """
    _check_convergence(json.dumps(spec, default=repr), schedule, steps)


def run_sampler(
    denoise: Denoiser,
    schedule: NoiseSchedule,
    initial_noise: Tensor,
    steps: int,
    scheduler: SchedulerSpec,
    seeds: Iterable[int] = (),
) -> Tensor:
    """Denoises from pure noise, and returns x_0.

    Args:
        denoise: The conditioned network.
        schedule: The noise schedule that it was trained with.
        initial_noise: Unit Gaussian noise, (batch, channels, height, width).
        steps: The number of steps, from 1 to `schedule.timesteps`.
        scheduler: The solver.
        seeds: One for each sample, for the noise that a stochastic scheduler adds.

    Raises:
        InputError: `steps` is too large.
        ConfigError: `scheduler` is unknown, or cannot sample this model in `steps` steps.
    """
    if steps > schedule.timesteps:
        raise InputError(f"This model takes at most {schedule.timesteps} steps, not {steps}.")
    callback = active_step_callback.get() or _skip_callback
    if isinstance(scheduler, str) and scheduler in BUILT_IN_SCHEDULERS:
        order = 1 if scheduler == "ddim" else 2
        return _run_dpm_solver(denoise, schedule, initial_noise, steps, order, callback)
    check_scheduler(scheduler, schedule, steps)
    solver = make_scheduler(scheduler, schedule)
    return _run_scheduler(denoise, solver, initial_noise, steps, seeds, callback)
