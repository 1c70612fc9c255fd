"""Adapters that give external inpainters the `Inpainter` interface."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from muralinpaint.diffusion.noise import Noise
from muralinpaint.errors import ConfigError, ModelError
from muralinpaint.io.colour import Levels, to_rgb
from muralinpaint.io.pictures import read_picture
from muralinpaint.io.rasters import to_array
from muralinpaint.io.tensors import to_uint8_array
from muralinpaint.models.base import Inpainter, Sampling
from muralinpaint.runtime.global_state import fork_rng
from muralinpaint.scene import Scene

_PER_TILE_ARGUMENTS = {"image", "mask_image", "height", "width", "generator", "output_type"}
_SAMPLING_ARGUMENTS = {"steps": "num_inference_steps", "guidance": "guidance_scale"}


def to_unit_rgb(output: Any, size: tuple[int, ...]) -> np.ndarray:
    """Converts an inpainter's output for an image of `size` to (height, width, 3) in [0, 1]."""
    image = read_picture(output, "model's result")
    colors = to_array(image.color_channels)
    if image.size != size:
        raise ModelError(f"The model returned an image of size {image.size}, expected {size}.")
    if not np.isfinite(colors).all():
        raise ModelError("The model gave NaN or infinite values, so nothing was restored.")
    if colors.dtype.kind != "f":
        return to_rgb(Levels.of(colors).to_unit(colors))
    # Outputs overshoot, so only values far above 1 indicate a range of [0, 255].
    return to_rgb(Levels(0, 255 if colors.max() > 4 else 1).to_unit(colors))


class CallableInpainter(Inpainter):
    """Calls `inpaint(image, mask)` with uint8 RGB and a boolean mask, once for each tile."""

    precisions = ("float32",)
    learned = True

    def __init__(
        self, inpaint: Callable[..., Any], settings: Mapping[str, Any], multiple: int, context: int
    ) -> None:
        super().__init__()
        # In a tuple, so that a network is not registered as a submodule, and moved by `to`.
        self.wrapped, self.settings = (inpaint,), settings
        self.multiple, self.context = multiple, context

    def inpaint_tile(
        self, image: np.ndarray, hole: np.ndarray, prompt: str, sampling: Sampling
    ) -> Any:
        """Inpaints one tile. The caller seeds the global generator."""
        return self.wrapped[0](image, hole, **self.settings)

    def inpaint(self, scene: Scene, noise: Noise, sampling: Sampling) -> Tensor:
        images = to_uint8_array(scene.picture)
        holes, tiles = scene.mask[:, 0].cpu().numpy() > 0, []
        for index, prompt in enumerate(scene.get_texts("prompt")):
            image, hole = images[index], holes[index]
            # A tile entirely inside a hole has no pixels to inpaint from.
            if not hole.all():
                with fork_rng(noise.get_seed(index)):
                    image = self.inpaint_tile(image, hole, prompt, sampling)
            tiles.append(to_unit_rgb(image, hole.shape))
        return torch.from_numpy(np.stack(tiles)).permute(0, 3, 1, 2).to(scene.picture.device)


class DiffusersInpainter(CallableInpainter):
    """Calls a diffusers inpainting pipeline, with the arguments that its signature has."""

    any_way_up = False

    def __init__(
        self, inpaint: Callable[..., Any], settings: Mapping[str, Any], multiple: int, context: int
    ) -> None:
        super().__init__(inpaint, settings, multiple, context)
        self.accepted_arguments = inspect.signature(inpaint).parameters
        class_name = type(inpaint).__name__
        if "mask_image" not in self.accepted_arguments:
            raise ConfigError(f"{class_name} takes no mask_image: expected an inpainting pipeline.")
        for name in settings.keys() - self.accepted_arguments.keys():
            raise ConfigError(f"{class_name} takes no argument {name!r}.")
        for name in settings.keys() & _PER_TILE_ARGUMENTS:
            raise ConfigError(f"{name!r} is set for each tile: use the options 'tile' and 'seed'.")
        self.guides = ("prompt",) if "prompt" in self.accepted_arguments else ()
        self.defaults = Sampling(
            **{
                option: settings.get(argument, self.accepted_arguments[argument].default)
                for option, argument in _SAMPLING_ARGUMENTS.items()
                if argument in self.accepted_arguments
            }
        )

    def inpaint_tile(
        self, image: np.ndarray, hole: np.ndarray, prompt: str, sampling: Sampling
    ) -> Any:
        tile_arguments = {
            "image": Image.fromarray(image),
            "mask_image": Image.fromarray(hole * np.uint8(255)),
            "height": hole.shape[0],
            "width": hole.shape[1],
            "generator": torch.Generator().manual_seed(torch.initial_seed()),
            "output_type": "np",
            **{argument: getattr(sampling, name) for name, argument in _SAMPLING_ARGUMENTS.items()},
        }
        if "prompt_embeds" not in self.settings:
            tile_arguments["prompt"] = prompt or self.settings.get("prompt", "")
        arguments = {
            name: value for name, value in tile_arguments.items() if name in self.accepted_arguments
        }
        output = self.wrapped[0](**{**self.settings, **arguments})
        if any(getattr(output, "nsfw_content_detected", None) or ()):
            raise ModelError(
                "The pipeline's safety checker blanked a tile, so nothing was restored."
            )
        return output.images[0]
