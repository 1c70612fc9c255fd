"""Resolves a zoo name, a directory or a Hub id to a model's files."""

import os
import re
from pathlib import Path

from muralinpaint.errors import InputError, ModelError, make_unknown_name_error
from muralinpaint.io.files import to_path
from muralinpaint.zoo.entries import ModelEntry, get_model_entry, list_models
from muralinpaint.zoo.hub import HubOptions, download_model


def _is_hub_id(model: str) -> bool:
    # A typo in the path of a local run must not download a model, or access the network.
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)) and not Path(model).parent.is_dir()


def identify_model(model: str | os.PathLike[str]) -> tuple[str, ModelEntry]:
    """Returns a model's name and entry. A string is tried as a zoo name, directory and Hub id."""
    directory = to_path(model)
    if isinstance(model, str) and model in list_models():
        return model, get_model_entry(model)
    if os.path.isdir(directory):  # noqa: PTH112 - pathlib raises on a name that is too long
        return directory.resolve().name, ModelEntry(directory)
    if isinstance(model, str) and _is_hub_id(model):
        return model, ModelEntry(model, revision="main")
    if isinstance(model, str) and len(directory.parts) <= 1:
        raise make_unknown_name_error("model", model, list_models())
    raise ModelError(f"The model directory {directory} does not exist.")


def locate_model(model: str | os.PathLike[str], hub: HubOptions) -> tuple[str, ModelEntry]:
    """Like `identify_model`, but downloads a Hub id, so the source is a directory or function."""
    name, entry = identify_model(model)
    if isinstance(entry.source, str):
        pinned: HubOptions = {**hub, "revision": hub.get("revision") or entry.revision}
        return name, ModelEntry(download_model(entry.source, pinned))
    if hub.get("revision"):
        raise InputError(f"The model {name!r} is not on the Hub, so it has no revisions.")
    return name, entry
