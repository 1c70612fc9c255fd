"""The command `doctor`."""

import time
from typing import Any

import typer

from muralinpaint.cli.flags import ModelOption, add_restore_options
from muralinpaint.options import DEFAULT_MODEL, RuntimeOptions

_IMAGE_SIZE, _MAX_CALLS = 256, 5


@add_restore_options(option_group=RuntimeOptions)
def doctor(model: ModelOption = DEFAULT_MODEL, **options: Any) -> None:
    """Show how a model would run on this machine and why, and time it on a small image."""
    import numpy as np

    from muralinpaint.damage.strokes import Cracks
    from muralinpaint.demo.ornament import draw_ornament
    from muralinpaint.io.tables import format_markdown_table
    from muralinpaint.pipelines.api import load
    from muralinpaint.runtime.diagnostics import Decision, explain_runtime

    pipeline = load(model)
    pipeline.check_ready()
    user_options: Any = {name: value for name, value in options.items() if value is not None}
    runtime, network = pipeline.prepare_runtime(user_options), pipeline.model
    decisions = explain_runtime(runtime, user_options, network.precisions, network.bytes_per_pixel)
    typer.echo(format_markdown_table(Decision._fields, decisions))

    image, mask = (
        draw_ornament(_IMAGE_SIZE),
        Cracks()((_IMAGE_SIZE, _IMAGE_SIZE), 0.15, np.random.default_rng(0)),
    )
    seconds: list[float] = []
    while len(seconds) < _MAX_CALLS and sum(seconds[1:]) < 2:
        started = time.perf_counter()
        record = pipeline(image, mask, **user_options).record
        seconds.append(time.perf_counter() - started)
    typer.echo(
        f"\n{pipeline.name} restored {_IMAGE_SIZE} x {_IMAGE_SIZE} px in "
        f"{1000 * seconds[0]:.0f} ms at first, and then in {1000 * min(seconds[1:]):.0f} ms."
    )
    typer.echo(", ".join(f"{name} {version}" for name, version in record["versions"].items()))
