"""Reads the records of a directory run's earlier outputs, so that a rerun can skip them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from muralinpaint.errors import InputError
from muralinpaint.io.digests import compute_file_digest
from muralinpaint.io.files import get_record_path
from muralinpaint.io.pictures import IMAGE_SUFFIXES
from muralinpaint.restoration.results.records import get_relative_path, read_record
from muralinpaint.restoration.results.writer import ResultTransaction


def find_verified_outputs(stem: Path) -> dict[Path, dict[str, Any]]:
    """Returns the record of each unmodified output that is named `stem` plus a suffix."""
    verified = {}
    for output in (stem.with_name(stem.name + suffix) for suffix in IMAGE_SUFFIXES):
        ResultTransaction(output).recover()
        with suppress(InputError):  # without a readable record, the image is restored again
            record = read_record(get_record_path(output))
            if "made_from" in record and compute_file_digest(output) == record["output"]["sha256"]:
                verified[output] = record
    return verified


def has_all_sidecars(output: Path, record: Mapping[str, Any]) -> bool:
    """Returns whether every sidecar in the record exists. An edited one counts."""
    return all((output.parent / name).is_file() for name in record["output"]["also"])


def is_from_other_image(output: Path, image_path: Path, image_sha256: str) -> bool:
    """Returns whether the record of `output` names a source with another path and contents."""
    try:
        recorded = read_record(get_record_path(output))["inputs"].get("image", {})
    except InputError:
        return False
    location = {"name": image_path.name, **get_relative_path(image_path, output.parent)}
    has_moved = any(recorded.get(key) != value for key, value in location.items())
    return has_moved and recorded.get("sha256") != image_sha256
