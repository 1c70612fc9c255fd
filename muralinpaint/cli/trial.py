"""The command `trial`."""

from typing import Annotated, Any

import typer

from muralinpaint.cli import flags
from muralinpaint.cli.evaluation_flags import MetricsOption, ModelsOption, ReportOption, drop_unset
from muralinpaint.io.files import to_path
from muralinpaint.options import GUIDE_OPTIONS


@flags.add_restore_options(*GUIDE_OPTIONS, "guides", "guidance", "picks")
def trial(
    image: flags.ImageArgument,
    mask: flags.MaskArgument,
    models: ModelsOption = None,
    cases: Annotated[int | None, typer.Option(help="The number of cases. Default: 24.")] = None,
    metrics: MetricsOption = None,
    output: ReportOption = None,
    **options: Any,
) -> None:
    """Rank models on IMAGE, by restoring pieces of MASK that are moved onto intact paint."""
    from muralinpaint.evaluation.report import check_report_destination
    from muralinpaint.evaluation.trials import EXAMPLES_SUFFIX, trial

    if output:
        check_report_destination(to_path(output) / "trial", [EXAMPLES_SUFFIX])
    result = trial(
        image, mask, **drop_unset(models=models, cases=cases, metrics=metrics, **options)
    )
    typer.echo(result)
    if output:
        typer.echo(f"\nOpen {result.save(output)} to see examples.")
