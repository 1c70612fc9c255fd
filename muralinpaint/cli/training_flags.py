"""Flags and checks that the commands `train`, `adapt` and `calibrate` share."""

from pathlib import Path
from typing import Annotated

import typer

from muralinpaint.cli import flags
from muralinpaint.errors import OutputError
from muralinpaint.io.files import check_directory_writable, to_path

ImagesOption = Annotated[int | None, typer.Option(help="Stop after this many crops.")]
ModelOutputOption = Annotated[Path, flags.make_output_option("The model directory to write.")]


def check_new_model_directory(output: Path) -> None:
    """Raises `OutputError` before a long computation if a model could not be saved to `output`."""
    from muralinpaint.zoo.manifest import MANIFEST_FILENAME, WEIGHTS_FILENAME
    from muralinpaint.zoo.weights import make_model_transaction

    directory = to_path(output)
    check_directory_writable(directory)
    make_model_transaction(directory).check_destinations([directory / WEIGHTS_FILENAME])
    if (directory / MANIFEST_FILENAME).exists():
        raise OutputError(f"{output} already holds a model: choose another output directory.")
