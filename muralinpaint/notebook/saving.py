"""The save button, which replaces only files that the same editor wrote."""

import os
import warnings
from collections.abc import Callable
from itertools import count
from pathlib import Path

from muralinpaint.errors import OutputError
from muralinpaint.io.files import get_record_path, to_path
from muralinpaint.io.staging import get_file_version
from muralinpaint.restoration.results.result import Result


def _is_in_use(path: Path) -> bool:
    return os.path.lexists(path) or os.path.lexists(get_record_path(path))


def suggest_file_name(image_path: Path | None) -> str:
    """Returns a name for a lossless result that is unused in the working directory."""
    stem = f"{image_path.stem}-restored" if image_path else "restored"
    suffix = ".png" if image_path and image_path.suffix.lower() == ".png" else ".tif"
    names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
    return next(name for name in names if not _is_in_use(Path(name)))


class ResultSaver:
    """Saves results, and remembers the files that it wrote.

    `Result.save` replaces any unmodified output of the library. A button must be stricter, because
    the mask that an earlier session saved under the same name was drawn by hand.
    """

    def __init__(self) -> None:
        self._versions: dict[Path, object] = {}

    def save_result(self, get_result: Callable[[], Result], name: str, with_report: bool) -> str:
        """Saves to `name`, which is checked before `get_result` runs. Returns a status message.

        Raises:
            OutputError: The file exists and this saver did not write it, or writing failed.
        """
        if not name.strip():
            raise OutputError("The file name is empty: expected a name such as restored.tif.")
        path = to_path(name.strip()).absolute()
        is_own = path in self._versions and get_file_version(path) in (None, self._versions[path])
        if _is_in_use(path) and not is_own:
            raise OutputError(
                f"Not saved: {path} exists, and this editor did not write it. Choose another name."
            )
        result = get_result()
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            result.save(path, also=["report"] if with_report else [])
        self._versions[path] = get_file_version(path)
        return " ".join([f"Saved {path}.", *(str(warning.message) for warning in caught)])
