"""Flags that the commands `evaluate` and `trial` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from muralinpaint.cli import flags

ModelsOption = Annotated[
    list[str] | None, typer.Option("--model", help="A model to score; repeatable.")
]
MetricsOption = Annotated[
    list[str] | None,
    typer.Option("--metric", help="psnr, ssim, lpips, gram, periodic or detail; repeatable."),
]
ReportOption = Annotated[
    Path | None, flags.make_output_option("A directory for CSV, JSON and a plot.")
]


def drop_unset(**options: Any) -> dict[str, Any]:
    """Returns the options that were given, so that the library's defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None and value != []}
