"""Converts between diffusers' scheduler objects and the JSON-serializable specs in a record."""

import json
from collections.abc import Mapping
from typing import Any

import torch

from muralinpaint.config import get_parameters
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.errors import ConfigError, make_unknown_name_error, summarize_error

type SchedulerSpec = str | Mapping[str, Any]
"""A built-in name, a diffusers class name, or a mapping with that class `name` and its options."""

BUILT_IN_SCHEDULERS = {"ddim": "DDIMScheduler", "dpm++": "DPMSolverMultistepScheduler"}
"""The diffusers class that implements the same algorithm as each built-in name."""
_MODEL_KEYS = (
    *("num_train_timesteps", "prediction_type", "rescale_betas_zero_snr"),
    *("trained_betas", "beta_schedule", "beta_start", "beta_end"),
)
"""The configuration keys that the model's training determines."""


def _get_scheduler_class(name: str) -> Any:
    import diffusers  # takes seconds, and one-step sampling does not need it

    names = [each for each in dir(diffusers) if each.endswith("Scheduler")]
    if name not in names:
        # diffusers has many more, most of them for other kinds of model.
        common = [each.name for each in diffusers.schedulers.KarrasDiffusionSchedulers]
        raise make_unknown_name_error("scheduler", name, [*BUILT_IN_SCHEDULERS, *common])
    scheduler_class = getattr(diffusers, name)
    if not {"trained_betas", "prediction_type"} <= get_parameters(scheduler_class).keys():
        raise ConfigError(
            f"The scheduler {name} cannot use the model's noise schedule: it takes no "
            "`trained_betas` and `prediction_type`, or needs a package that is not installed."
        )
    return scheduler_class


def make_scheduler(spec: SchedulerSpec, schedule: NoiseSchedule) -> Any:
    """Returns a new diffusers scheduler for a model that was trained with `schedule`.

    Raises:
        ConfigError: The class or an option is unknown, or conflicts with `schedule`.
    """
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    name = str(options.pop("name", None))
    scheduler_class = _get_scheduler_class(BUILT_IN_SCHEDULERS.get(name, name))
    parameters = get_parameters(scheduler_class).keys()
    for key in options.keys() - (parameters - set(_MODEL_KEYS)):
        raise make_unknown_name_error(f"{name} option", key, parameters - set(_MODEL_KEYS))
    alpha_bar = schedule.alpha_bar.clamp_min(1e-7)
    config = {
        "num_train_timesteps": schedule.timesteps,
        "trained_betas": (1 - alpha_bar / torch.cat([torch.ones(1), alpha_bar[:-1]])).tolist(),
        "prediction_type": schedule.prediction,
        "timestep_spacing": "trailing",
        "clip_sample": False,
        "skip_prk_steps": True,
    } | options
    try:
        scheduler = scheduler_class(**{k: v for k, v in config.items() if k in parameters})
    except (ValueError, TypeError, NotImplementedError, ImportError) as error:
        raise ConfigError(f"Invalid scheduler {spec!r}: {summarize_error(error)}.") from error
    # `from_config` passes these on to a class that has them.
    scheduler.register_to_config(**{k: v for k, v in config.items() if k not in parameters})
    return scheduler


def serialize_scheduler(scheduler: Any, schedule: NoiseSchedule) -> SchedulerSpec:
    """Returns the spec from which `make_scheduler` recreates `scheduler`.

    Raises:
        ConfigError: It is not one of diffusers' own, or is configured for another noise schedule.
    """
    name = type(scheduler).__name__
    if not type(scheduler).__module__.startswith("diffusers.schedulers."):
        raise ConfigError(
            f"The scheduler is a {name}: expected an instance of one of diffusers' own scheduler "
            "classes, which a record can name."
        )
    default = make_scheduler(name, schedule)
    actual, expected = scheduler.alphas_cumprod.cpu(), default.alphas_cumprod
    is_same_table = actual.shape == expected.shape and torch.allclose(actual, expected, 1e-3, 1e-6)
    if not is_same_table or scheduler.config.prediction_type != schedule.prediction:
        raise ConfigError(
            f"The {name} has other betas or another prediction_type than the model was trained "
            f"with ({schedule.table}, {schedule.prediction}): create it with "
            f"{name}.from_config(pipe.scheduler.config)."
        )
    options = {
        key: value
        for key in get_parameters(type(scheduler))
        if key not in _MODEL_KEYS
        and (value := getattr(scheduler.config, key)) != default.config[key]
    }
    if not options:
        return next((alias for alias, each in BUILT_IN_SCHEDULERS.items() if each == name), name)
    try:
        return json.loads(json.dumps({"name": name, **options}))
    except TypeError as error:
        raise ConfigError(f"The {name} cannot be recorded: {summarize_error(error)}.") from error
