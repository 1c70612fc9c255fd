"""The base class of conditioners."""

from torch import nn

from muralinpaint.config import Configurable


class Conditioner(Configurable, nn.Module):
    """`forward(scene)` returns a dict, which may be empty, of (batch, `channels`, h, w) maps.

    It runs once for each tile, however many steps are sampled. A map whose key is one of `sites` is
    injected only there, and any other at all of them. At each site the model weights the maps,
    which must have one size, by its fusion schedule, and adds their sum through a zero-initialized
    projection.
    """

    channels: int
    """The number of channels of each map."""
    guides: tuple[str, ...] = ()
    """The guides that it reads. Any of them may be missing from a scene."""
    sites: tuple[str, ...] = ("bottleneck",)
    """Its injection points in the UNet: stem, level1, level2 and so on, bottleneck, or output."""
    multiple: int = 16
    """The height and width of its input are multiples of this."""
