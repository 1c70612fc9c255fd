"""The command `calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from muralinpaint.cli import flags
from muralinpaint.cli.device_flag import DeviceOption
from muralinpaint.cli.training_flags import (
    ModelOutputOption,
    check_new_model_directory,
)
from muralinpaint.options import DEFAULT_MODEL


def calibrate(
    folder: Annotated[Path, typer.Argument(help="Images that the model was not trained on.")],
    output: ModelOutputOption,
    model: flags.ModelOption = DEFAULT_MODEL,
    recipe: Annotated[
        str | None, typer.Option(help="Use only its validation images, with its masks.")
    ] = None,
    device: DeviceOption = None,
) -> None:
    """Fit a model's uncertainty to its errors on these images."""
    from muralinpaint.training.api import calibrate

    check_new_model_directory(output)
    calibrate(folder, model, recipe, device=device).save_pretrained(output)
    typer.echo(f"{output}: calibrated for 2 or more samples.")
