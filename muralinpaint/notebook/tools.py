"""Converts the browser's gestures to edits of the editor's state."""

import io
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageCms

from muralinpaint.detection.geometry import Point, parse_points
from muralinpaint.errors import InputError, make_unknown_name_error
from muralinpaint.io.image_data import ImageData
from muralinpaint.notebook.assisted_tools import AssistedTools
from muralinpaint.notebook.frames import View
from muralinpaint.notebook.selection import select_by_color, select_polygon, select_stroke
from muralinpaint.notebook.session import Session
from muralinpaint.notebook.state import (
    MANUAL,
    PACKED_RGBA,
    Changes,
    Layer,
    Operation,
    Transform,
    clear_damage,
)

type Message = Mapping[str, Any]
"""A gesture's `points` and `subtract` flag, with the values of the toolbar's controls."""

_ERASERS: dict[Layer, Transform] = {
    "mask": clear_damage,
    "lines": lambda _: np.uint8(0),
    "colors": lambda _: np.uint32(0),
}


def _pack_color(srgb: str, image: ImageData) -> np.generic:
    """Converts "#rrggbb" on the screen to a packed opaque color in the image's color space."""
    swatch = Image.new("RGB", (1, 1), srgb)
    if profile := image.metadata.icc_profile:
        with suppress(ImageCms.PyCMSError):  # as in `convert_to_srgb`, only RGB profiles apply
            screen = ImageCms.createProfile("sRGB")
            swatch = ImageCms.profileToProfile(swatch, screen, io.BytesIO(profile)) or swatch
    return np.frombuffer(swatch.convert("RGBA").tobytes(), PACKED_RGBA)[0]


def _parse_click(position: list[float], name: str, size: tuple[int, int]) -> Point:
    return parse_points([(math.floor(position[0]), math.floor(position[1]))], name, size)[0]


class Tools:
    """The editing actions of one session."""

    def __init__(self, session: Session) -> None:
        self._session, self._state, self._size = session, session.state, session.image.size
        self._assisted = AssistedTools(session.state, session.image, session.device)

    def run_action(self, action: str, message: Message, view: View) -> Changes | None:
        """Runs a tool or a command of the history.

        Returns:
            The changed pixels, or None if the document did not change.

        Raises:
            MuralError: The action is unknown, or cannot be applied to these points.
        """
        handlers = {
            "brush": self._draw_stroke,
            "line": self._draw_stroke,
            "color": self._draw_stroke,
            "erase": self._erase_stroke,
            "lasso": self._mark_region,
            "select": self._mark_region,
            "outline": lambda _: self._outline_loss(message, view),
            "find": lambda _: self._assisted.find_more(message["sensitivity"], view.viewport),
            "pair": self._add_pair,
            "unpair": self._remove_pair,
            "undo": lambda _: self._state.undo(),
            "redo": lambda _: self._state.redo(),
        }
        if action not in handlers:
            raise make_unknown_name_error("action", action, handlers)
        return handlers[action](message)

    def _draw_stroke(self, message: Message) -> Changes | None:
        transforms: dict[Layer, Transform]
        if message["action"] == "color":
            color = _pack_color(message["color"], self._session.image)
            transforms = {"colors": lambda _: color}
        elif message["action"] == "line":
            transforms = {"lines": lambda _: np.uint8(255)}
        else:
            transforms = {"mask": lambda _: MANUAL}
        selection = select_stroke(message["points"], self._size)
        return self._state.apply_operations([Operation(selection, transforms)])

    def _erase_stroke(self, message: Message) -> Changes | None:
        selection, state = select_stroke(message["points"], self._size), self._state
        transforms = {name: _ERASERS[name] for name in _ERASERS if not state.layers[name].is_blank}
        points = (p for p in state.annotations.paint_points if not selection.contains_point(p))
        annotations = state.annotations._replace(paint_points=tuple(points))
        return state.apply_operations([Operation(selection, transforms)], annotations)

    def _mark_region(self, message: Message) -> Changes | None:
        if message["action"] == "lasso":
            selection = select_polygon(message["points"], self._size)
        else:
            point = _parse_click(message["points"][0], "clicked", self._size)
            selection = select_by_color(self._session.pyramid, point, message["tolerance"])
        transform: Transform = clear_damage if message["subtract"] else lambda _: MANUAL
        return self._state.apply_operations([Operation(selection, {"mask": transform})])

    def _outline_loss(self, message: Message, view: View) -> Changes | None:
        """One point is a click, and two are the corners of a box."""
        points = message["points"]
        if len(points) == 1:
            point = _parse_click(points[0], "clicked", self._size)
            if message["subtract"]:
                return self._assisted.exclude_paint(point, view.viewport)
            return self._assisted.outline_loss((point,), (), view.viewport)
        (left, top), (right, bottom) = np.sort(np.array(points)[:, :2], 0).tolist()
        if message["subtract"]:
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            return self._mark_region({**message, "action": "lasso", "points": corners})
        return self._assisted.outline_loss((), ((left, top, right, bottom),), view.viewport)

    def _add_pair(self, message: Message) -> Changes | None:
        """`points` has a position in the image, then one in the reference."""
        (x, y, *_), (reference_x, reference_y, *_) = points = message["points"]
        _parse_click(points[0], "image", self._size)
        _parse_click(points[1], "reference", self._session.reference.image.size)
        # `reference_points` has a pixel's center at an integer.
        pair = (
            (round(x - 0.5, 1), round(y - 0.5, 1)),
            (round(reference_x - 0.5, 1), round(reference_y - 0.5, 1)),
        )
        annotations = self._state.annotations
        pairs = (*annotations.point_pairs, pair)
        return self._state.apply_operations([], annotations._replace(point_pairs=pairs))

    def _remove_pair(self, message: Message) -> Changes | None:
        annotations, index = self._state.annotations, message["index"]
        pairs = annotations.point_pairs
        if not 0 <= index < len(pairs):
            raise InputError(f"There is no point pair {index + 1}: there are {len(pairs)}.")
        pairs = pairs[:index] + pairs[index + 1 :]
        return self._state.apply_operations([], annotations._replace(point_pairs=pairs))
