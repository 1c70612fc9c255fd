"""The DCADif model."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from muralinpaint.conditioners.base import Conditioner
from muralinpaint.config import PositiveInt
from muralinpaint.diffusion.codec import Codec
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.models.pixel import PixelDiffusion
from muralinpaint.registry import Spec


class DCADif(PixelDiffusion):
    """A UNet with line art as an input, and fused structure and style features at its bottleneck.

    The arguments are those of `PixelDiffusion`.
    """

    def __init__(
        self,
        unet: Mapping[str, Any] | None = None,
        conditioners: Sequence[Spec | Conditioner] = ("dcadif",),
        fusion: Spec | nn.Module = "taff",
        schedule: Mapping[str, Any] | NoiseSchedule | None = None,
        grain: Mapping[str, Any] | None = None,
        steps: PositiveInt = 1,
        codec: Spec | Codec = "residual",
    ) -> None:
        super().__init__(unet, conditioners, fusion, schedule, grain, steps, codec)
        self.guides = tuple(sorted({"lines", *self.guides}))
