"""Image pyramids, so that the cost of a view depends on the screen and not on the image."""

from typing import Self

import numpy as np
from PIL import Image

from muralinpaint.detection.geometry import Selection
from muralinpaint.io.geometry import Box

_MAX_TOP_SIDE = 64


def scale_box(box: Box, level_count: int) -> Box:
    """Returns the box that covers `box` so many levels coarser, or finer if that is negative."""
    if level_count < 0:
        return Box(*(edge << -level_count for edge in (box.top, box.left, box.bottom, box.right)))
    bottom, right = -(-box.bottom >> level_count), -(-box.right >> level_count)
    return Box(box.top >> level_count, box.left >> level_count, bottom, right)


def downsample_2x(array: np.ndarray) -> np.ndarray:
    """Averages uint8 RGB, and max-pools a 2-D layer so that a hairline stays visible."""
    if array.ndim == 3:
        return np.asarray(Image.fromarray(array).reduce(2))
    for _ in range(2):
        maximum, odd_rows = array[::2].copy("K"), array[1::2]
        np.maximum(maximum[: len(odd_rows)], odd_rows, out=maximum[: len(odd_rows)])
        array = maximum.T
    return array


def scale_selection(selection: Selection, level_count: int) -> Selection:
    """Returns the selection that covers `selection`, with `level_count` as in `scale_box`."""
    box, mask = selection.box, selection.mask
    if level_count < 0:
        factor = 2**-level_count
        return Selection(scale_box(box, level_count), mask.repeat(factor, 1).repeat(factor, 0))
    for _ in range(level_count):
        if box.top % 2 or box.left % 2:
            mask = np.pad(mask, ((box.top % 2, 0), (box.left % 2, 0)))
        box, mask = scale_box(box, 1), downsample_2x(mask)
    return Selection(box, mask)


class Pyramid:
    """An array at every power-of-two reduction. `levels[0]` is the array itself."""

    def __init__(self, levels: list[np.ndarray]) -> None:
        self.levels = levels

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        """Builds the pyramid of uint8 (height, width, 3), or of a 2-D layer."""
        levels = [array]
        while max(levels[-1].shape[:2]) > _MAX_TOP_SIDE:
            levels.append(downsample_2x(levels[-1]))
        return cls(levels)

    @classmethod
    def from_zeros(cls, size: tuple[int, int], dtype: np.typing.DTypeLike) -> Self:
        """Builds a blank layer, whose memory is not committed until it is written."""
        levels = [np.zeros(size, dtype)]
        while max(levels[-1].shape) > _MAX_TOP_SIDE:
            levels.append(np.zeros([-(-side // 2) for side in levels[-1].shape], dtype))
        return cls(levels)

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of level 0."""
        return self.levels[0].shape[0], self.levels[0].shape[1]

    @property
    def is_blank(self) -> bool:
        """Whether every value of a layer is zero."""
        return not self.levels[-1].any()

    def propagate_change(self, box: Box) -> None:
        """Updates the coarser levels after level 0 has changed within `box`."""
        for level in range(1, len(self.levels)):
            box = scale_box(box, 1)
            source = self.levels[level - 1][scale_box(box, -1).slices]
            self.levels[level][box.slices] = downsample_2x(source)
