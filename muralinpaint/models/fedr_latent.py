"""FEDR at full size, on a Stable Diffusion inpainting model."""

from typing import Any, Literal

import torch
from diffusers import ControlNetModel
from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.conditioners.control import ControlImage
from muralinpaint.config import NonNegativeFloat, PositiveInt, validate_and_call
from muralinpaint.diffusion.sampling import Denoiser
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.errors import ConfigError
from muralinpaint.models.base import Sampling
from muralinpaint.models.diffusion import DiffusionInpainter
from muralinpaint.nn.dfa_gsc import fit_dfa_gsc
from muralinpaint.nn.stable_diffusion import load_stable_diffusion
from muralinpaint.registry import Spec, build
from muralinpaint.scene import Scene

_CONTROL_WIDTHS = (16, 32, 96, 256)


class ControlledUNet(nn.Module):
    """A nine-channel inpainting UNet with new blocks, and a ControlNet copied from its encoder.

    Until it is trained, its output equals that of `unet`.

    Args:
        unet: A diffusers `UNet2DConditionModel`, which is modified in place.
        block: What replaces the 3x3 convolutions of its ResNet blocks.
        control_channels: The number of channels of the control image; 0 for no ControlNet.
        stride: The downsampling factor from the control image to the latents.
    """

    def __init__(
        self,
        unet: Any,
        block: Spec | type[nn.Module] = "dfa-gsc",
        control_channels: int = 2,
        stride: int = 8,
    ) -> None:
        super().__init__()
        self.control = None
        if control_channels:
            # Before the UNet is modified, since from_unet copies its weights into standard blocks.
            self.control = ControlNetModel.from_unet(
                unet,
                conditioning_channels=control_channels,
                conditioning_embedding_out_channels=_CONTROL_WIDTHS[: stride.bit_length()],
            )
        self.unet = unet
        self.pretrained_names = [name for name, _ in unet.named_parameters()]
        fit_dfa_gsc(unet, lambda conv: build("blocks", block, conv=conv))

    def forward(
        self, inputs: Tensor, timestep: Tensor, text: Tensor, control: Tensor | None = None
    ) -> Tensor:
        """Predicts the noise. The ControlNet skips a sample whose control image is all zero."""
        residuals = {}
        if self.control is not None and control is not None:
            down, middle = self.control(inputs, timestep, text, control, return_dict=False)
            has_control = control.flatten(1).any(1)[:, None, None, None]
            residuals = {
                "down_block_additional_residuals": [each * has_control for each in down],
                "mid_block_additional_residual": middle * has_control,
            }
        return self.unet(inputs, timestep, text, **residuals).sample.float()


class LatentFEDR(DiffusionInpainter):
    """Stable Diffusion inpainting, with DFA-GSC blocks and a ControlNet for the reference.

    Args:
        base: A Hub id or a directory. Its VAE and text encoder stay frozen, and are not saved.
        variant: The variant of its weight files, such as "fp16".
        block: What replaces the 3x3 convolutions of the UNet's ResNet blocks.
        control: Whether there is a ControlNet.
        extractor: Computes the control image from the reference.
        backbone: Whether the base UNet's weights are "frozen" or "trained".
        gradient_checkpointing: Whether training recomputes activations to save memory.
        steps: The default number of denoising steps.
        guidance: The default classifier-free guidance scale.
        codec: A codec that takes the base model's autoencoder as its argument `vae`.

    Raises:
        ModelError: `base` cannot be loaded, or is not an inpainting model.
        ConfigError: Another argument is invalid.
    """

    context = 128
    any_way_up = False  # Stable Diffusion expects upright images

    def __init__(
        self,
        base: str,
        variant: str | None = None,
        block: Spec | type[nn.Module] = "dfa-gsc",
        control: bool = True,
        extractor: Spec | nn.Module = "feature-fusion",
        backbone: Literal["frozen", "trained"] = "frozen",
        gradient_checkpointing: bool = False,
        steps: PositiveInt = 30,
        guidance: NonNegativeFloat = 7.5,
        codec: Spec = "vae",
    ) -> None:
        super().__init__()
        pretrained = load_stable_diffusion(base, variant)
        self.codec, self.embed = build("codecs", codec, vae=pretrained.vae), pretrained.embed
        if self.codec.channels != pretrained.unet.config.out_channels:
            raise ConfigError(
                f"The codec {codec!r} has {self.codec.channels} channels, expected the base "
                f"UNet's {pretrained.unet.config.out_channels}."
            )
        schedule = {
            "table": pretrained.scheduler["beta_schedule"],
            "prediction": pretrained.scheduler["prediction_type"],
            "timesteps": pretrained.scheduler["num_train_timesteps"],
            "betas": (pretrained.scheduler["beta_start"], pretrained.scheduler["beta_end"]),
        }
        self.schedule = validate_and_call(NoiseSchedule, schedule, "base model's scheduler")
        self.control_image = ControlImage(extractor)
        channels = self.control_image.channels if control else 0
        self.network = ControlledUNet(pretrained.unet, block, channels, self.codec.stride)
        for name in self.network.pretrained_names:
            pretrained.unet.get_parameter(name).requires_grad_(backbone == "trained")
        for network in (self.network.unet, self.network.control):
            if gradient_checkpointing and network is not None:
                network.enable_gradient_checkpointing()
        self.guides = ("prompt", "reference") if control else ("prompt",)
        self.multiple = self.codec.stride * 2**pretrained.unet.num_upsamplers
        self.defaults = Sampling(steps, "ddim", guidance=guidance)

    def networks(self) -> list[nn.Module]:
        return [self.network]

    def get_components(self) -> dict[str, Any]:
        return {
            "unet": self.network.unet,
            "controlnet": self.network.control,
            "vae": getattr(self.codec, "vae", None),
            "codec": self.codec,
            "extractor": self.control_image.extractor,
        }

    def make_denoiser(self, scene: Scene) -> Denoiser:
        # The base model was trained with mid-gray in the hole.
        erased = self.codec.encode(scene, scene.paste(torch.full_like(scene.picture, 0.5)))
        # Max pooling keeps a crack that is thinner than a latent pixel.
        image_inputs = torch.cat([F.max_pool2d(scene.mask, self.codec.stride), erased], 1)
        text = torch.stack([self.embed(prompt) for prompt in scene.get_texts("prompt")]).to(
            image_inputs.device
        )
        control = self.control_image(scene) if scene.rows_with("reference").any() else None
        return lambda noisy, timestep: self.network(
            torch.cat([noisy, image_inputs], 1), timestep, text, control
        )
