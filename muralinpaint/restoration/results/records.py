"""The record of a restoration: versioned JSON that names no absolute path."""

import json
import platform
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from pydantic import TypeAdapter, ValidationError

from muralinpaint.errors import InputError, summarize_error
from muralinpaint.io.digests import compute_digest, compute_file_digest
from muralinpaint.version import __version__

FORMAT = 1

_LIBRARIES = ("torch", "numpy", "scipy", "pillow", "pyvips-binary", "scikit-image")
_MODEL_LIBRARIES = ("timm", "opencv-python-headless", "diffusers", "transformers")
_KEYS_WITHOUT_CHECKSUM = frozenset(
    """format model model_folder pipeline weights_sha256 configuration_sha256 trained_model inputs
    settings guides reference calibrated versions device processor threads tiles rim_colour_ignored
    batches_halved_for_memory tiles_redone_in_float32 height width replaced_pixels replaced_share
    fill_sha256 made_from output""".split()  # noqa: SIM905
)
"""The keys that 0.1.0 wrote."""


class _InputEntry(TypedDict, total=False):
    name: str
    path: str
    sha256: str


class _OutputEntry(TypedDict):
    name: str
    sha256: str
    also: dict[str, str]


class _RecordSchema(TypedDict):
    """The keys that readers of a record depend on."""

    model: str
    pipeline: str
    inputs: dict[str, _InputEntry]
    settings: dict[str, Any]
    device: str
    threads: int
    fill_sha256: str
    output: _OutputEntry
    model_folder: NotRequired[_InputEntry]


@cache
def get_versions(*plugins: str) -> dict[str, str]:
    """Returns the version of each installed package that can affect a result, by name."""
    names = (*_LIBRARIES, *_MODEL_LIBRARIES, *plugins)
    installed = {name: each.version for name in names for each in distributions(name=name)}
    return {"muralinpaint": __version__, "python": platform.python_version(), **installed}


def describe_input(source: Any, path: Path | None) -> dict[str, Any]:
    """Returns an input's entry: a file's name and hash, a JSON value, or else a hash."""
    if path is not None:
        return {"name": path.name} | (
            {} if path.is_dir() else {"sha256": compute_file_digest(path)}
        )
    with suppress(TypeError, ValueError):
        return {"value": json.loads(json.dumps(source, allow_nan=False))}
    return {"sha256": compute_digest(source)}


def get_relative_path(path: Path, directory: Path) -> dict[str, str]:
    """Returns `{"path": ...}` relative to `directory`, or `{}` if that passes through the root."""
    path, directory = path.parent.resolve() / path.name, directory.resolve()
    ancestor = next(
        (each for each in (directory, *directory.parents) if path.is_relative_to(each)), None
    )
    if ancestor is None or ancestor == ancestor.parent:
        return {}
    return {"path": path.relative_to(directory, walk_up=True).as_posix()}


def _compute_record_checksum(record: Mapping[str, Any]) -> str:
    return compute_digest({key: value for key, value in record.items() if key != "record_sha256"})


def format_record(record: Mapping[str, Any]) -> str:
    """Returns the text of a record file."""
    return json.dumps(record, indent=1, ensure_ascii=False) + "\n"


def add_record_checksum(record: dict[str, Any]) -> None:
    """Sets `record_sha256`, by which a later save detects that the record was edited."""
    record["record_sha256"] = _compute_record_checksum(json.loads(json.dumps(record)))


def is_record_unmodified(record: Mapping[str, Any]) -> bool:
    """Returns whether a record is as it was saved. Of 0.1.0's, only the keys can be checked."""
    if "record_sha256" not in record:
        return record.keys() <= _KEYS_WITHOUT_CHECKSUM
    return bool(record["record_sha256"] == _compute_record_checksum(record))


def read_record(path: Path) -> dict[str, Any]:
    """Reads and validates a record file.

    Raises:
        InputError: It is unreadable, has another format, or lacks a required key.
    """
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the record {path}: {summarize_error(error)}.") from error
    version = record.get("format") if isinstance(record, dict) else None
    if version != FORMAT:
        raise InputError(f"The record {path} has format {version!r}; this release reads {FORMAT}.")
    try:
        _make_validator().validate_python(record, strict=True)
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(
            f"The record {path} is incomplete: {key!r} is missing or invalid."
        ) from None
    return record


@cache
def _make_validator() -> TypeAdapter[_RecordSchema]:
    return TypeAdapter(_RecordSchema)
