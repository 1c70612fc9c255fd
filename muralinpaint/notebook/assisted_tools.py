"""The tools that run the detection networks: outline a loss, exclude paint, and find more."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from muralinpaint.detection.geometry import Corners, Point, Selection, crop_selection
from muralinpaint.errors import InputError
from muralinpaint.io.geometry import Box
from muralinpaint.io.image_data import ImageData
from muralinpaint.notebook.selection import select_connected
from muralinpaint.notebook.state import (
    MANUAL,
    OUTLINED,
    PROPOSED,
    UNMARKED,
    Changes,
    EditorState,
    Operation,
    OutlinedLoss,
    clear_damage,
    is_damaged,
)

if TYPE_CHECKING:
    from muralinpaint.detection.detector import DamageDetector


def _get_corners(box: Box) -> Corners:
    return box.left, box.top, box.right, box.bottom


class AssistedTools:
    """Edits `state` with a detector of `image`. Each method returns as `apply_operations` does."""

    def __init__(self, state: EditorState, image: ImageData, device: Any) -> None:
        self._state, self._image, self._device = state, image, device
        self._mask = state.layers["mask"].levels[0]

    @cached_property
    def _detector(self) -> DamageDetector:
        from muralinpaint.detection.detector import DamageDetector

        return DamageDetector(self._image, device=self._device)

    def _select_loss(self, viewport: Corners, *arguments: Any, **options: Any) -> Selection:
        self._detector.viewport = viewport
        return self._detector.select_loss(*arguments, **options)

    def outline_loss(
        self, plaster: tuple[Point, ...], boxes: tuple[Corners, ...], viewport: Box
    ) -> Changes | None:
        """Marks the loss under a click or in a box."""
        corners, annotations = _get_corners(viewport), self._state.annotations
        selection = self._select_loss(corners, plaster, boxes=boxes)
        losses = (*annotations.outlined_losses, OutlinedLoss(plaster, boxes, corners, selection))
        return self._state.apply_operations(
            [Operation(selection, {"mask": lambda values: np.maximum(values, OUTLINED)})],
            annotations._replace(outlined_losses=losses),
        )

    def _select_marked_paint(self, point: Point, viewport: Box) -> Selection:
        """Selects the paint around a pixel that is wrongly marked as damage."""
        for loss in reversed(self._state.annotations.outlined_losses):
            if loss.selection.contains_point(point):
                if point in loss.plaster:
                    return loss.selection
                rest = self._select_loss(
                    loss.viewport, loss.plaster, boxes=loss.boxes, paint=[point]
                )
                box = loss.selection.box
                return Selection(box, loss.selection.mask & ~rest.read_mask(box))
        # The paint's outline may enclose other losses, so only the clicked mark is affected.
        mark = select_connected(self._state.layers["mask"], point, is_damaged)
        paint = self._select_loss(_get_corners(viewport), [point])
        return Selection(mark.box, mark.mask & paint.read_mask(mark.box))

    def exclude_paint(self, point: Point, viewport: Box) -> Changes | None:
        """Records a pixel as an example of paint, and unmarks the paint around it."""
        operations, annotations = [], self._state.annotations
        if is_damaged(self._mask[point[::-1]]):
            selection = self._select_marked_paint(point, viewport)
            operations.append(Operation(selection, {"mask": clear_damage}))
        points = tuple(dict.fromkeys((*annotations.paint_points, point)))
        return self._state.apply_operations(operations, annotations._replace(paint_points=points))

    def _collect_examples(self) -> list[Selection]:
        """Returns the user's own marks. An outline's rim is paint, so it is omitted."""
        manual = crop_selection(self._mask == MANUAL)
        examples = [manual] if manual else []
        for loss in self._state.annotations.outlined_losses:
            core = self._select_loss(loss.viewport, loss.plaster, boxes=loss.boxes, as_example=True)
            if (mask := core.mask & (self._mask[core.box.slices] == OUTLINED)).any():
                examples.append(Selection(core.box, mask))
        return examples

    def find_more(self, sensitivity: float, viewport: Box) -> Changes | None:
        """Replaces the proposals in `viewport` with the losses that resemble the user's marks.

        Raises:
            InputError: The user has marked nothing.
        """
        if not (examples := self._collect_examples()):
            raise InputError("There is no example of loss: outline a few losses first.")
        points = self._state.annotations.paint_points
        losses = self._detector.find_similar(
            paint=[(x, y) for x, y in points if self._mask[y, x] < OUTLINED],
            examples=examples,
            region=_get_corners(viewport),
            sensitivity=sensitivity,
        )
        additions = Operation(
            losses, {"mask": lambda values: np.where(values == UNMARKED, PROPOSED, values)}
        )
        removals = Operation(
            Selection(viewport, ~losses.read_mask(viewport)),
            {"mask": lambda values: np.where(values == PROPOSED, UNMARKED, values)},
        )
        return self._state.apply_operations([additions, removals])
