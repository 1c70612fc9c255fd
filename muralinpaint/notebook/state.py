"""The editor's document: its layers, its annotations, and their undo history."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from muralinpaint.detection.geometry import Corners, Point, Selection
from muralinpaint.io.geometry import Box
from muralinpaint.notebook.pyramid import Pyramid
from muralinpaint.notebook.selection import iter_tiles

type Layer = Literal["mask", "lines", "colors"]
"""`mask` holds the values below, `lines` a uint8 stroke strength, and `colors` packed RGBA."""
type Transform = Callable[[np.ndarray], np.ndarray | np.generic]
"""Maps a window of a layer to its new values."""
type PointPair = tuple[tuple[float, float], tuple[float, float]]
type Changes = list[tuple[Layer, Selection]]
"""The pixels that changed, by tile."""

UNMARKED = np.uint8(0)
REJECTED = np.uint8(1)
"""Not damage: a proposal that the user erased, which a later search must not repeat."""
PROPOSED = np.uint8(253)
"""Damage found by a search. The next search replaces it, and does not learn from it."""
OUTLINED = np.uint8(254)
"""Damage outlined from a click or a box."""
MANUAL = np.uint8(255)
"""Any other damage."""

PACKED_RGBA = np.dtype("<u4")
"""Alpha is the most significant byte, so max-pooling keeps the most opaque color."""


def is_damaged(mask_values: np.ndarray) -> np.ndarray:
    """Converts values of the mask layer to a boolean mask."""
    return mask_values >= PROPOSED


def clear_damage(mask_values: np.ndarray) -> np.ndarray:
    """The `Transform` that erases from the mask layer."""
    return ((mask_values == PROPOSED) | (mask_values == REJECTED)).view(np.uint8)


def unpack_rgba(colors: np.ndarray) -> np.ndarray:
    """Returns a copy of packed (height, width) colors as uint8 (height, width, 4)."""
    return colors.copy("C")[..., None].view(np.uint8)


@dataclass(frozen=True, eq=False)
class OutlinedLoss:
    """A click or a box, with the view in which it was made and the pixels that it selected."""

    plaster: tuple[Point, ...]
    boxes: tuple[Corners, ...]
    viewport: Corners
    selection: Selection


class Annotations(NamedTuple):
    """The part of the document that is not pixels."""

    outlined_losses: tuple[OutlinedLoss, ...] = ()
    paint_points: tuple[Point, ...] = ()
    """Examples of intact paint."""
    point_pairs: tuple[PointPair, ...] = ()
    """The value of `reference_points`."""


class Operation(NamedTuple):
    """Transforms the selected pixels of some layers."""

    selection: Selection
    transforms: Mapping[Layer, Transform]


class _TileDelta(NamedTuple):
    layer: Layer
    box: Box
    packed_mask: np.ndarray
    """One bit for each pixel of `box`: whether it changed."""
    values: np.ndarray
    """What to write to those pixels."""


class _Step(NamedTuple):
    """What must be written to move one step through the history."""

    deltas: list[_TileDelta]
    annotations: Annotations


class EditorState:
    """Layers and annotations, with unlimited undo and redo.

    Args:
        layers: The initial layers, which are modified in place.
        annotations: The initial annotations.
        protected: The pixels at which the mask must not change, or None.
    """

    def __init__(
        self, layers: dict[Layer, Pyramid], annotations: Annotations, protected: Selection | None
    ) -> None:
        self.layers, self.annotations, self._protected = layers, annotations, protected
        self.undo_stack: list[_Step] = []
        self.redo_stack: list[_Step] = []

    def apply_operations(
        self, operations: Iterable[Operation], annotations: Annotations | None = None
    ) -> Changes | None:
        """Applies disjoint operations and replaces the annotations, as one step of the history.

        Returns:
            The changed pixels, or None if neither they nor the annotations changed.
        """
        deltas = [
            delta
            for selection, transforms in operations
            for tile in iter_tiles(selection)
            for layer, transform in transforms.items()
            if (delta := self._compute_delta(tile, layer, transform))
        ]
        if not deltas and annotations in (None, self.annotations):
            return None
        self.redo_stack.clear()
        return self._write_step(_Step(deltas, annotations or self.annotations), self.undo_stack)

    def undo(self) -> Changes | None:
        """Reverts the last step. Returns the changed pixels, or None if there is no step."""
        return self._write_step(self.undo_stack.pop(), self.redo_stack) if self.undo_stack else None

    def redo(self) -> Changes | None:
        """Repeats the last reverted step. Returns the changed pixels, or None if there is none."""
        return self._write_step(self.redo_stack.pop(), self.undo_stack) if self.redo_stack else None

    def _compute_delta(
        self, tile: Selection, layer: Layer, transform: Transform
    ) -> _TileDelta | None:
        window = self.layers[layer].levels[0][tile.box.slices]
        values = np.broadcast_to(transform(window), window.shape)
        is_changed = tile.mask & (window != values)
        if layer == "mask" and self._protected:
            is_changed &= ~self._protected.read_mask(tile.box)
        if not is_changed.any():
            return None
        return _TileDelta(layer, tile.box, np.packbits(is_changed), values[is_changed])

    def _write_step(self, step: _Step, inverse_stack: list[_Step]) -> Changes:
        """Writes `step` to the document, and pushes its inverse."""
        changes: Changes = []
        inverse = _Step([], self.annotations)
        for delta in step.deltas:
            layer, box = self.layers[delta.layer], delta.box
            bits = np.unpackbits(delta.packed_mask, count=math.prod(box.size))
            window, is_changed = layer.levels[0][box.slices], bits.view(bool).reshape(box.size)
            inverse.deltas.append(delta._replace(values=window[is_changed]))
            window[is_changed] = delta.values
            layer.propagate_change(box)
            changes.append((delta.layer, Selection(box, is_changed)))
        inverse_stack.append(inverse)
        self.annotations = step.annotations
        return changes
