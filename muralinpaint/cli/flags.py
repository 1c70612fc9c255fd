"""Arguments and options that several commands share."""

import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import typer

from muralinpaint.errors import InputError
from muralinpaint.options import Options, Polarity

Command = Callable[..., None]
ImageArgument = Annotated[Path, typer.Argument(help="The damaged image.")]
MaskArgument = Annotated[Path, typer.Argument(help="White, paint or shapes where it is damaged.")]
ModelOption = Annotated[
    str, typer.Option(help="A name from `muralinpaint models`, a directory or a Hub id.")
]
DamageOption = Annotated[
    Polarity | None, typer.Option(help="The color that marks damage in a mask.")
]


def is_main_process() -> bool:
    """Returns whether this process has rank 0, and so prints the summary."""
    return os.environ.get("RANK", "0") == "0"


def make_output_option(text: str) -> Any:
    """Returns the -o option, with the help `text`."""
    return typer.Option("--output", "-o", help=text)


def add_restore_options(
    *excluded: str, option_group: type = Options
) -> Callable[[Command], Command]:
    """Returns a decorator that adds a flag for each key of `option_group` not in `excluded`."""

    def add_flags(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        for name, hint in get_type_hints(option_group, include_extras=True).items():
            if name not in (*excluded, *signature.parameters):
                value_type, *_, option_help = get_args(hint)
                flag_type = (option_help.cli_type or value_type) | None
                flag = Annotated[flag_type, typer.Option(help=option_help.text)]  # type: ignore[valid-type]
                keyword = inspect.Parameter.KEYWORD_ONLY
                parameters.append(inspect.Parameter(name, keyword, default=None, annotation=flag))
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return add_flags


def parse_integer_tuples(texts: list[str] | None, form: str) -> list[tuple[int, ...]]:
    """Parses comma-separated integers. Each text must have as many as `form`, such as "X,Y"."""
    for text in texts or ():
        if not re.fullmatch(",".join([r" *\d+ *"] * len(form.split(","))), text):
            raise InputError(f"Invalid value {text!r}: expected whole numbers as {form}.")
    return [tuple(map(int, text.split(","))) for text in texts or ()]


def parse_named_files(pairs: list[str] | None) -> dict[str, str]:
    """Parses NAME=FILE pairs. Raises `InputError` if one is malformed or a name repeats."""
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"Invalid value {pair!r}: expected NAME=FILE.")
    named = dict(pair.split("=", 1) for pair in pairs or ())
    if len(named) < len(pairs or ()):
        raise InputError(f"One NAME is given two files in {pairs}: expected distinct names.")
    return named
