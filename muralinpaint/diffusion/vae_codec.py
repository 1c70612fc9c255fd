"""The codec of latent diffusion."""

from typing import Any

import torch
from torch import Tensor

from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.scene import Scene


class VAECodec:
    """Diffuses the latents of a frozen diffusers `AutoencoderKL`, which runs in float32.

    Args:
        vae: The autoencoder.
    """

    def __init__(self, vae: Any) -> None:
        self.vae = vae
        self.channels: int = vae.config.latent_channels
        self.stride: int = 2 ** (len(vae.config.block_out_channels) - 1)

    def _run_vae(self, method_name: str, values: Tensor) -> Any:
        with torch.inference_mode(False):  # it is not a submodule, so `Module.to` does not move it
            self.vae.to(values.device)
        with torch.autocast(values.device.type, enabled=False):  # it overflows float16
            return getattr(self.vae, method_name)(values.float())

    def encode(self, scene: Scene, picture: Tensor) -> Tensor:
        return (
            self._run_vae("encode", 2 * picture - 1).latent_dist.mode()
            * self.vae.config.scaling_factor
        )

    def decode(self, scene: Scene, state: Tensor) -> Tensor:
        image = self._run_vae("decode", state / self.vae.config.scaling_factor).sample / 2 + 0.5
        # A VAE shifts colors slightly. The shift at intact pixels is interpolated into the hole.
        return image + fill_smoothly(scene.picture - image, scene.mask)

    def diffused(self, scene: Scene) -> Tensor:
        return torch.ones_like(scene.mask[..., :: self.stride, :: self.stride])
