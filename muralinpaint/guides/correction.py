"""The argument and the result of `GuideKind.correct`, which applies a guide to an estimate."""

from dataclasses import dataclass

from torch import Tensor

from muralinpaint.scene import Scene


@dataclass(frozen=True)
class CalibrationSample:
    """A mostly undamaged region near a hole, on which a guide can be calibrated."""

    image: Tensor
    """RGB (batch, 3, rows, columns)."""
    mask: Tensor
    """1 where it is not intact."""
    guide_values: Tensor
    """The guide at the same pixels."""


@dataclass(frozen=True)
class CorrectionContext:
    """The tile's data that `GuideKind.correct` receives."""

    scene: Scene
    """Its mask is the whole hole. Deep in a wide hole, its image is the coarser level's fill."""
    values: Tensor
    """The guide's tile as `read` returned it: (batch, channels, height, width) in [0, 1]."""
    inherited: Tensor
    """(batch, 1, height, width): 1 where a coarser level has filled the hole, with this guide."""
    structure_weight: Tensor
    """Like `inherited`: 1 where an earlier guide has fixed the shapes."""
    surroundings: CalibrationSample
    scale: int = 1
    """The downsampling factor of this pyramid level."""
    is_model_input: bool = False
    """Whether the model was given this guide too."""


@dataclass(frozen=True)
class Correction:
    """A guided estimate, and how much later stages may change it."""

    image: Tensor
    """RGB (batch, 3, height, width). Only the hole is kept."""
    structure_weight: Tensor
    """(batch, 1, height, width): 1 where the guide fixes the shapes, so none are synthesized."""
    grain_weight: Tensor | None = None
    """Likewise 1 where the guide has its own grain, so none is added."""
    flatness_weight: Tensor | None = None
    """Likewise 1 where the guide shows a flat area, so synthesis adds grain but no lines."""

    def merge(self, later: Correction) -> Correction:
        """Returns the image of `later`, with the larger of each pair of weights."""

        def maximum(first: Tensor | None, second: Tensor | None) -> Tensor | None:
            if first is None or second is None:
                return second if first is None else first
            return first.maximum(second)

        return Correction(
            later.image,
            self.structure_weight.maximum(later.structure_weight),
            maximum(self.grain_weight, later.grain_weight),
            maximum(self.flatness_weight, later.flatness_weight),
        )
