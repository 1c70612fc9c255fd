"""Codecs, which convert between pixels and the space in which a model diffuses."""

from typing import Protocol, runtime_checkable

from torch import Tensor

from muralinpaint.scene import Scene


@runtime_checkable
class Codec(Protocol):
    """Lets pixel-space and latent-space models share one sampler and one trainer.

    A sample is float32 (batch, `channels`, height / `stride`, width / `stride`).
    """

    channels: int
    """The number of channels of a sample."""
    stride: int
    """The downsampling factor from pixels to a sample."""

    def encode(self, scene: Scene, picture: Tensor) -> Tensor:
        """Encodes RGB (batch, 3, height, width) in [0, 1] as x_0, with about unit variance."""

    def decode(self, scene: Scene, state: Tensor) -> Tensor:
        """Decodes x_0 to RGB (batch, 3, height, width)."""

    def diffused(self, scene: Scene) -> Tensor:
        """Returns one channel at a sample's size: 1 where it is diffused and the loss applies."""


class ResidualCodec:
    """Diffuses the difference between the image and the hole's smooth fill, times `gain`."""

    gain = 8.0
    channels, stride = 3, 1

    def encode(self, scene: Scene, picture: Tensor) -> Tensor:
        return (picture - scene.picture) * scene.mask * self.gain

    def decode(self, scene: Scene, state: Tensor) -> Tensor:
        return scene.picture + state * scene.mask / self.gain

    def diffused(self, scene: Scene) -> Tensor:
        return scene.mask
