"""The base class of guide kinds, and the arguments of its methods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.guides.correction import Correction, CorrectionContext
from muralinpaint.io.rasters import Raster
from muralinpaint.scene import Guide, Overview


@dataclass(frozen=True)
class Example:
    """A training crop, from which a guide is simulated. Tensors have a batch size of 1."""

    truth: Tensor
    mask: Tensor
    another_crop: Callable[[], Tensor]
    """Samples another crop of the same training image."""
    rng: np.random.Generator
    given: Mapping[str, Any] = field(default_factory=dict)
    """The user's annotations of this crop: a line map as `lines`, and a caption as `prompt`."""


@dataclass(frozen=True)
class Target:
    """The context in which a guide is read: the damaged image and its request."""

    size: tuple[int, int]
    """The image's height and width."""
    overview: Callable[[], Overview | None]
    """Returns the damage and its surroundings, downscaled; None if the mask is empty."""
    files: list[Path]
    """The request's input files. A guide appends any other file that it reads."""
    record: dict[str, Any]
    """JSON-serializable entries that a guide adds to the result's record."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The request's options, such as `reference_points`."""
    image_mask: Raster | None = None
    """The damage mask at the image's resolution: bool (height, width), True where damaged."""
    is_image: Callable[[Any], bool] = field(default_factory=lambda: lambda source: False)
    """Returns whether a guide's source is the damaged image itself."""


class GuideKind:
    """Defines how a guide is read, converted for a tile, and simulated in training."""

    aligned = True
    """Whether it is pixel-aligned with the image, and so is scaled and cropped with it."""
    is_text = False
    """Whether `read` and `simulate` return a string, which a scene holds as a `TextGuide`."""
    searches_directory = False
    """Whether `read` takes a whole directory. If not, a directory run pairs its files by name."""
    options: tuple[str, ...] = ()
    """The options of `restore` that are an error unless such a guide is given."""
    needs_training = True
    """False if `correct` applies it to any smooth estimate, even of a model that never saw it."""
    adds_colors = True
    """Whether a model that takes it may output colors that the hole's surroundings lack."""
    is_texture_source = False
    """Whether its values are an RGB image that replaces the damaged one as the source of grain."""
    correction_order = 0
    """Guides correct an estimate in ascending order, so the highest takes precedence."""

    def accepts_damaged_image(self, options: Mapping[str, Any]) -> bool:
        """Returns whether `read` excludes masked pixels if its source is the damaged image."""
        return False

    def read(self, source: Any, target: Target) -> Raster | str | None:
        """Reads the user's input. `rasters.lazily` avoids allocating an array for a large image.

        Args:
            source: The value that the user passed for this guide.
            target: The damaged image and its request.

        Returns:
            (height, width, channels), uint8 or floats in [0, 1], of the target's size if the guide
            is aligned. A string if it `is_text`. None if the source provides no guidance.

        Raises:
            InputError: The source is invalid.
        """
        raise NotImplementedError

    def guide(self, values: Tensor) -> Guide:
        """Converts a tile of what `read` or `simulate` returned to a model's input.

        Args:
            values: (batch, channels, height, width) in [0, 1], on any device.

        Returns:
            The values and their one-channel validity, which is 1 everywhere by default.
        """
        return Guide(values, values.new_ones(len(values), 1, *values.shape[2:]))

    def downsample(self, values: Tensor, factor: int) -> Tensor:
        """Reduces an aligned guide for a coarser pyramid level.

        Args:
            values: (batch, channels, height, width) in [0, 1].
            factor: The size of the blocks that become one pixel; the last ones may be partial.

        Returns:
            (batch, channels, ceil(height / factor), ceil(width / factor)) in [0, 1].
        """
        return F.avg_pool2d(values, factor, ceil_mode=True)

    def correct(self, estimate: Tensor, context: CorrectionContext) -> Correction:
        """Applies an aligned guide to a model's smooth estimate, before texture is added.

        By default the estimate is unchanged, and nothing is synthesized where the guide is valid.

        Args:
            estimate: RGB (batch, 3, height, width) in [0, 1].
            context: The tile, and this guide's values on it.

        Returns:
            The corrected estimate, and the weights that restrict the later stages.
        """
        return Correction(estimate, self.guide(context.values).valid)

    def simulate(self, example: Example) -> Tensor | str:
        """Simulates a user's input for training, with realistic degradations.

        Args:
            example: The training crop. All randomness must come from `example.rng`.

        Returns:
            float32 (1, channels, height, width) in [0, 1] with the channels of `read`, or a string.
        """
        raise NotImplementedError

    def oracle(self, truth: np.ndarray, mask: np.ndarray) -> Any:
        """Derives an ideal source for `read` from the ground truth.

        Args:
            truth: uint8 (height, width, 3).
            mask: bool (height, width), True where damaged.

        Returns:
            The source, or None if this kind has no oracle.
        """
        return None
