"""The `style` guide: an image in the same style as the damaged one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from torch import Tensor

from muralinpaint.guides.base import Example, GuideKind, Target
from muralinpaint.io.colour import read_rgb8

_MAX_SIZE = 512
_SIZE_MULTIPLE = 32


class Style(GuideKind):
    """Any image, not pixel-aligned. Every tile receives its center crop, of at most 512 px."""

    aligned = False
    adds_colors = False
    is_texture_source = True

    def accepts_damaged_image(self, options: Mapping[str, Any]) -> bool:
        return True

    def read(self, source: Any, target: Target) -> np.ndarray | None:
        if target.is_image(source):
            return None  # the default style is this image's, with its damage erased
        image = Image.fromarray(read_rgb8(source, "style image"))
        scale = min(max(min(image.size), _SIZE_MULTIPLE), _MAX_SIZE) / min(image.size)
        width, height = (
            min(round(length * scale), _MAX_SIZE) // _SIZE_MULTIPLE * _SIZE_MULTIPLE
            for length in image.size
        )
        return np.asarray(ImageOps.fit(image, (width, height), Image.Resampling.LANCZOS))

    def simulate(self, example: Example) -> Tensor:
        return example.another_crop()
