"""Loads the components of a Stable Diffusion inpainting model, from the Hub or a directory."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from muralinpaint.errors import ModelError
from muralinpaint.nn.pretrained import active_hub_options, guard_model_loading, load_component
from muralinpaint.nn.text_encoder import make_text_embedder


@dataclass(frozen=True)
class StableDiffusion:
    """The pretrained components, of which only `unet` is ever trained."""

    unet: Any
    vae: Any
    embed: Callable[[str], Tensor]
    scheduler: dict[str, Any]


def load_stable_diffusion(base: str, variant: str | None = None) -> StableDiffusion:
    """Loads a Hub id or a directory. `variant` is the "fp16" in a weight file's name."""
    from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
    from transformers import CLIPTextModel, CLIPTokenizer

    unet_filenames = {path.name for path in Path(base, "unet").glob("*.safetensors")}
    if unet_filenames:  # a directory's file names determine the variant
        variant = (
            None if "diffusion_pytorch_model.safetensors" in unet_filenames else variant or "fp16"
        )
    hub_options = active_hub_options.get()
    with guard_model_loading(base):
        unet, vae, text_encoder = (
            load_component(model_class, base, name, variant=variant)
            for name, model_class in (
                ("unet", UNet2DConditionModel),
                ("vae", AutoencoderKL),
                ("text_encoder", CLIPTextModel),
            )
        )
        tokenizer = CLIPTokenizer.from_pretrained(base, subfolder="tokenizer", **hub_options)
        scheduler = dict(
            DDPMScheduler.from_pretrained(base, subfolder="scheduler", **hub_options).config
        )
    if unet.config.in_channels != 2 * vae.config.latent_channels + 1:
        raise ModelError(
            f"{base} is not an inpainting model: its UNet has {unet.config.in_channels} input "
            f"channels, expected {2 * vae.config.latent_channels + 1}."
        )
    return StableDiffusion(
        unet,
        vae.requires_grad_(False),
        make_text_embedder(tokenizer, text_encoder, True),
        scheduler,
    )
