"""The input of a pixel-space model's grain stage: fine detail copied from intact pixels."""

import torch
from torch import Tensor

from muralinpaint.diffusion.noise import Noise
from muralinpaint.features.grain import STRIDE, TIE_BREAK_CHANNELS, borrow_grain
from muralinpaint.scene import Guide


@torch.no_grad()
def copy_grain(estimate: Tensor, mask: Tensor, noise: Noise, source: Guide | None) -> Tensor:
    """Copies grain from `source` for the samples in which it is valid, and else from the tile."""
    grid = [side // STRIDE + 1 for side in estimate.shape[-2:]]
    tie_breaks = noise.sample_normal(
        estimate.new_empty(len(estimate), TIE_BREAK_CHANNELS, *grid), 1, STRIDE
    )
    inputs = estimate, mask, tie_breaks
    if source is None:
        return borrow_grain(*inputs)
    image, missing = (
        tensor.expand(len(estimate), -1, -1, -1) for tensor in (source.values, 1 - source.valid)
    )
    has_source = missing.flatten(1).amin(1) < 1
    if has_source.all():
        return borrow_grain(*inputs, image, missing)
    grain = borrow_grain(*inputs)
    if has_source.any():
        grain[has_source] = borrow_grain(*(x[has_source] for x in (*inputs, image, missing)))
    return grain
