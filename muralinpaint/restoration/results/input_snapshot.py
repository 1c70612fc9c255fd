"""Hashes inputs when they are read, so that a record describes the bytes that were used."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from muralinpaint.errors import InputError
from muralinpaint.io.files import get_file_signature, to_path
from muralinpaint.io.pictures import find_files
from muralinpaint.restoration.results.records import describe_input


def _resolve_path(source: object) -> Path | None:
    """Returns the existing path that `source` names. A PIL image may differ from its file."""
    if not isinstance(source, str | os.PathLike):
        return None
    return to_path(source).absolute() if os.path.exists(to_path(source)) else None  # noqa: PTH110


class InputSnapshot:
    """Create it before the inputs are read, and call `describe_inputs` after.

    Args:
        sources: Paths, arrays, images or plain values, by role. None values are ignored.
    """

    def __init__(self, sources: Mapping[str, Any]) -> None:
        self._sources = {role: source for role, source in sources.items() if source is not None}
        self.paths = {
            role: path for role, source in self._sources.items() if (path := _resolve_path(source))
        }
        """The absolute path of each source that is a file or directory, by role."""
        self._signatures = {
            file: get_file_signature(file)
            for path in self.paths.values()
            for file in (find_files(path) if path.is_dir() else [path])
        }

    def describe_inputs(self, selected_files: Iterable[Path] = ()) -> dict[str, dict[str, Any]]:
        """Returns the record's entry for each role.

        Args:
            selected_files: The files that were used from sources that are directories.

        Raises:
            InputError: A file was modified after this snapshot was created.
        """
        entries = {
            role: describe_input(source, self.paths.get(role))
            for role, source in self._sources.items()
        }
        for path in (*self.paths.values(), *selected_files):
            if path in self._signatures and get_file_signature(path) != self._signatures[path]:
                raise InputError(
                    f"The input {path} was modified while it was being read: "
                    "run again after it has been saved."
                )
        return entries
