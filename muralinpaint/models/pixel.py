"""Pixel-space diffusion, the base of DCADif and the compact FEDR."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.conditioners.base import Conditioner
from muralinpaint.config import validate_and_call
from muralinpaint.diffusion.codec import Codec
from muralinpaint.diffusion.noise import Noise
from muralinpaint.diffusion.sampling import Denoiser
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.errors import ConfigError, make_unknown_name_error
from muralinpaint.features.filters import gaussian_blur
from muralinpaint.features.grain import STRIDE
from muralinpaint.fusion.schedules import fuse
from muralinpaint.models.base import Sampling
from muralinpaint.models.diffusion import DiffusionInpainter
from muralinpaint.models.grain_source import copy_grain
from muralinpaint.nn.grain_painter import GrainPainter
from muralinpaint.nn.layers import resample, zero_module
from muralinpaint.nn.unet import ResidualBlock, UNet
from muralinpaint.registry import Spec, build
from muralinpaint.scene import Guide, Scene

# The image and its high-pass detail (three each), the mask, the lines and their validity.
_CONDITION_CHANNELS = 9


def _check_fusion(fusion: nn.Module) -> None:
    message = f"`fusion` is a {type(fusion).__name__}: expected a map from noise levels to a dict."
    try:
        weights = fusion(torch.ones(1))
    except (AttributeError, TypeError, RuntimeError) as error:
        raise ConfigError(message) from error
    if not isinstance(weights, Mapping):
        raise ConfigError(message)


class PixelDiffusion(DiffusionInpainter):
    """A pixel-space UNet, with conditioners whose features are weighted by the noise noise_level.

    Args:
        unet: The arguments of `UNet`, except its channel counts.
        conditioners: The modules whose feature maps are injected into the UNet.
        fusion: Maps the noise noise_level to a weight for each named feature map.
        schedule: The noise schedule, or its arguments.
        grain: The arguments of `GrainPainter`, or None for no grain stage.
        steps: The default index of denoising steps.
        codec: Converts between pixels and the diffused sample.

    Raises:
        ConfigError: An argument is invalid, or a conditioner names a site that the UNet lacks.
    """

    def __init__(
        self,
        unet: Mapping[str, Any] | None,
        conditioners: Sequence[Spec | Conditioner],
        fusion: Spec | nn.Module,
        schedule: Mapping[str, Any] | NoiseSchedule | None,
        grain: Mapping[str, Any] | None,
        steps: int,
        codec: Spec | Codec = "residual",
    ) -> None:
        super().__init__()
        self.codec = build("codecs", codec)
        if not isinstance(schedule, NoiseSchedule):
            schedule = validate_and_call(NoiseSchedule, schedule or {}, "schedule")
        self.schedule = schedule
        channels = {
            "inputs": self.codec.channels + _CONDITION_CHANNELS,
            "outputs": self.codec.channels,
        }
        for key, value in (unet or {}).items():
            if channels.get(key, value) != value:
                raise ConfigError(f"The unet option {key!r} is {value}, expected {channels[key]}.")
        self.unet = validate_and_call(UNet, {**(unet or {}), **channels}, "unet")
        self.fusion = build("fusion", fusion)
        if isinstance(fusion, nn.Module):
            _check_fusion(fusion)
        self.conditioner_specs = tuple(conditioners)
        modules = [build("conditioners", spec) for spec in conditioners]
        self.injection_points = [
            (index, site) for index, module in enumerate(modules) for site in module.sites
        ]
        for _, site in self.injection_points:
            if site not in self.unet.sites:
                raise make_unknown_name_error("conditioner site", site, self.unet.sites)
        self.conditioners = nn.ModuleList(modules)
        self.projections = nn.ModuleList(
            zero_module(nn.Conv2d(modules[index].channels, self.unet.sites[site], 1))
            for index, site in self.injection_points
        )
        self.guides = tuple(sorted({guide for module in modules for guide in module.guides}))
        self.grain = None if grain is None else validate_and_call(GrainPainter, grain, "grain")
        self.smooth_estimate = steps == 1 or grain is not None
        self.multiple = math.lcm(
            self.unet.multiple, STRIDE, self.codec.stride, *(module.multiple for module in modules)
        )
        self.bytes_per_pixel = 1000 + 20 * self.unet.sites["stem"]
        if self.schedule.prediction != "epsilon":  # a step would amplify int8's rounding error
            self.precisions = (*self.precisions, "int8")
        self.defaults = Sampling(
            steps,
            "ddim",
            texture=None if grain is None else 1.0,
            guidance=1.0 if "prompt" in self.guides else None,
        )

    def networks(self) -> list[nn.Module]:
        # The gradient of bilinear upsampling is slower when compiled than in eager mode.
        blocks = [module for module in self.unet.modules() if isinstance(module, ResidualBlock)]
        return [*blocks] if self.training else [self.unet]

    def get_components(self) -> dict[str, Any]:
        return {"codec": self.codec, "fusion": self.fusion, **super().get_components()}

    def render(self, scene: Scene, state: Tensor, noise: Noise, sampling: Sampling) -> Tensor:
        estimate = super().render(scene, state, noise, sampling)
        if self.grain is None or not sampling.texture:
            return estimate
        grain = self.predict_grain(estimate, scene.mask, noise, scene.guides.get("style"))
        return estimate + sampling.texture * cast(Tensor, grain)

    def predict_grain(
        self, estimate: Tensor, mask: Tensor, noise: Noise, source: Guide | None
    ) -> Tensor | None:
        if self.grain is None:
            return None
        detail = estimate - gaussian_blur(estimate, 1.6)
        grain: Tensor = self.grain(detail, copy_grain(estimate, mask, noise, source), mask)
        return grain

    def _project_features(
        self, features: Sequence[Mapping[str, Tensor]], noise_level: Tensor, mask: Tensor
    ) -> dict[str, Tensor]:
        weights = self.fusion(noise_level)
        conditions: dict[str, Tensor] = {}
        for (index, site), project in zip(self.injection_points, self.projections, strict=True):
            other_sites = self.unet.sites.keys() - {site}
            maps = {
                name: feature
                for name, feature in features[index].items()
                if name not in other_sites
            }
            # An empty dict must equal maps of zeros, or a sample would depend on its batch.
            zeros = mask.new_zeros(len(mask), cast(int, project.in_channels), 1, 1)
            fused = fuse(maps, weights) if maps else zeros
            projected = project(fused.contiguous(memory_format=torch.channels_last))
            stride = self.unet.strides[site]
            projected = resample(projected, tuple(side // stride for side in mask.shape[-2:]))
            conditions[site] = conditions[site] + projected if site in conditions else projected
        return conditions

    def make_denoiser(self, scene: Scene) -> Denoiser:
        lines = scene.guide("lines", 1)
        # The first layer needs amplified high-pass detail, which it is slow to learn by itself.
        detail = 8 * (scene.picture - gaussian_blur(scene.picture, 1.6))
        image_inputs = [
            4 * (scene.picture - 0.5),
            detail,
            scene.mask,
            2 * lines.values,
            lines.valid,
        ]
        features = [conditioner(scene) for conditioner in self.conditioners]
        diffused, stride = self.codec.diffused(scene), self.codec.stride

        def denoise(noisy: Tensor, timestep: Tensor) -> Tensor:
            noise_level = self.schedule.get_noise_level(timestep)
            conditions = self._project_features(features, noise_level, scene.mask)
            sample = self.schedule.scale_model_input(noisy, timestep) * diffused
            if stride > 1:
                sample = F.interpolate(sample, scale_factor=stride)
            output: Tensor = self.unet(
                torch.cat([sample, *image_inputs], 1), noise_level, conditions
            )
            return F.avg_pool2d(output, stride) if stride > 1 else output

        return denoise
