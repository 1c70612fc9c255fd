"""The command `mask`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from muralinpaint.cli import flags
from muralinpaint.errors import OutputError
from muralinpaint.io.files import check_not_input, get_sidecar_path, to_path
from muralinpaint.io.transaction import OutputTransaction

_BOX_FORMAT = "LEFT,TOP,RIGHT,BOTTOM"


def _parse_region(text: str | None) -> Any:
    """Returns a box for text of only digits and commas, and otherwise a mask's path."""
    if text is None:
        return None
    return (
        to_path(text)
        if text.strip("0123456789,.- ")
        else flags.parse_integer_tuples([text], _BOX_FORMAT)[0]
    )


def mask(
    image: flags.ImageArgument,
    plaster: Annotated[
        list[str] | None, typer.Option(help="X,Y of a pixel in a loss; repeatable.")
    ] = None,
    paint: Annotated[
        list[str] | None, typer.Option(help="X,Y of a pixel of intact paint; repeatable.")
    ] = None,
    box: Annotated[
        list[str] | None, typer.Option(help=f"{_BOX_FORMAT} around a loss; repeatable.")
    ] = None,
    examples: Annotated[Path | None, typer.Option(help="A mask of some of the losses.")] = None,
    region: Annotated[
        str | None, typer.Option(help=f"{_BOX_FORMAT}, or a mask file, that limits the result.")
    ] = None,
    output: Annotated[
        Path | None,
        flags.make_output_option("A PNG or TIFF file. Default: IMAGE-proposed-mask.png."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            help="similar (default): every loss like the examples; select: only the examples; "
            "color: their colors, with no download."
        ),
    ] = None,
    sensitivity: Annotated[
        float | None, typer.Option(help="For similar: from 0 (marks least) to 1. Default: 0.5.")
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(help="Implies color: the largest distance from a sample. Default: 2 to 6."),
    ] = None,
    cracks: Annotated[
        float,
        typer.Option(
            help="From 0 (never) to 1: also mark dark hairlines, fine brushwork included."
        ),
    ] = 0,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda, cuda:N or mps. Default: the best available.")
    ] = None,
) -> None:
    """Propose a mask for IMAGE from a few examples, and write an overlay to review it."""
    import numpy as np

    from muralinpaint.detection.api import make_proposal
    from muralinpaint.detection.overlay import draw_overlay
    from muralinpaint.io.encoding import encode_image
    from muralinpaint.io.image_data import ImageData
    from muralinpaint.io.pictures import open_image
    from muralinpaint.io.rasters import cache_raster, count_nonzero, map_rasters

    mask_path = output or image.with_name(f"{image.stem}-proposed-mask.png")
    overlay_path, limit = get_sidecar_path(mask_path, "overlay.png"), _parse_region(region)
    if mask_path.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise OutputError(f"Cannot write {mask_path}: expected a .png, .tif or .tiff suffix.")
    inputs = [path for path in (image, examples, limit) if isinstance(path, Path)]
    for path in (mask_path, overlay_path):
        check_not_input(path, inputs)
    transaction = OutputTransaction(mask_path)
    if output is None and mask_path.exists() and not transaction.is_unmodified(mask_path):
        raise OutputError(
            f"{mask_path} exists and may hold corrections: choose another path with -o."
        )
    transaction.check_destinations([mask_path, overlay_path])
    plaster_points, paint_points = (
        [(x, y) for x, y in flags.parse_integer_tuples(texts, "X,Y")] for texts in (plaster, paint)
    )
    boxes: list[Any] = flags.parse_integer_tuples(box, _BOX_FORMAT)
    source = open_image(image, "image")
    proposal = make_proposal(
        source,
        plaster_points,
        paint=paint_points,
        boxes=boxes,
        examples=examples,
        region=limit,
        method=method,
        sensitivity=sensitivity,
        tolerance=tolerance,
        cracks=cracks,
        device=device,
    )
    marks = cache_raster(proposal)
    outputs = {
        mask_path: map_rasters(lambda window: window[..., None] * np.uint8(255), marks),
        overlay_path: draw_overlay(source, marks, plaster_points, paint_points),
    }
    with transaction.begin():
        for path, pixels in outputs.items():
            encode_image(transaction.stage(path), ImageData(pixels, pixels.shape), path.suffix)
    coverage = count_nonzero(marks) / (source.size[0] * source.size[1])
    typer.echo(
        f"{mask_path}: {coverage:.1%} is marked. Paint can look like damage: review {overlay_path}."
    )
