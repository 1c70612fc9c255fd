"""The forward diffusion process, and the parameterization of a network's output."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from muralinpaint.config import Fraction, PositiveInt
from muralinpaint.errors import ConfigError
from muralinpaint.runtime.tensor_cache import cache_per_device


@dataclass(frozen=True)
class NoiseSchedule:
    """x_t = alpha * x_0 + sigma * noise, with alpha^2 = alpha_bar = 1 - sigma^2.

    Args:
        table: The beta schedule. "cosine" has zero terminal SNR.
        prediction: What the network predicts, as in diffusers' `prediction_type`.
        timesteps: The number of training timesteps, T.
        betas: The first and last beta of a linear table. Default: DDPM's.

    Raises:
        ConfigError: "cosine" is combined with "epsilon" or with `betas`.
    """

    table: Literal["cosine", "linear", "scaled_linear"] = "cosine"
    prediction: Literal["v_prediction", "epsilon"] = "v_prediction"
    timesteps: PositiveInt = 1000
    betas: tuple[Fraction, Fraction] | None = None

    def __post_init__(self) -> None:
        if (self.table, self.prediction) == ("cosine", "epsilon"):
            raise ConfigError(
                "prediction='epsilon' needs a linear table: 'cosine' ends at zero SNR."
            )
        if self.table == "cosine" and self.betas:
            raise ConfigError(f"betas is {self.betas}, but the 'cosine' table takes no betas.")

    @cached_property
    def alpha_bar(self) -> Tensor:
        """The cumulative product of 1 - beta, as float64 (timesteps,)."""
        if self.table != "cosine":
            power = 2 if self.table == "scaled_linear" else 1
            first, last = (beta ** (1 / power) for beta in self.betas or (1e-4, 0.02))
            betas = torch.linspace(first, last, self.timesteps, dtype=torch.float64) ** power
            return (1 - betas).cumprod(0)
        noise_levels = torch.arange(1, self.timesteps + 1, dtype=torch.float64) / self.timesteps
        return (noise_levels * math.pi / 2).cos().square()

    @property
    def ends_in_pure_noise(self) -> bool:
        """Whether the terminal SNR is zero, so that the initial noise does not affect one step."""
        return self.table == "cosine"

    def get_noise_level(self, timestep: Tensor) -> Tensor:
        """Returns t/T in (0, 1], which is 1 at the last timestep."""
        return (timestep + 1).float() / self.timesteps

    def get_alpha_sigma(self, timestep: Tensor) -> tuple[Tensor, Tensor]:
        """Returns alpha and sigma, each (batch, 1, 1, 1)."""
        alpha, sigma = _make_alpha_sigma_table(timestep.device, self)[timestep].T[
            ..., None, None, None
        ]
        return alpha, sigma

    def get_snr_gain(self, timestep: Tensor) -> Tensor:
        """Returns SNR(t - 1) - SNR(t). Timestep 0 gets the value of timestep 1."""
        gains = -(self.alpha_bar / (1 - self.alpha_bar)).diff()
        return gains[(timestep.cpu() - 1).clamp_min(0)].float().to(timestep.device)

    def add_noise(self, x0: Tensor, noise: Tensor, timestep: Tensor) -> Tensor:
        """Returns x_t."""
        alpha, sigma = self.get_alpha_sigma(timestep)
        return alpha * x0 + sigma * noise

    def scale_model_input(self, noisy: Tensor, timestep: Tensor) -> Tensor:
        """Returns alpha * x_t, which is zero at zero SNR; for epsilon prediction, x_t itself."""
        return noisy if self.prediction == "epsilon" else noisy * self.get_alpha_sigma(timestep)[0]

    def predict_x0_and_noise(
        self, output: Tensor, noisy: Tensor, timestep: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the x_0 and the noise that a network's output implies."""
        alpha, sigma = self.get_alpha_sigma(timestep)
        if self.prediction == "epsilon":
            return (noisy - sigma * output) / alpha, output
        return alpha * noisy - sigma * output, sigma * noisy + alpha * output


@cache_per_device
def _make_alpha_sigma_table(schedule: NoiseSchedule) -> Tensor:
    return torch.stack([schedule.alpha_bar, 1 - schedule.alpha_bar], 1).sqrt().float()
