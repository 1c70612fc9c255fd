"""The interface between `restore` and a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn

from muralinpaint.diffusion.noise import Noise
from muralinpaint.diffusion.schedulers import SchedulerSpec
from muralinpaint.runtime.policy import FLOAT_DTYPES
from muralinpaint.scene import Guide, Scene


@dataclass(frozen=True)
class Sampling:
    """The options of `restore` that are passed to a model. None selects the model's default."""

    steps: int | None = None
    scheduler: SchedulerSpec | None = None
    texture: float | None = None
    guidance: float | None = None

    def stated(self) -> dict[str, Any]:
        """Returns the options that are not None."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, defaults: Sampling) -> Sampling:
        """Returns these options, with the value from `defaults` for each that is None."""
        return replace(defaults, **self.stated())


class Inpainter(nn.Module):
    """Fills the holes of a scene. The caller validates inputs, tiles and composites."""

    guides: tuple[str, ...] = ()
    """The guides that it can use."""
    defaults = Sampling()
    """Its default for each option; None for an option that it does not support."""
    precisions: tuple[str, ...] = tuple(FLOAT_DTYPES)
    """The precisions that it can run in."""
    multiple = 1
    """A tile's height and width are multiples of this."""
    context = 48
    """The radius of its receptive field, in pixels. A deeper hole is filled coarse to fine."""
    any_way_up = True
    """Whether a tile and its guides may be flipped and transposed, to vary the samples."""
    smooth_estimate = False
    """Whether its fill is a smooth mean, to which `restore` applies guides and adds texture."""
    bytes_per_pixel = 16_000
    """Its approximate GPU memory use during inference, which determines the batch size."""

    def networks(self) -> Sequence[nn.Module]:
        """Returns the modules that the option `compile` applies to."""
        return ()

    def get_components(self) -> dict[str, Any]:
        """Returns the modules that `Pipeline.components` shows, by name."""
        return dict(self.named_children())

    @property
    def learned(self) -> bool:
        """Whether it has trained weights, which a saved image then declares in its metadata."""
        return next(self.parameters(), None) is not None

    def inpaint(self, scene: Scene, noise: Noise, sampling: Sampling) -> Tensor:
        """Fills the holes.

        Args:
            scene: A batch of tiles.
            noise: The source of all randomness.
            sampling: The options of this call.

        Returns:
            RGB (batch, 3, height, width) in [0, 1]. Only the pixels in the hole are used.
        """
        raise NotImplementedError

    def predict_grain(
        self, estimate: Tensor, mask: Tensor, noise: Noise, source: Guide | None
    ) -> Tensor | None:
        """Returns fine detail to add to a smooth estimate, or None if it has no such stage.

        Args:
            estimate: RGB (batch, 3, height, width), with the intact pixels around the hole.
            mask: (batch, 1, height, width), 1 in the hole.
            noise: The source of all randomness.
            source: An image to copy the grain from, where it is valid, in place of the tile.
        """
        return None
