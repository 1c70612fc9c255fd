"""The --device flag of commands that do not take every option of `restore`."""

from typing import Annotated

import typer

DeviceOption = Annotated[
    str | None, typer.Option(help="cpu, cuda, cuda:N or mps. Default: the fastest that works.")
]
