"""The `muralinpaint` command: a thin layer over the library."""

import gc
import sys
from typing import Annotated

import typer

from muralinpaint.cli import (
    adapt,
    calibrate,
    doctor,
    evaluate,
    mask,
    replay,
    restore,
    train,
    trial,
    zoo,
)
from muralinpaint.cli.process_tuning import tune_process
from muralinpaint.errors import MuralError
from muralinpaint.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    restore.restore,
    restore.demo,
    mask.mask,
    replay.replay,
    trial.trial,
    adapt.adapt,
    train.train,
    calibrate.calibrate,
    evaluate.evaluate,
    zoo.models,
    zoo.publish,
    doctor.doctor,
):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Virtual restoration of damaged wall paintings."""
    if version:
        typer.echo(__version__)
        raise typer.Exit


def main() -> None:
    """Runs the command. A `MuralError` is printed as one message, without a traceback."""
    tune_process()
    try:
        app(prog_name="muralinpaint")
    except MuralError as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # the interpreter's last collection would scan all of torch's objects
