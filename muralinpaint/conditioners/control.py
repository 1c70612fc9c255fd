"""FEDR's control path, which conditions the model on a reference image's features."""

from typing import Annotated

import torch
from annotated_types import MinLen
from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.conditioners.base import Conditioner
from muralinpaint.config import PositiveInt
from muralinpaint.features.filters import grey
from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.nn.layers import zero_module
from muralinpaint.registry import Spec, build
from muralinpaint.scene import Scene, scatter_to_batch


class ControlImage(nn.Module):
    """Maps a scene's aligned reference to (batch, `channels`, height, width); 0 where invalid.

    The first two channels are the extracted features and their validity.

    Args:
        extractor: Maps RGB to one feature channel.
        shading: Whether a third channel holds what the features discard: the reference's
            brightness minus that of the smooth fill.
    """

    def __init__(
        self, extractor: Spec | nn.Module = "feature-fusion", shading: bool = False
    ) -> None:
        super().__init__()
        self.extractor, self.shading = build("extractors", extractor), shading
        self.channels = 2 + shading

    def forward(self, scene: Scene) -> Tensor:
        reference = scene.guide("reference", 1)
        features = [
            self.extractor(reference.values.expand(-1, 3, -1, -1)),
            torch.ones_like(scene.mask),
        ]
        if self.shading:
            # Outside the hole this is the reference's error, which shows how reliable it is.
            difference = (reference.values - grey(scene.picture)) * reference.valid
            unknown = torch.maximum(scene.mask, 1 - reference.valid)
            features.append(8 * (difference - scene.mask * fill_smoothly(difference, unknown)))
        return torch.cat(features, 1) * reference.valid


class ControlPath(Conditioner):
    """Eq. 4, then a small encoder with one output for each site; no maps without a reference.

    Args:
        width: The number of output channels.
        sites: The injection points, from fine to coarse. Each has half the previous resolution.
        extractor: As for `ControlImage`.
        shading: As for `ControlImage`.
    """

    guides = ("reference",)

    def __init__(
        self,
        width: PositiveInt = 32,
        sites: Annotated[tuple[str, ...], MinLen(1)] = ("stem", "level1", "level2"),
        extractor: Spec | nn.Module = "feature-fusion",
        shading: bool = True,
    ) -> None:
        super().__init__()
        self.channels, self.sites = width, sites
        self.image = ControlImage(extractor, shading)
        self.prepare = nn.Sequential(
            nn.Conv2d(4 * self.image.channels, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            zero_module(nn.Conv2d(width, width, 1)),
        )
        self.stem = nn.Conv2d(4 * (self.image.channels + 4), width, 3, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(width, width, 4, 2, 1) for _ in sites[1:])

    def forward(self, scene: Scene) -> dict[str, Tensor]:
        sample_mask = scene.rows_with("reference")
        if "reference" not in scene.guides or not sample_mask.any():
            return {}
        scene = scene.map(lambda tensor: tensor[sample_mask])
        control = self.image(scene)
        inputs = torch.cat([control, 2 * scene.picture - 1, scene.mask], 1)
        packed = F.pixel_unshuffle(inputs.contiguous(memory_format=torch.channels_last), 2)
        maps = [self.stem(packed) + self.prepare(packed[:, : 4 * self.image.channels])]
        for down in self.down:
            maps.append(down(F.silu(maps[-1])))
        return {
            site: scatter_to_batch(feature, sample_mask)
            for site, feature in zip(self.sites, maps, strict=True)
        }
