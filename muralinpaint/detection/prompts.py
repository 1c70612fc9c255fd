"""A user's clicks and boxes, validated against the image."""

from collections.abc import Sequence
from typing import NamedTuple

from muralinpaint.detection.geometry import (
    Corners,
    Point,
    Points,
    make_pixel_box,
    parse_box,
    parse_points,
)
from muralinpaint.errors import InputError
from muralinpaint.io.geometry import Box


class Prompts(NamedTuple):
    """Clicks and boxes in an image's pixels."""

    plaster: list[Point]
    paint: list[Point]
    boxes: list[Box]

    @property
    def targets(self) -> list[Box]:
        """A box for each loss to outline. That of a click has one pixel."""
        return [*self.boxes, *map(make_pixel_box, self.plaster)]


def parse_prompts(
    plaster: Points, paint: Points, boxes: Sequence[Corners], size: tuple[int, int]
) -> Prompts:
    """Validates these arguments for an image of (height, width)."""
    prompts = Prompts(
        parse_points(plaster, "plaster", size),
        parse_points(paint, "paint", size),
        [parse_box(box, f"boxes[{index}]", size) for index, box in enumerate(boxes)],
    )
    for x, y in set(prompts.plaster) & set(prompts.paint):
        raise InputError(f"The point x={x}, y={y} is in both 'plaster' and 'paint': remove one.")
    return prompts
