"""The command `adapt`."""

from typing import Annotated, Any

import typer

from muralinpaint.cli import flags
from muralinpaint.cli.device_flag import DeviceOption
from muralinpaint.cli.training_flags import (
    ImagesOption,
    ModelOutputOption,
    check_new_model_directory,
)
from muralinpaint.options import DEFAULT_MODEL, MaskOptions


@flags.add_restore_options(option_group=MaskOptions)
def adapt(
    image: flags.ImageArgument,
    mask: flags.MaskArgument,
    output: ModelOutputOption,
    model: flags.ModelOption = DEFAULT_MODEL,
    minutes: Annotated[float | None, typer.Option(help="The time allowed. Default: 2.")] = None,
    images: ImagesOption = None,
    seed: Annotated[
        int, typer.Option(min=0, help="Varies the crops, and the held-out pixels.")
    ] = 0,
    device: DeviceOption = None,
    **mask_options: Any,
) -> None:
    """Fine-tune a model on the intact paint of IMAGE, for `restore --model`."""
    from muralinpaint.training.adaptation import adapt

    check_new_model_directory(output)
    pipeline = adapt(
        image, mask, model, minutes=minutes, images=images, seed=seed, device=device, **mask_options
    )
    pipeline.save_pretrained(output)
    report = pipeline.adaptation or {}
    outcome = (
        "adapted" if report["improved"] else "no significant gain, so it has the original weights"
    )
    typer.echo(
        f"{output}: {outcome}. Held-out hole PSNR changed by {report['gain']:+.2f} dB "
        f"(+/- {report['margin']:.2f}) after {report['images']:,} crops."
    )
