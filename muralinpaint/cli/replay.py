"""The command `replay`."""

from pathlib import Path
from typing import Annotated

import typer

from muralinpaint.cli import flags
from muralinpaint.cli.process_tuning import limit_kernel_caches
from muralinpaint.errors import InputError


def replay(
    record: Annotated[Path, typer.Argument(help="The .record.json file beside a result.")],
    output: Annotated[
        Path | None, flags.make_output_option("Also save the new result here.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="The model, if it has moved.")] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", help="ROLE=FILE, such as image=wall.tif, if that has moved."),
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda, cuda:N or mps. Default: the recorded one.")
    ] = None,
) -> None:
    """Reproduce a result from its RECORD. If it differs, list the differences and fail."""
    from muralinpaint.pipelines.replay import replay

    limit_kernel_caches()
    sources = flags.parse_named_files(inputs)
    for role in sources.keys() & {"record", "model", "device"}:
        raise InputError(f"Invalid --input role {role!r}: pass the {role} as its own argument.")
    replayed = replay(record, model, device=device, **sources)
    typer.echo(replayed)
    if output:
        replayed.result.save(output)
    raise typer.Exit(0 if replayed.exact else 1)
