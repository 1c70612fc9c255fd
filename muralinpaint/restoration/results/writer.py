"""Saves a result's image, record and other sidecars in one transaction."""

import copy
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from muralinpaint.errors import InputError, make_unknown_name_error
from muralinpaint.io.digests import compute_file_digest
from muralinpaint.io.encoding import check_destination, encode_image
from muralinpaint.io.files import check_not_input, get_record_path, get_sidecar_path, is_same_file
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.pictures import read_picture
from muralinpaint.io.rasters import scatter_values
from muralinpaint.io.transaction import OutputTransaction
from muralinpaint.options import SidecarName
from muralinpaint.restoration.results import records
from muralinpaint.restoration.results.protocol import LayerKind, ResultView
from muralinpaint.restoration.results.report_options import validate_report_options

_DERIVED_SIDECARS = ("layer.", "report.", "uncertainty.", "candidate-")
"""Name prefixes of sidecars that can be recomputed. A mask drawn in the editor cannot."""


class ResultTransaction(OutputTransaction):
    """The transaction of a restored image, whose checksums are stored in its record."""

    def read_checksums(self) -> dict[str, str]:
        checksums, record_file = super().read_checksums(), get_record_path(self.primary_path)
        with suppress(InputError):
            record = records.read_record(record_file)
            checksums |= record["output"]["also"]
            checksums[self.primary_path.name] = record["output"]["sha256"]
            if records.is_record_unmodified(record):
                checksums[record_file.name] = compute_file_digest(record_file)
        return checksums

    def _store_checksums(self, checksums: dict[str, str]) -> None:
        """Stores nothing: `save_result` stages the record."""


def validate_sidecar_names(also: Iterable[SidecarName], sample_count: int) -> list[SidecarName]:
    """Returns the sorted names in `also`.

    Raises:
        ConfigError: A name is unknown.
        InputError: A name needs a `sample_count` of 2 or more.
    """
    names: list[Any] = sorted({also} if isinstance(also, str) else set(also or ()))
    for name in names:
        if name not in get_args(SidecarName):
            raise make_unknown_name_error("file to save", name, get_args(SidecarName))
        if name in ("uncertainty", "candidates") and sample_count < 2:
            raise InputError(f"To save the {name}, set samples to 2 or more.")
    return names


def _collect_sidecar_images(
    result: ResultView, path: Path, names: list[SidecarName]
) -> dict[Path, ImageData]:
    fill, images = result.sparse_pixels, {}
    if "layer" in names:
        fits_png = result.values.dtype.kind == "u" and not fill.source.cmyk
        suffix = "png" if fits_png and path.suffix.lower() not in (".tif", ".tiff") else "tif"
        images[get_sidecar_path(path, f"layer.{suffix}")] = result.make_layer_data()
        for kind in get_args(LayerKind.__value__) if fill.retoned else ():
            images[get_sidecar_path(path, f"layer.{kind}.{suffix}")] = result.make_layer_data(kind)
    if "uncertainty" in names and result.errors is not None:
        errors = scatter_values(fill.source.size, fill.flat_indices, result.errors[:, None])
        images[get_sidecar_path(path, "uncertainty.tif")] = ImageData(errors, fill.source.size)
    for index, candidate in enumerate(result.candidates if "candidates" in names else ()):
        images[get_sidecar_path(path, f"candidate-{index}{path.suffix}")] = (
            candidate.make_image_data(is_derived=True)
        )
    return images


def _delete_obsolete_sidecars(transaction: OutputTransaction, retained: list[Path]) -> None:
    path = transaction.primary_path
    prefixes = tuple(get_sidecar_path(path, prefix).name for prefix in _DERIVED_SIDECARS)
    for name in transaction.read_checksums():
        sidecar = path.parent / name
        is_derived = sidecar.name == name and name.startswith(prefixes)
        if is_derived and not any(is_same_file(sidecar, other) for other in retained):
            transaction.delete_if_unmodified(sidecar)


def save_result(
    result: ResultView,
    path: Path,
    also: Iterable[SidecarName],
    transaction: ResultTransaction | None = None,
    report_options: Mapping[str, Any] | None = None,
) -> Path:
    """Writes the image, its record and the sidecars in `also`, or changes no file.

    Args:
        result: The result. After the commit its `record` equals the saved one.
        path: The image's path, whose suffix selects the format.
        also: The sidecars to write.
        transaction: The transaction for `path`, if it needs other than the default options.
        report_options: `ReportOptions`. If any is set, the report is written.

    Returns:
        `path`.

    Raises:
        OutputError: A destination is an input or may not be replaced, or writing failed.
    """
    names, restored = (
        validate_sidecar_names(also, len(result.sparse_pixels.candidates)),
        result.make_image_data(),
    )
    check_destination(path, restored, result.protected_paths)
    images = _collect_sidecar_images(result, path, names)
    editor_paths = {role: get_sidecar_path(path, f"{role}.png") for role in result.editor_inputs}
    report_options = validate_report_options(report_options)
    has_report = "report" in names or bool(report_options)
    report_paths = [get_sidecar_path(path, "report.html")] * has_report
    record, sidecars = copy.deepcopy(result.record), dict[Path, Path]()
    record.pop("record_sha256", None)
    with (transaction or ResultTransaction(path)).begin() as transaction:
        # Files that the editor was reopened with are inputs, and are replaced if unmodified.
        new_editor_paths = [
            file for file in editor_paths.values() if not transaction.is_unmodified(file)
        ]
        for destination in (*images, *new_editor_paths, *report_paths, get_record_path(path)):
            check_not_input(destination, result.protected_paths)
        staged_image = transaction.stage(path)
        details = encode_image(staged_image, restored, path.suffix)
        record["output"] = {
            "name": path.name,
            **details,
            "sha256": compute_file_digest(staged_image),
        }
        images |= {
            file: read_picture(result.editor_inputs[role]) for role, file in editor_paths.items()
        }
        for destination, image in images.items():
            sidecars[destination] = transaction.stage(destination)
            encode_image(sidecars[destination], image, destination.suffix)
        for role, file in editor_paths.items():
            record["inputs"][role] = {
                "name": file.name,
                "sha256": compute_file_digest(sidecars[file]),
            }
        for role, file in {**result.input_paths, **editor_paths}.items():
            entry = record["model_folder"] if role == "model folder" else record["inputs"][role]
            entry.pop("path", None)
            entry |= records.get_relative_path(file, path.parent)
        for destination in report_paths:
            from muralinpaint.restoration.results.html_report import (
                render_report,  # jinja2 is slow to import
            )

            sidecars[destination] = transaction.stage(destination)
            sidecars[destination].write_bytes(render_report(result, record, report_options))
        record["output"]["also"] = {
            file.name: compute_file_digest(each) for file, each in sidecars.items()
        }
        records.add_record_checksum(record)
        transaction.write_text(get_record_path(path), records.format_record(record))
        _delete_obsolete_sidecars(transaction, [*sidecars, *result.protected_paths])
    result.record.update(record)
    return path
