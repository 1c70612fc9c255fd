"""The `prompt` guide: a text that describes the missing content."""

from typing import Any

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.features.pigments import make_caption
from muralinpaint.guides.base import Example, GuideKind, Target
from muralinpaint.guides.pigment_prompts import PHRASINGS

_MAX_BYTES = 1000


def check_prompt(text: Any) -> str:
    """Returns `text` with any lone surrogate replaced.

    Raises:
        InputError: It is not a string, or is longer than 1,000 bytes of UTF-8.
    """
    if not isinstance(text, str):
        raise InputError(f"`prompt` must be text (a str), not {type(text).__name__}.")
    if len(encoded := text.encode(errors="replace")) > _MAX_BYTES:
        raise InputError(
            f"`prompt` has {len(encoded)} bytes of UTF-8; the limit is {_MAX_BYTES} bytes."
        )
    return encoded.decode()


class Prompt(GuideKind):
    """Text. A conditioner reads it with `scene.get_texts("prompt")`."""

    aligned = False
    is_text = True
    options = ("guidance",)

    def read(self, source: Any, target: Target) -> str | None:
        text = check_prompt(source)
        return text if text.strip() else None

    def oracle(self, truth: np.ndarray, mask: np.ndarray) -> str:
        return make_caption(truth[mask] / 255)

    def simulate(self, example: Example) -> str:
        rng = example.rng
        colors = example.truth[0, :, example.mask[0, 0] > 0].T.numpy()
        phrasing = PHRASINGS[rng.integers(len(PHRASINGS))]
        text = phrasing.format(make_caption(colors, rng.random() < 0.3))
        return check_prompt(example.given.get("prompt", text))
