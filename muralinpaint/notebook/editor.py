"""The widget. The kernel holds every pixel; the browser sends gestures and receives frames."""

import re
from pathlib import Path
from typing import Unpack

import numpy as np
from anywidget import AnyWidget
from PIL import Image
from traitlets import Bool, Dict, Unicode

from muralinpaint.config import validate_and_call
from muralinpaint.errors import MuralError
from muralinpaint.io.pictures import ImageSource
from muralinpaint.notebook.frames import View, encode_layers, encode_photograph
from muralinpaint.notebook.previews import MAX_COST, RestoredView
from muralinpaint.notebook.saving import ResultSaver, suggest_file_name
from muralinpaint.notebook.session import Session
from muralinpaint.notebook.state import PointPair, is_damaged, unpack_rgba
from muralinpaint.notebook.tools import Message, Tools
from muralinpaint.options import DEFAULT_MODEL, Options
from muralinpaint.pipelines.api import Model, resolve_pipeline
from muralinpaint.restoration.results.result import Result

_FRONTEND = Path(__file__).with_name("frontend")
_PROGRESS_MESSAGES = {
    "outline": "Outlining. The first click in a new view takes a few seconds.",
    "find": "Searching this view. The first search takes longest.",
    "restore": "Restoring at full size.",
    "save": "Restoring and saving.",
}
_PREVIEW_COSTS = {"outline": MAX_COST // 2, "find": MAX_COST * 6}
"""A click spends part of its half second on SAM. A search takes seconds, and has many results."""


def _bundle_scripts() -> str:
    """Concatenates the front end's modules, because a widget has one and cannot import files."""
    source = "\n".join(path.read_text("utf-8") for path in sorted(_FRONTEND.glob("*.js")))
    return re.sub(r'^import .* from "\./.*";$', "", source, flags=re.MULTILINE)


class Editor(AnyWidget):
    """Marks damage and draws guides on an image in a notebook, and restores it in place.

    Args:
        image: A path, a PIL image, an array or a tensor.
        mask: The initial damage mask. Default: no damage.
        model: A zoo name, a model directory, a Hub id or a pipeline.
        **options: The options of `restore`. `lines`, `colors` and `reference_points` are initial
            values to edit.

    Raises:
        InputError: An input is invalid, or the model cannot use a guide.
        ConfigError: An option is unknown or out of range.
        ModelError: The model cannot be loaded, or is untrained.
    """

    _esm = _bundle_scripts()
    _css = _FRONTEND / "editor.css"
    setup = Dict().tag(sync=True)
    document = Dict().tag(sync=True)
    status = Unicode().tag(sync=True)
    live = Bool(True).tag(sync=True)
    """Whether each edit is previewed."""

    def __init__(
        self,
        image: ImageSource,
        mask: ImageSource | None = None,
        model: Model = DEFAULT_MODEL,
        **options: Unpack[Options],
    ) -> None:
        validated_options = validate_and_call(Options, options, "Editor")
        session = Session(image, mask, resolve_pipeline(model), validated_options)
        is_supported = {
            "line": "lines" in session.pipeline.guides,
            "color": "colors" in session.pipeline.guides,
            "pair": session.supports_point_pairs,
        }
        super().__init__(
            setup={
                "unsupportedTools": [tool for tool in is_supported if not is_supported[tool]],
                "fileName": suggest_file_name(session.image.path),
            },
            status="Mark the damage: brush over it, or outline a few losses and find more.",
        )
        self._session, self._tools, self._saver = session, Tools(session), ResultSaver()
        self._restored_view = RestoredView(session.pyramid, session.state.layers["mask"])
        self._result: Result | None = None
        self._sync_document()
        self.on_msg(lambda _widget, message, _buffers: self._handle_message(message))

    @property
    def mask(self) -> np.ndarray:
        """The damage mask: boolean (height, width), at the image's full size."""
        return is_damaged(self._session.state.layers["mask"].levels[0])

    @property
    def lines(self) -> np.ndarray:
        """The line drawing: uint8 (height, width), dark on white."""
        return 255 - self._session.state.layers["lines"].levels[0]

    @property
    def colors(self) -> np.ndarray:
        """The color dabs: uint8 RGBA (height, width, 4), transparent elsewhere."""
        return unpack_rgba(self._session.state.layers["colors"].levels[0])

    @property
    def reference_points(self) -> list[PointPair]:
        """The pairs ((image x, image y), (reference x, reference y))."""
        return list(self._session.state.annotations.point_pairs)

    @property
    def result(self) -> Result:
        """The restoration of the current mask and guides, at full size and depth."""
        if self._result is None:
            self._result = self._session.restore_image()
            self._restored_view.set_result(self._result)
        return self._result

    def _sync_document(self) -> None:
        state = self._session.state
        self.document = {
            "paintPoints": state.annotations.paint_points,
            "pointPairs": state.annotations.point_pairs,
            "canUndo": bool(state.undo_stack),
            "canRedo": bool(state.redo_stack),
        }

    def _run_action(self, action: str, message: Message, view: View) -> str:
        """Runs a tool or a command, and returns the status message."""
        if action == "restore":
            template = "Restored {replaced_pixels:,} pixels ({replaced_share:.1%}) at full size."
            return template.format(**self.result.base_record)
        if action == "save":
            return self._saver.save_result(lambda: self.result, message["path"], message["report"])
        previous_pairs = self.reference_points
        changes = self._tools.run_action(action, message, view)
        if changes is None:
            return "Nothing changed."
        self._sync_document()
        if self.reference_points != previous_pairs:
            self._result = None
            return f"Point pairs: {len(self.reference_points)}. Restore applies two or more."
        if not changes:
            paint_count = len(self._session.state.annotations.paint_points)
            return f"The mask is unchanged. Examples of paint for Find more: {paint_count}."
        self._result = None
        if not self.live:
            return "Marked. Restore shows the result."
        restore = self._session.restore_window
        max_cost = _PREVIEW_COSTS.get(action, MAX_COST)
        level = self._restored_view.add_preview(changes, (view.level, view.box), restore, max_cost)
        reduction = f", at 1/{2**level} size" if level else ""
        advice = "Restore computes the full result."
        if action == "find":
            advice = "Proposals are violet: erase or Shift-click wrong ones, and search again."
        return f"Previewed around the change{reduction}. {advice}"

    def _send_frame(self, message: Message) -> None:
        is_reference, session = message["pane"] == "reference", self._session
        image, pyramid = session.reference if is_reference else (session.image, session.pyramid)
        view = View.from_message(message["view"], pyramid)
        buffers = {"before": encode_photograph(Image.fromarray(view.read_window(pyramid)), image)}
        if not is_reference:
            restored = self._restored_view.read_window(view.level, view.box)
            buffers["after"] = encode_photograph(restored, image)
            buffers |= encode_layers(session.state.layers, view, image)
        self._send_reply(message, buffers, bounds=view.bounds, size=image.size[::-1])

    def _send_reply(self, message: Message, buffers: dict[str, bytes], **content: object) -> None:
        header = {"client": message["client"], "hadAction": bool(message.get("action"))}
        self.send({**header, "names": list(buffers), **content}, list(buffers.values()))

    def _handle_message(self, message: Message) -> None:
        """Runs the message's `action`, if it has one, and replies with a frame of its `view`."""
        try:
            if action := message.get("action"):
                self.status = _PROGRESS_MESSAGES.get(action, self.status)
                view = View.from_message(message["view"], self._session.pyramid)
                self.status = self._run_action(action, message, view)
        except Exception as error:
            is_expected = isinstance(error, MuralError)
            self.status = str(error) if is_expected else f"Failed: {error!r}"
            if not is_expected:
                raise
        finally:
            try:
                self._send_frame(message)
            except MuralError as error:  # the reference is unreadable
                self.status = str(error)
                self._send_reply(message, {})
