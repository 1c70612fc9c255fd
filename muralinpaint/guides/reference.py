"""The `reference` guide: another image of the same wall, or of a similar figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from muralinpaint.damage.base import sample_log_uniform
from muralinpaint.features.filters import gaussian_blur, grey
from muralinpaint.guides.base import Example, GuideKind, Target
from muralinpaint.guides.correction import Correction, CorrectionContext
from muralinpaint.guides.degradations import apply_random_warp, keep_random_patches
from muralinpaint.guides.reference_blending import blend_reference, get_validity
from muralinpaint.io.rasters import Raster
from muralinpaint.scene import Guide


class Reference(GuideKind):
    """An image, or a directory to search for one. Models receive its aligned luma."""

    searches_directory = True
    options = ("reference_points",)
    needs_training = False
    adds_colors = False
    correction_order = 10

    def accepts_damaged_image(self, options: Mapping[str, Any]) -> bool:
        return options.get("reference_points") is not None

    def read(self, source: Any, target: Target) -> Raster | None:
        """Aligns the reference, matches its tone, and describes it in `record["reference"]`.

        Args:
            source: An image, or a directory of images.
            target: The damaged image. Its option `reference_points` replaces automatic alignment.

        Returns:
            Lazy uint8 (height, width, 4): RGB, then 255 where it is valid and 0 elsewhere. The RGB
            channels of a monochrome reference are equal. None if the mask is empty, or if no image
            of a directory aligns.

        Raises:
            InputError: A single image does not align or covers no damaged pixel, or
                `reference_points` is invalid.
        """
        from muralinpaint.guides.reference_reader import read_reference  # imports OpenCV

        return read_reference(source, target)

    def guide(self, values: Tensor) -> Guide:
        return Guide(grey(values[:, :3]), get_validity(values))

    def correct(self, estimate: Tensor, context: CorrectionContext) -> Correction:
        return blend_reference(estimate, context)

    def oracle(self, truth: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(truth).convert("L"))

    def simulate(self, example: Example) -> Tensor:
        rng = example.rng
        # An occasional wrong crop teaches a model to compare the reference with the known pixels.
        crop = example.another_crop() if rng.random() < 0.05 else example.truth
        spectral_response = torch.from_numpy(rng.dirichlet((3, 6, 2))).float()[:, None, None]
        luma = (crop * spectral_response).sum(1, keepdim=True) ** sample_log_uniform(
            rng, (0.8, 1.25)
        )
        luma = apply_random_warp(luma, rng, sample_log_uniform(rng, (0.05, 0.8)))
        noise_std = sample_log_uniform(rng, (0.004, 0.07))
        luma = luma + noise_std * torch.from_numpy(rng.standard_normal(luma.shape, np.float32))
        luma = gaussian_blur(luma, sample_log_uniform(rng, (0.3, 1.3)))
        luma = (luma - luma.mean()) * rng.uniform(0.85, 1.15) + grey(example.truth).mean()
        valid = torch.ones_like(luma)
        if rng.random() < 0.15:
            valid = keep_random_patches(valid, rng)
        return torch.cat([luma.clamp(0, 1).expand(-1, 3, -1, -1), valid], 1)
