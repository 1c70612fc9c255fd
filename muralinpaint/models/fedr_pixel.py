"""The compact FEDR model, which diffuses in pixel space."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from muralinpaint.conditioners.base import Conditioner
from muralinpaint.config import PositiveInt
from muralinpaint.diffusion.codec import Codec
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.models.pixel import PixelDiffusion
from muralinpaint.nn.dfa_gsc import fit_dfa_gsc
from muralinpaint.registry import Spec, build


class PixelFEDR(PixelDiffusion):
    """A UNet with DFA-GSC in each block, a control path for references, and a text conditioner.

    `block` replaces each residual block's first convolution. The other arguments are those of
    `PixelDiffusion`.
    """

    def __init__(
        self,
        unet: Mapping[str, Any] | None = None,
        block: Spec | type[nn.Module] = "dfa-gsc",
        conditioners: Sequence[Spec | Conditioner] = ("control", "text"),
        schedule: Mapping[str, Any] | NoiseSchedule | None = None,
        grain: Mapping[str, Any] | None = None,
        steps: PositiveInt = 1,
        codec: Spec | Codec = "residual",
    ) -> None:
        super().__init__(unet, conditioners, "constant", schedule, grain, steps, codec)
        fit_dfa_gsc(self.unet, lambda conv: build("blocks", block, conv=conv), ("first",))
