"""Pointwise losses, over the hole alone."""

from torch import Tensor, nn

from muralinpaint.losses.step import Step, compute_masked_mean


def _compute_rms(error: Tensor, mask: Tensor) -> Tensor:
    return (compute_masked_mean(error.square(), mask) + 1e-8).sqrt()


class NoiseL1(nn.Module):
    """DCADif eq. 14 on the noise."""

    def forward(self, step: Step) -> Tensor:
        return compute_masked_mean((step.noise_estimate - step.noise).abs(), step.diffused)


class NoiseMSE(nn.Module):
    """DCADif eq. 15 on the noise."""

    def forward(self, step: Step) -> Tensor:
        return compute_masked_mean((step.noise_estimate - step.noise).square(), step.diffused)


class ImageL1(nn.Module):
    """DCADif eq. 14 on the image."""

    def forward(self, step: Step) -> Tensor:
        return compute_masked_mean((step.picture - step.truth).abs(), step.scene.mask)


class ImageRMS(nn.Module):
    """Root mean square error of the decoded image."""

    def forward(self, step: Step) -> Tensor:
        return _compute_rms(step.picture - step.truth, step.scene.mask)


class ResidualRMS(nn.Module):
    """RMS error of the x0 prediction. The root keeps hard crops from dominating the gradient."""

    def forward(self, step: Step) -> Tensor:
        return _compute_rms(step.clean_estimate - step.clean, step.diffused)


class SNRWeightedMSE(nn.Module):
    """FEDR eq. 6: the x0 prediction's squared error, times half the SNR gained by this timestep."""

    def forward(self, step: Step) -> Tensor:
        error = compute_masked_mean((step.clean_estimate - step.clean).square(), step.diffused)
        return step.schedule.get_snr_gain(step.timestep) / 2 * error
