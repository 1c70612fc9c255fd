"""The built-in pipelines."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

from muralinpaint.config import validate_options
from muralinpaint.io.files import to_path
from muralinpaint.models.base import Inpainter
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.registry import parse_spec, resolve_component


class DCADifPipeline(Pipeline):
    """DCADif: diffusion conditioned on line art and style, with time-adaptive fusion.

    Args:
        **config: `unet`, `conditioners`, `fusion`, `schedule`, `grain`, `steps` and `codec`.

    Raises:
        ConfigError: An argument is unknown or invalid.
    """

    kind = "dcadif"

    def architecture(self) -> Callable[..., Inpainter]:
        from muralinpaint.models.dcadif import DCADif

        return DCADif


class FEDRPipeline(Pipeline):
    """FEDR: diffusion conditioned on a reference image and a prompt.

    Args:
        **config: With `base`, a Stable Diffusion inpainting model's Hub id or directory, those of
            the full-size model, which equals the base model until it is fine-tuned. Without, those
            of the compact one: `unet`, `block`, `conditioners`, `schedule`, `grain`, `steps` and
            `codec`.

    Raises:
        ConfigError: An argument is unknown or invalid.
    """

    kind = "fedr"

    def __init__(self, **config: Any) -> None:
        base = config.get("base")
        if isinstance(base, str | os.PathLike) and to_path(base).is_dir():
            config["base"] = str(to_path(base).resolve())
        super().__init__(**config)
        if "base" in config:
            self.learns, self.innate_guides = False, ("prompt",)

    def _check_config(self, config: Mapping[str, Any]) -> None:
        if "base" not in config:
            return super()._check_config(config)
        # Building would download the base model, so only the arguments are validated.
        validate_options(self.architecture(), config, self.kind)
        components: list[tuple[str, str, dict[str, Any]]] = [
            ("block", "blocks", {"conv": nn.Conv2d(1, 1, 1, device="meta")}),
            ("extractor", "extractors", {}),
            ("codec", "codecs", {"vae": None}),
        ]
        for key, kind, objects in components:
            if isinstance(config.get(key), str | Mapping):
                name, options = parse_spec(kind, config[key])
                validate_options(resolve_component(kind, name), options | objects, name)
        return None

    def _has_smooth_estimate(self) -> bool:
        # Decided from the configuration, so that the base model is not downloaded for it.
        return "base" not in self.manifest.config and super()._has_smooth_estimate()

    def architecture(self) -> Callable[..., Inpainter]:
        if "base" in self.manifest.config:
            from muralinpaint.models.fedr_latent import LatentFEDR

            return LatentFEDR
        from muralinpaint.models.fedr_pixel import PixelFEDR

        return PixelFEDR


class BiharmonicPipeline(Pipeline):
    """scikit-image's biharmonic inpainting, with the library's file handling and tiling."""

    kind = "biharmonic"
    learns = False

    def architecture(self) -> Callable[..., Inpainter]:
        from muralinpaint.models.biharmonic import Biharmonic

        return Biharmonic
