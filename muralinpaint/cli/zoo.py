"""The commands `models` and `publish`."""

from pathlib import Path
from typing import Annotated

import typer

from muralinpaint.errors import InputError, MuralError


def models() -> None:
    """List the models, with their size, guides, licence and origin."""
    from muralinpaint.zoo.entries import collect_model_entries

    for name, entry in collect_model_entries().items():
        if isinstance(entry, MuralError):
            typer.echo(f"{name}: broken. {entry}\n")
            continue
        size = (
            "not stated"
            if entry.parameters is None
            else f"{entry.parameters / 1e6:,.1f} M parameters"
        )
        hub_source = f"{entry.source} at {entry.revision}" if entry.revision else None
        fields = {
            "size": size,
            "guides": ", ".join(entry.guides) or "none",
            "trained": "nothing to train"
            if entry.parameters == 0
            else "yes"
            if entry.trained
            else "no",
            "licence": entry.licence or "not stated",
            "origin": entry.origin or hub_source or "not stated",
        }
        typer.echo(f"{name}: {entry.summary}")
        typer.echo("".join(f"  {label:<9}{value}\n" for label, value in fields.items()))


def publish(
    models: Annotated[list[str], typer.Argument(help="Zoo names or model directories.")],
    owner: Annotated[str | None, typer.Option(help="A Hub account. Default: the token's.")] = None,
    name: Annotated[
        str | None, typer.Option(help="The repository. Default: the model's name.")
    ] = None,
    private: Annotated[
        bool | None, typer.Option("--private/--public", help="Default: a new one is private.")
    ] = None,
    revision: Annotated[str | None, typer.Option(help="A branch. Default: main.")] = None,
) -> None:
    """Push models to the Hugging Face Hub, with HF_TOKEN or the token of `hf auth login`."""
    from muralinpaint.pipelines.api import load

    pipelines = {name or Path(pipeline.name).name: pipeline for pipeline in map(load, models)}
    if len(pipelines) < len(models):
        raise InputError(
            f"{len(models)} models map to the repository names {sorted(pipelines)}; expected one "
            "repository for each model. Publish them separately, each with its own --name."
        )
    for repository, pipeline in pipelines.items():
        repo_id = f"{owner}/{repository}" if owner else repository
        entry = pipeline.push_to_hub(repo_id, private=private, revision=revision)
        typer.echo(f"{pipeline.name} is now {entry.source}, at revision {entry.revision}.")
