import diffusers
import pytest
import torch

from muralinpaint.diffusion.schedule import NoiseSchedule


def test_the_linear_table_and_forward_process_equal_ddpms():
    reference, schedule = diffusers.DDPMScheduler(), NoiseSchedule("linear", "v_prediction")
    (x0, noise), timestep = torch.randn(2, 3, 3, 4, 4), torch.tensor([0, 400, 999])
    noisy = schedule.add_noise(x0, noise, timestep)
    torch.testing.assert_close(noisy, reference.add_noise(x0, noise, timestep), atol=1e-4, rtol=0)
    estimates = schedule.predict_x0_and_noise(
        reference.get_velocity(x0, noise, timestep), noisy, timestep
    )
    torch.testing.assert_close(estimates, (x0, noise), atol=1e-4, rtol=0)


def test_the_cosine_table_has_zero_terminal_snr():
    schedule = NoiseSchedule()
    assert schedule.alpha_bar[499].item() == pytest.approx(0.5)
    assert schedule.scale_model_input(torch.ones(1, 1, 1, 1), torch.tensor([999])).item() < 1e-9
