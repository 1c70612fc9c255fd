"""The commands `restore` and `demo`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from muralinpaint.cli import flags
from muralinpaint.cli.device_flag import DeviceOption
from muralinpaint.cli.process_tuning import limit_kernel_caches
from muralinpaint.errors import InputError
from muralinpaint.io.files import check_directory_writable, get_record_path
from muralinpaint.io.transaction import OutputTransaction
from muralinpaint.options import DEFAULT_MODEL
from muralinpaint.restoration.results.report_options import ReportOptions, validate_report_options

if TYPE_CHECKING:
    from muralinpaint.restoration.request import Request


def _choose_output_path(image_path: Path, suffix: str) -> Path:
    """Returns the first of IMAGE-restored, IMAGE-restored-2, ... that is not in use."""
    number = 1
    while True:
        ending = f"-{number}" if number > 1 else ""
        path = image_path.with_name(f"{image_path.stem}-restored{ending}{suffix}")
        OutputTransaction(path).recover()
        if not os.path.lexists(path):
            return path
        number += 1


def _check_output(output: Path, request: Request) -> None:
    """Raises `OutputError` before the model runs if its result could not be saved."""
    from muralinpaint.io.encoding import check_destination
    from muralinpaint.io.pictures import open_image
    from muralinpaint.restoration.results.writer import ResultTransaction

    check_destination(output, request.image, request.inputs)
    check_directory_writable(output.parent)
    # An image of the same size may be this very result, with its record deleted. Saving decides.
    may_be_equal = False
    if os.path.isfile(output) and not os.path.lexists(get_record_path(output)):  # noqa: PTH113
        with suppress(InputError):
            may_be_equal = open_image(output).size == request.image.size
    transaction = ResultTransaction(output, backup_unknown=may_be_equal)
    transaction.check_destinations([output, get_record_path(output)])


def _describe_reference_use(record: dict[str, Any]) -> str:
    if not record["reference"]["aligned"]:
        return "does not align, and is not used"
    uses = ["the fill"] * (record["reference"]["coverage"] > 0)
    uses += ["the retoning"] * (record.get("faded", {}).get("matched_to") == "reference")
    if not uses:
        return "is aligned, but is not used: it covers no damage and matches no faded paint"
    return f"is aligned, and guides {' and '.join(uses)}"


def _print_summary(output: Path, record: dict[str, Any]) -> None:
    if reference := record.get("reference"):
        typer.echo(f"The best reference, {reference['name']}, {_describe_reference_use(record)}.")
    changes = (
        f"replaced {record['replaced_pixels']:,} pixels ({record['replaced_share']:.1%}) "
        f"with {record['model']}"
    )
    if (faded := record.get("faded")) and not faded["retoned_pixels"]:
        changes += ", and found no fading to retone"
    elif faded:
        changes += f", and retoned {faded['retoned_pixels']:,} ({faded['retoned_share']:.1%})"
    intact_note = "the rest is unchanged"
    if record["output"]["intact_pixels"] != "exact":
        intact_note = "JPEG re-encodes the rest, which PNG and TIFF would keep exactly"
    if dropped := record["output"]["not_carried"]:
        intact_note += f". Not carried over: {', '.join(dropped)}"
    typer.echo(f"{output}: {changes}; {intact_note}.")
    sidecars = [get_record_path(output).name, *record["output"]["also"]]
    typer.echo(f"Beside it: {', '.join(sidecars)}.")


def _restore_file(
    image: Path,
    mask: Path | None,
    output: Path | None,
    model: str,
    also: Any,
    report: Any,
    options: dict[str, Any],
) -> None:
    from muralinpaint.io.encoding import choose_lossless_suffix
    from muralinpaint.pipelines.api import run_request
    from muralinpaint.restoration.request import read_request
    from muralinpaint.restoration.results.writer import validate_sidecar_names

    sidecars = validate_sidecar_names(also, options["samples"] or 1)
    request = read_request(image, mask, options)
    output = output or _choose_output_path(image, choose_lossless_suffix(request.image))
    _check_output(output, request)
    result = run_request(request, model)
    result.save(output, sidecars, report)
    _print_summary(output, result.record)


def _restore_directory(
    images: Path,
    masks: Path | None,
    output: Path | None,
    model: str,
    also: Any,
    report: Any,
    options: dict[str, Any],
) -> None:
    from muralinpaint.pipelines.directory.api import restore_folder

    output = output or Path(f"{images.resolve()}-restored")
    summary = restore_folder(images, masks, output, model, also, report, **options)
    # A launcher terminates every process as soon as one fails, so only rank 0 may fail.
    if flags.is_main_process():
        typer.echo(f"{output}: {summary}")
        raise typer.Exit(1 if summary.failed else 0)


@flags.add_restore_options(option_group=ReportOptions)
@flags.add_restore_options()
def restore(
    image: Annotated[Path, typer.Argument(help="The damaged image, or a directory of them.")],
    mask: Annotated[
        Path | None,
        typer.Argument(help="White or paint on the damage, or a directory. Optional with --faded."),
    ] = None,
    output: Annotated[
        Path | None,
        flags.make_output_option(
            "A PNG, TIFF, WebP or JPEG file, or a directory. Default: IMAGE-restored."
        ),
    ] = None,
    model: flags.ModelOption = DEFAULT_MODEL,
    also: Annotated[
        list[str] | None,
        typer.Option(help="Save beside it: layer, report, uncertainty or candidates; repeatable."),
    ] = None,
    **options: Any,
) -> None:
    """Restore IMAGE where MASK marks damage. Directories are paired by name; a rerun resumes."""
    limit_kernel_caches()
    run = _restore_directory if os.path.isdir(image) else _restore_file  # noqa: PTH112
    report = validate_report_options(
        {key: options.pop(key) for key in ReportOptions.__annotations__}
    )
    options["guides"] = flags.parse_named_files(options["guides"])
    options["picks"] = flags.parse_integer_tuples(options["picks"], "CANDIDATE,X,Y") or None
    points = flags.parse_integer_tuples(options["reference_points"], "X,Y,REFERENCE_X,REFERENCE_Y")
    options["reference_points"] = [(point[:2], point[2:]) for point in points] or None
    run(image, mask, output, model, also or (), report, options)


def demo(
    output: Annotated[Path, flags.make_output_option("The directory to write.")] = Path("demo"),
    image: Annotated[
        Path | None, typer.Option(help="Your image, in place of the ornament.")
    ] = None,
    model: flags.ModelOption = DEFAULT_MODEL,
    seed: Annotated[int, typer.Option(min=0, help="Varies the ornament and its damage.")] = 0,
    device: DeviceOption = None,
) -> None:
    """Paint an ornament, damage it, restore it, and write a before-and-after sheet."""
    from muralinpaint.demo.running import run_demo

    typer.echo(f"Open {run_demo(output, image, model, seed, device)} to see the result.")
