"""Simulators of line-shaped damage."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from muralinpaint.config import NonNegativeFloat, PositiveFloat
from muralinpaint.damage.base import Mask, sample_log_uniform

_STEP_LENGTH = 5
_MAX_STROKES = 10_000


@dataclass(frozen=True)
class Cracks:
    """Branching random walks, `width` pixels wide."""

    width: tuple[PositiveFloat, PositiveFloat] = (1.5, 11)
    wander: NonNegativeFloat = 0.3
    """The standard deviation of a line's change of direction every five pixels, in radians."""
    spread: NonNegativeFloat = 3.0
    """The standard deviation of the lines' initial directions, in radians."""

    def __call__(self, size: tuple[int, int], coverage: float, rng: np.random.Generator) -> Mask:
        canvas = Image.new("L", size[::-1])
        draw = ImageDraw.Draw(canvas)
        heading = rng.uniform(0, 2 * np.pi)
        path = rng.uniform(0, size[::-1], (1, 2))
        for _ in range(_MAX_STROKES):
            is_branch = self.wander > 0.1 and rng.random() < 0.3
            start = rng.choice(path) if is_branch else rng.uniform(0, size[::-1])
            angle_changes = rng.normal(0, self.wander, rng.integers(5, 28))
            angles = heading + rng.normal(0, self.spread) + angle_changes.cumsum()
            path = _STEP_LENGTH * np.stack([np.cos(angles), np.sin(angles)], 1).cumsum(0)
            path += start - path[0 if is_branch else len(path) // 2]
            width = max(1, round(sample_log_uniform(rng, self.width)))
            draw.line(path.ravel().tolist(), fill=1, width=width, joint="curve")
            if np.count_nonzero(np.asarray(canvas)) >= coverage * size[0] * size[1]:
                break
        return np.asarray(canvas) > 0


@dataclass(frozen=True)
class Scratches(Cracks):
    """Nearly straight, nearly parallel lines."""

    width: tuple[PositiveFloat, PositiveFloat] = (1, 7)
    wander: NonNegativeFloat = 0.03
    spread: NonNegativeFloat = 0.3
