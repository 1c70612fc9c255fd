"""The command `train`."""

from pathlib import Path
from typing import Annotated

import typer

from muralinpaint.cli import flags
from muralinpaint.cli.device_flag import DeviceOption
from muralinpaint.cli.training_flags import (
    ImagesOption,
)


def train(
    folder: Annotated[
        Path, typer.Argument(help="A directory of training images, searched recursively.")
    ],
    recipe: Annotated[
        str | None, typer.Option(help="A TOML file, or a bundled recipe. Default: fine-tune.")
    ] = None,
    output: Annotated[
        Path | None, flags.make_output_option("The run directory. Default: runs/RECIPE.")
    ] = None,
    start_from: Annotated[str | None, typer.Option(help="A model to take weights from.")] = None,
    conditioner: Annotated[
        list[str] | None, typer.Option(help="A conditioner to attach and train.")
    ] = None,
    images: ImagesOption = None,
    minutes: Annotated[float | None, typer.Option(help="Stop after this many minutes.")] = None,
    damage: flags.DamageOption = None,
    log_with: Annotated[
        list[str] | None, typer.Option(help="A tracker, such as tensorboard.")
    ] = None,
    device: DeviceOption = None,
) -> None:
    """Train or fine-tune a model. Run it again with the same output to resume."""
    from muralinpaint.training.api import train

    pipeline = train(
        folder,
        recipe,
        output,
        start_from=start_from,
        conditioners=conditioner or (),
        images=images,
        minutes=minutes,
        damage=damage,
        log_with=log_with or (),
        device=device,
    )
    run = pipeline.manifest.runs[-1]
    start = f"it started at {run['start_psnr']:.2f}, and " if "start_psnr" in run else ""
    guided = "".join(f" With {name}: {run[f'{name}_psnr']:.2f} dB." for name in run["guides"])
    if flags.is_main_process():
        typer.echo(
            f"{pipeline.name}: {run['hole_psnr']:.2f} dB hole PSNR on the validation images "
            f"({start}a smooth fill gives {run['smooth_fill_psnr']:.2f} dB).{guided}"
        )
