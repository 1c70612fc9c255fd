"""The command `evaluate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from muralinpaint.cli import flags
from muralinpaint.cli.evaluation_flags import MetricsOption, ModelsOption, ReportOption, drop_unset
from muralinpaint.io.files import check_directory_writable, to_path
from muralinpaint.options import GUIDE_OPTIONS


@flags.add_restore_options(
    *GUIDE_OPTIONS, "guides", "mask_color", "labels", "grow", "protect", "protect_labels", "picks"
)
def evaluate(
    data: Annotated[Path, typer.Argument(help="A directory with truth/ and masks/, or of images.")],
    models: ModelsOption = None,
    results: Annotated[
        list[Path] | None, typer.Option(help="A directory of another tool's results.")
    ] = None,
    masks: Annotated[Path | None, typer.Option(help="The masks, if not in DATA/masks.")] = None,
    protocol: Annotated[
        Literal["blind", "guided", "oracle"], typer.Option(help="Where guides come from.")
    ] = "blind",
    guides: Annotated[list[str] | None, typer.Option("--guide", help="A guide to give.")] = None,
    metrics: MetricsOption = None,
    by: Annotated[
        Literal["band", "kind"] | None, typer.Option(help="Break the table down.")
    ] = None,
    output: ReportOption = None,
    **options: Any,
) -> None:
    """Score models and other tools' results against a ground truth. The first is the baseline."""
    from muralinpaint.evaluation.api import evaluate
    from muralinpaint.evaluation.report import check_report_destination

    if output:
        check_directory_writable(output)
    if output and (protocol == "blind" or guides):  # otherwise the dataset decides the names
        check_report_destination(to_path(output) / "-".join([protocol, *sorted(set(guides or ()))]))
    arguments = drop_unset(
        models=models, results=results, masks=masks, guides=guides, metrics=metrics, **options
    )
    scores = evaluate(data, protocol=protocol, **arguments)
    typer.echo(scores.table(by))
    if output:
        typer.echo(f"\nWrote {scores.save(output)}, with CSV files and a plot beside it.")
