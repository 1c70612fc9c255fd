import pytest
import torch

import muralinpaint as mi
from muralinpaint.diffusion import Noise, NoiseSchedule
from muralinpaint.diffusion.sampling import (
    apply_classifier_free_guidance,
    make_gaussian_denoiser,
    run_sampler,
)

SCHEDULES = [NoiseSchedule(), NoiseSchedule("linear", "epsilon")]


def sample_gaussian(schedule, steps, scheduler, seeds=(0,)):
    """Samples N(0.7, 0.5^2), and returns the result and the timesteps of the denoiser's calls."""
    timesteps, denoise = [], make_gaussian_denoiser(schedule, 0.7, 0.5)

    def record_call(noisy, timestep):
        timesteps.append(timestep[0].item())
        return denoise(noisy, timestep)

    noise = Noise.from_seeds(seeds).sample_normal(torch.empty(len(seeds), 3, 64, 64))
    return run_sampler(record_call, schedule, noise, steps, scheduler, seeds), timesteps


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("name", ["ddim", "dpm++"])
@pytest.mark.parametrize(("steps", "expected_std"), [(1, 0.0), (7, None), (100, 0.5), (501, 0.5)])
def test_one_step_gives_the_mean_and_many_the_distribution(schedule, name, steps, expected_std):
    sample, timesteps = sample_gaussian(schedule, steps, name)
    assert (len(timesteps), timesteps[0]) == (steps, 999)
    assert sample.mean().item() == pytest.approx(0.7, abs=0.02)
    if expected_std is not None:
        assert sample.std().item() == pytest.approx(expected_std, abs=0.03)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    "spec",
    [
        "DDPMScheduler",
        "PNDMScheduler",
        "EulerDiscreteScheduler",
        "EulerAncestralDiscreteScheduler",
        "HeunDiscreteScheduler",
        "UniPCMultistepScheduler",
        {"name": "DPMSolverMultistepScheduler", "use_karras_sigmas": True},
    ],
    ids=str,
)
def test_a_diffusers_scheduler_gives_the_distribution(schedule, spec):
    sample, _ = sample_gaussian(schedule, 61, spec)  # for 61, trailing spacing appends timestep -1
    assert (sample.mean().item(), sample.std().item()) == pytest.approx((0.7, 0.5), abs=0.06)


def test_a_stochastic_scheduler_depends_only_on_each_samples_seed():
    state = torch.get_rng_state()
    batch, _ = sample_gaussian(NoiseSchedule(), 4, "DDPMScheduler", (3, 5))
    alone, _ = sample_gaussian(NoiseSchedule(), 4, "DDPMScheduler", (5,))
    torch.testing.assert_close(batch[1:], alone)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("HeunDiscreteScheduler", "cannot sample this model in 4 steps.*more steps"),
        ("EulerScheduler", "Unknown scheduler.*did you mean"),
        ({"name": "DDIMScheduler", "prediction_type": "sample"}, "Unknown DDIMScheduler option"),
        ({"name": "UniPCMultistepScheduler", "solver_type": "none"}, "Invalid scheduler"),
    ],
)
def test_an_unusable_scheduler_is_an_error(spec, message):
    with pytest.raises(mi.ConfigError, match=message):
        sample_gaussian(NoiseSchedule(), 4, spec)


def test_guidance_scales_the_difference_from_the_unconditional_output():
    denoise = apply_classifier_free_guidance(lambda x, t: x, lambda x, t: x + 2, 7.5)
    assert denoise(torch.ones(1), None).item() == 16
