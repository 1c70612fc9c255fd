"""Generates the candidates of a tile, each with its own noise and dihedral transform.

The structure that a one-step model predicts does not depend on its noise. But no network is exactly
equivariant, so its outputs for the eight transforms differ where the context is ambiguous.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from muralinpaint.diffusion.noise import Noise
from muralinpaint.errors import ModelError
from muralinpaint.features.filters import gaussian_blur
from muralinpaint.features.grain import GRAIN_SIGMA
from muralinpaint.models.base import Inpainter, Sampling
from muralinpaint.scene import Guide, Scene

_MIN_BLANK_CHECK_PIXELS = 32
_DIHEDRAL_TRANSFORMS = ((), (-1, -2, 0), (-1, -2), (0,), (-1,), (-1, 0), (-2,), (-2, 0))
"""The operations of each transform, in order: -1 and -2 flip that axis, and 0 transposes."""


class NonFiniteOutputError(ModelError):
    """The model returned NaN or infinite values. After an overflow, float32 may succeed."""


def _apply_transform(tensor: Tensor, transform: Sequence[int]) -> Tensor:
    for axis in transform:
        tensor = tensor.flip(axis) if axis else tensor.mT.contiguous()
    return tensor


@dataclass(frozen=True)
class _TransformedNoise(Noise):
    """Noise that is transformed with the image, so that overlapping tiles get the same values."""

    transform: Sequence[int]

    def sample_normal(self, like: Tensor, stream: int = 0, stride: int = 1) -> Tensor:
        untransformed = super().sample_normal(
            like.mT if 0 in self.transform else like, stream, stride
        )
        return _apply_transform(untransformed, self.transform)


def _validate_output(output: Tensor, scene: Scene) -> Tensor:
    """Returns `output` pasted into `scene` and clamped to [0, 1], after validating it."""
    if not isinstance(output, Tensor) or output.shape != scene.picture.shape:
        actual = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise ModelError(
            f"The model returned {actual}; expected a tensor of shape {tuple(scene.picture.shape)}."
        )
    pasted = scene.paste(output.float())
    if not pasted.sum().isfinite():
        raise NonFiniteOutputError(
            "The model returned NaN or infinite values, so nothing was restored."
        )
    pasted = pasted.clamp(0, 1)
    for index, mask in enumerate(scene.mask):
        hole = mask.flatten().nonzero()[:, 0]
        fill, erased = (image[index].flatten(1)[:, hole] for image in (pasted, scene.picture))
        is_constant = len(hole) >= _MIN_BLANK_CHECK_PIXELS and bool((fill == fill[:, :1]).all())
        if (is_constant or not output[index].any()) and (fill - erased).abs().mean() > 0.1:
            raise ModelError("The model returned a blank image, so nothing was restored.")
    return pasted


def get_candidate_noise(noise: Noise, index: int) -> Noise:
    """Returns noise that is independent for each candidate, and equals `noise` for index 0."""
    return Noise(torch.cat([noise.keys[:, :1] + (index << 32), noise.keys[:, 1:]], 1))


def generate_candidate(
    model: Inpainter,
    scene: Scene,
    noise: Noise,
    sampling: Sampling,
    index: int,
    aligned: Collection[str],
) -> Tensor:
    """Runs `model` once on `scene`, with the noise and transform of candidate `index`.

    Args:
        model: The inpainter. Inputs are transformed only if `model.any_way_up` is true.
        scene: A batch of tiles with their holes erased.
        noise: The noise of candidate 0.
        sampling: The sampling options.
        index: The candidate's index, from 0.
        aligned: The names of the pixel-aligned guides, which are transformed with the image.

    Returns:
        (batch, 3, height, width) in [0, 1]: the scene's image with its holes filled.

    Raises:
        NonFiniteOutputError: The output has NaN or infinite values.
        ModelError: The output has the wrong type or shape, or is blank.
    """
    transform = _DIHEDRAL_TRANSFORMS[index % len(_DIHEDRAL_TRANSFORMS)] if model.any_way_up else ()
    keys = get_candidate_noise(noise, index).keys
    guides = {
        name: Guide(
            _apply_transform(guide.values, transform), _apply_transform(guide.valid, transform)
        )
        if name in aligned
        else guide
        for name, guide in scene.guides.items()
    }
    transformed_scene = Scene(
        _apply_transform(scene.picture, transform), _apply_transform(scene.mask, transform), guides
    )
    output = model.inpaint(transformed_scene, _TransformedNoise(keys, transform), sampling)
    return _apply_transform(_validate_output(output, transformed_scene), transform[::-1])


def average_candidates(candidates: Tensor, keep_grain: bool) -> Tensor:
    """Returns the mean over the first axis; with `keep_grain`, plus the first one's grain."""
    mean = candidates.mean(0)
    if not keep_grain:
        return mean
    return candidates[0] - gaussian_blur(candidates[0] - mean, GRAIN_SIGMA)
