"""The images that patches are copied from, and which of their patches may be copied."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.features.filters import (
    compute_gradients,
    downsample_2x_even,
    gaussian_blur,
    grey,
    masked_blur,
    upsample,
)
from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.restoration.synthesis.patches import (
    PATCH_SIZE,
    STRIDE,
    average_patches,
    describe_patches,
    flatten_pixels,
)

_ENERGY_WEIGHT = 22.0
_CALM_QUANTILE = 0.25
_POOL_SIZE = 1024
_MAX_UNKNOWN_FRACTION = 0.5
_COARSE_UNKNOWN_TOLERANCE = 0.03
_MIN_CORNERNESS_LIMIT = 0.01


def append_texture_energy(image: Tensor, unknown: Tensor) -> Tensor:
    """Appends the local contrast of the known pixels, interpolated across the `unknown` ones.

    As part of the search key it stops a smooth estimate from selecting only flat patches.
    """
    luma, unknown = downsample_2x_even(grey(image)), downsample_2x_even(unknown)
    energy = masked_blur((luma - gaussian_blur(luma, 1.2)).abs(), 1 - unknown, 1.5)
    interpolated = upsample(fill_smoothly(energy, unknown > 0.5), 2, image.shape)
    return torch.cat([image, _ENERGY_WEIGHT * interpolated], 1)


@dataclass(frozen=True)
class Exemplars:
    """An image to copy from. Tensors are (1, channels, height, width); sides divide by 4."""

    features: Tensor
    """From `append_texture_energy`."""
    mask: Tensor
    """1 where there is no intact paint. The finest pyramid level avoids these pixels."""
    coarse_mask: Tensor
    """What the coarser levels avoid. They accept an inpainted crack, since they only guide."""
    image_indices: Tensor
    """int64: each pixel's flat index in the image that is being restored; -1 for none."""

    @staticmethod
    def concatenate(parts: Sequence[Exemplars]) -> Exemplars:
        """Stacks images vertically. Padding and the rows at each joint are masked."""
        if len(parts) == 1:
            return parts[0]
        width = max(part.mask.shape[-1] for part in parts)

        def stack(tensors: list[Tensor], value: float) -> Tensor:
            padded = [F.pad(x, (0, width - x.shape[-1], 0, 4), value=value) for x in tensors]
            return torch.cat(padded, 2)

        return Exemplars(
            stack([part.features for part in parts], 0),
            stack([part.mask for part in parts], 1),
            stack([part.coarse_mask for part in parts], 1),
            stack([part.image_indices for part in parts], -1),
        )


def limit_texture_energy(features: Tensor, exemplars: Exemplars, weight: Tensor) -> Tensor:
    """Lowers a query's energy by `weight` to that of the calmer paint, which has no lines."""
    energies = exemplars.features[:, 3:].masked_fill(exemplars.mask > 0, torch.nan)
    limit = energies[..., ::4, ::4].nanquantile(_CALM_QUANTILE).nan_to_num()
    energy = features[:, 3:]
    return torch.cat([features[:, :3], energy.lerp(energy.clamp_max(limit), weight)], 1)


def _compute_cornerness(image: Tensor) -> Tensor:
    """Returns the RMS gradient of each patch in its weakest direction: near 0 along a line."""
    dy, dx = compute_gradients(grey(image))
    yy, xx, xy = average_patches(torch.cat([dy * dy, dx * dx, dy * dx], 1))[0]
    return ((yy + xx) / 2 - torch.hypot((yy - xx) / 2, xy)).clamp_min(0).sqrt()


class PatchIndex:
    """The copyable patches of one pyramid level, each identified by its corner's flat index."""

    def __init__(
        self,
        features: Tensor,
        mask: Tensor,
        is_finest: bool,
        max_cornerness: float,
        generator: torch.Generator,
    ) -> None:
        self.pixels, self.width = flatten_pixels(features), features.shape[-1]
        self.image = features[:, :3]
        unknown_fraction = average_patches(mask)[0, 0]
        limit = unknown_fraction.min() + (1e-6 if is_finest else _COARSE_UNKNOWN_TOLERANCE)
        is_known = unknown_fraction <= limit.clamp_max(_MAX_UNKNOWN_FRACTION)
        # Texture and contours may repeat. Distinctive two-dimensional shapes may not.
        cornerness = _compute_cornerness(features[:, :3])
        median = cornerness[is_known][::7].nanmedian()
        is_generic = cornerness <= (max_cornerness * median).clamp_min(_MIN_CORNERNESS_LIMIT)
        self.is_copyable = F.pad(is_known & is_generic, (0, PATCH_SIZE - 1) * 2).flatten()

        corners = self.is_copyable.nonzero()[:, 0]
        ranks = torch.randint(max(len(corners), 1), (_POOL_SIZE,), generator=generator)
        self.pool = corners[ranks.to(corners.device)] if len(corners) else corners
        """A random sample of the copyable patches; empty if there are none."""
        self._pool_descriptors: Tensor | None = None

    def describe(self, corners: Tensor) -> Tensor:
        """Returns the descriptors of the patches at `corners`."""
        return describe_patches(self.pixels, self.width, corners)

    def search_pool(self, queries: Tensor) -> Tensor:
        """Returns the corner of the pool's nearest patch for each of (count, size) descriptors."""
        if self._pool_descriptors is None:
            self._pool_descriptors = self.describe(self.pool)
        keys = self._pool_descriptors
        distances = torch.addmm(keys.square().sum(1), queries, keys.T, alpha=-2)
        return self.pool[distances.argmin(1)]

    def get_cells(self, corners: Tensor) -> Tensor:
        """Returns an index that the patches within one `STRIDE` px cell share."""
        return corners // self.width // STRIDE * self.width + corners % self.width // STRIDE

    def get_copyable(self, corners: Tensor) -> Tensor:
        """Returns whether each of `corners`, which may be out of range, may be copied."""
        # The last pixel is never a patch's corner.
        return self.is_copyable[corners.clamp(-1, len(self.is_copyable) - 1)]
