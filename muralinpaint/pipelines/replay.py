"""Repeats a restoration from its record, and compares the results."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from muralinpaint.errors import InputError, MuralError
from muralinpaint.io.digests import compute_digest, compute_file_digest
from muralinpaint.io.files import to_path
from muralinpaint.io.pairing import MASK_ROLES
from muralinpaint.io.pictures import open_image
from muralinpaint.io.rasters import gather_values, to_array
from muralinpaint.pipelines.api import Model, restore
from muralinpaint.restoration.results.records import read_record
from muralinpaint.restoration.results.result import Result
from muralinpaint.zoo.entries import list_models

_UNCOMPARED_KEYS = frozenset(
    ("output", "made_from", "fill_sha256", "record_sha256", "model_folder", "name", "path")
)


@dataclass(frozen=True)
class Replay:
    """A recomputed result, and how it compares with the recorded one."""

    result: Result
    """The recomputed result."""
    exact: bool
    """Whether the source is the same, and the changed pixels and their values are bit-exact."""
    differences: list[str]
    """One sentence for each difference from the record."""

    def __str__(self) -> str:
        verdict = "is reproduced bit for bit" if self.exact else "is not reproduced"
        return "\n- ".join([f"The result {verdict}.", *self.differences])


def _locate_input(role: str, entry: Mapping[str, Any], directory: Path) -> Any:
    """Returns an input's recorded value, or its file at the recorded path or in `directory`."""
    if "value" in entry:
        return entry["value"]
    if "name" not in entry:
        raise InputError(f"The {role} was held in memory, not in a file: pass it to replay.")
    paths = [directory / entry[key] for key in ("path", "name") if key in entry]
    for path in filter(os.path.exists, paths):
        return path
    raise InputError(f"The {role} {entry['name']!r} is not at {paths[0]}: pass it to replay.")


def _compare_records(
    recorded: Mapping[str, Any], current: Mapping[str, Any], prefix: str = ""
) -> Iterator[str]:
    for key in {**recorded, **current}:
        old, new = recorded.get(key), current.get(key)
        if key in _UNCOMPARED_KEYS or old == new:
            continue
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from _compare_records(old, new, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} was {old!r}, and is {new!r}."


def _compare_output(result: Result, output: Path, sha256: str, is_exact: bool) -> Iterator[str]:
    if not output.is_file():
        return
    indices, values = result.collect_changes()
    if compute_file_digest(output) != sha256:
        yield f"{output.name} has been changed since it was saved."
    elif not is_exact and len(values):
        with suppress(MuralError):
            saved = open_image(output).pixels
            if saved.shape == result.sparse_pixels.source.pixels.shape:
                errors = np.abs(gather_values(saved, indices) - values.astype(float))
                yield (
                    f"{errors.any(1).sum():,} of {len(errors):,} replaced pixels differ from "
                    f"{output.name}, by at most {errors.max():g}."
                )


def _has_same_source(result: Result, entry: Mapping[str, Any], directory: Path) -> bool:
    """Returns whether `result` has the recorded image, even if only one of the two is a file."""
    current, source = result.record["inputs"]["image"], result.sparse_pixels.source
    hashes = [current["sha256"]]
    if "name" not in entry:
        hashes.append(compute_digest(source.to_input_layout(to_array(source.pixels))))
    elif "name" not in current:
        with suppress(InputError):
            path = _locate_input("image", entry, directory)
            if np.array_equal(to_array(open_image(path).pixels), to_array(source.pixels)):
                hashes.append(compute_file_digest(path))
    return entry.get("sha256") in hashes


def replay(
    record: str | os.PathLike[str],
    model: Model | None = None,
    *,
    device: str | None = None,
    **inputs: Any,
) -> Replay:
    """Repeats a restoration from its record, with the recorded number of threads.

    Args:
        record: The path of a .record.json file.
        model: The model, if it has moved or is a wrapped function.
        device: The device. Default: the recorded one, if it exists.
        **inputs: Any inputs that have moved or were never files, by role: `image`, `mask`,
            `protect`, `faded` or a guide's name.

    Returns:
        The new result, and its differences from the record.

    Raises:
        InputError: The record is invalid, or an input or the model cannot be found.
    """
    path = to_path(record)
    recorded = read_record(path)
    entries = {"image": {}, **recorded["inputs"]}
    for role in inputs.keys() - entries.keys():
        raise InputError(f"The record has no input {role!r}: expected {', '.join(entries)}.")
    sources = {
        role: inputs[role] if role in inputs else _locate_input(role, entry, path.parent)
        for role, entry in entries.items()
    }
    if model is None and "model_folder" in recorded:
        model = _locate_input("model", recorded["model_folder"], path.parent)
    if (
        model is None
        and recorded["pipeline"] == "wrapped"
        and recorded["model"] not in list_models()
    ):
        raise InputError(f"The model {recorded['model']!r} was wrapped: pass it to replay.")
    image, masks = sources.pop("image"), {role: sources.pop(role, None) for role in MASK_ROLES}
    mask = masks.pop("mask")

    from muralinpaint.runtime.global_state import use_thread_count
    from muralinpaint.runtime.hardware import choose_device, detect_hardware

    options = {**recorded["settings"], **masks, "guides": sources, "device": device}
    if device is None:
        with suppress(InputError):
            options["device"] = choose_device(recorded["device"])
    hardware = detect_hardware(choose_device(options["device"]))
    if options.get("precision") == "int8" and not hardware.int8:
        options["precision"] = "float32"
    reference = recorded.get("reference", {})
    if not reference.get("aligned", True) and "sha256" not in reference:
        sources.pop("reference", None)  # 0.1.0 ignored a single reference that did not align
    if "prompt" not in sources:
        options["guidance"] = None  # it holds the model's default, but is invalid with no prompt
    with use_thread_count(recorded["threads"]):
        result = restore(image, mask, model or recorded["model"], **options)
    has_same_fill = result.record["fill_sha256"] == recorded["fill_sha256"]
    is_exact = has_same_fill and _has_same_source(result, entries["image"], path.parent)
    output = path.parent / Path(recorded["output"]["name"]).name
    differences = [
        *_compare_records(recorded, result.record),
        *_compare_output(result, output, recorded["output"]["sha256"], is_exact),
    ]
    # Saving the new result must not replace the files that it was compared with.
    protected_paths = (*result.protected_paths, path.absolute(), output.absolute())
    return Replay(replace(result, protected_paths=protected_paths), is_exact, differences)
