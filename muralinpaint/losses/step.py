"""The input of a loss. A loss is an `nn.Module` that maps a `Step` to a (batch,) tensor."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.features.filters import compute_weighted_mean
from muralinpaint.scene import Scene


@dataclass(frozen=True)
class Step:
    """A model's one-step prediction and its targets.

    `truth` and `picture` are RGB (batch, 3, height, width) in [0, 1]. `clean` (x0), `noise` and
    their estimates are in the codec's space. `timestep` is int64 (batch,).
    """

    scene: Scene
    truth: Tensor
    picture: Tensor
    """The decoded estimate, with the intact pixels pasted back."""
    clean: Tensor
    clean_estimate: Tensor
    noise: Tensor
    noise_estimate: Tensor
    diffused: Tensor
    """1 where the state is diffused."""
    timestep: Tensor
    schedule: NoiseSchedule

    @property
    def level(self) -> Tensor:
        """t/T for each sample."""
        return self.schedule.get_noise_level(self.timestep)

    @property
    def alpha_bar(self) -> Tensor:
        """The signal's fraction of each sample's variance."""
        return self.schedule.get_alpha_sigma(self.timestep)[0].flatten().square()

    def ignoring(self, unknown: Tensor) -> Step:
        """Returns the step with zero error, and so no gradient, where `unknown` is 1."""
        if not unknown.any():
            return self
        is_unknown = F.adaptive_max_pool2d(unknown, self.clean.shape[-2:]) > 0
        return replace(
            self,
            scene=replace(self.scene, mask=self.scene.mask * (1 - unknown)),
            picture=torch.where(unknown > 0, self.truth, self.picture),
            clean_estimate=torch.where(is_unknown, self.clean, self.clean_estimate),
            noise_estimate=torch.where(is_unknown, self.noise, self.noise_estimate),
            diffused=self.diffused * ~is_unknown,
        )

    def select(self, rows: Tensor) -> Step:
        """Returns the samples for which the boolean (batch,) tensor `rows` is True."""
        if rows.all():
            return self
        indices = rows.nonzero()[:, 0]  # each boolean index would synchronize with a GPU
        tensors = {
            name: value[indices] for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        return replace(self, scene=self.scene.map(lambda tensor: tensor[indices]), **tensors)  # type: ignore[arg-type]


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Returns each sample's mean over all channels where the one-channel `mask` is 1."""
    return compute_weighted_mean(values, mask).mean((1, 2, 3))
