"""`propose_mask`: a draft of a damage mask, for a person to review."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

import numpy as np
from annotated_types import Gt, Le

from muralinpaint.config import Fraction, validate_and_call
from muralinpaint.detection import color, ridges
from muralinpaint.detection.geometry import Corners, Points, Selection, merge_selections
from muralinpaint.detection.prompts import Prompts, parse_prompts
from muralinpaint.detection.regions import Region, load_region, restrict_selection
from muralinpaint.errors import InputError
from muralinpaint.io.colour import to_rgb8
from muralinpaint.io.geometry import Box
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.pictures import ImageSource, open_image
from muralinpaint.io.rasters import LazyRaster, Raster, map_rasters, to_array

if TYPE_CHECKING:
    import torch

Method = Literal["similar", "select", "color"]

_METHOD_ARGUMENTS = {
    "similar": {"paint", "boxes", "examples", "sensitivity", "device"},
    "select": {"paint", "boxes", "device"},
    "color": {"paint", "tolerance"},
}


class _Settings(TypedDict):
    method: Method | None
    sensitivity: Fraction | None
    tolerance: Annotated[float, Gt(0), Le(100)] | None
    cracks: Fraction


def _check_arguments(method: str, passed: set[str], cracks: float) -> None:
    """Rejects a request with nothing to find, and any argument that would have no effect."""
    options = sorted(passed - {"plaster"})
    if not passed & {"plaster", "boxes", "examples"}:
        advice = "pass a few pixels of bare plaster as plaster=[(x, y)], or --plaster X,Y"
        if options:
            raise InputError(f"The option {options[0]!r} needs an example of loss: {advice}.")
        if not cracks:
            raise InputError(f"Damage cannot be told from paint without an example: {advice}.")
    for name in options:
        if name not in _METHOD_ARGUMENTS[method]:
            methods = [key for key, names in _METHOD_ARGUMENTS.items() if name in names]
            expected = " or ".join(map(repr, methods))
            raise InputError(
                f"The option {name!r} does not apply to method={method!r}: it needs {expected}."
            )


def _filter_image(
    rgb: Raster, find_marks: Callable[[np.ndarray], np.ndarray], radius: int
) -> Selection:
    """Applies a local filter one window at a time, even to an array, to bound its memory."""
    windows = LazyRaster(rgb.shape, rgb.dtype, lambda rows, columns: rgb[rows, columns])
    return Selection(Box(0, 0, *rgb.shape[:2]), map_rasters(find_marks, windows, halo=radius))


def _match_sample_colors(rgb: Raster, prompts: Prompts, tolerance: float | None) -> Selection:
    plaster_colors = color.sample_colors(rgb, prompts.plaster)
    find_marks = partial(
        color.match_colors,
        plaster_colors=plaster_colors,
        paint_colors=color.sample_colors(rgb, prompts.paint),
        tolerance=tolerance or color.estimate_tolerance(rgb, plaster_colors),
    )
    return _filter_image(rgb, find_marks, color.RADIUS)


def make_proposal(
    image: ImageData,
    plaster: Points,
    *,
    paint: Points,
    boxes: Sequence[Corners],
    examples: ImageSource | None,
    region: Region | None,
    method: str | None,
    sensitivity: float | None,
    tolerance: float | None,
    cracks: float,
    device: str | torch.device | None,
) -> Raster:
    """Like `propose_mask`, but returns a raster that is computed as it is read."""
    numbers = {"sensitivity": sensitivity, "tolerance": tolerance, "cracks": cracks}
    settings = validate_and_call(_Settings, {"method": method, **numbers}, "propose_mask")
    sensitivity, tolerance = settings["sensitivity"], settings["tolerance"]
    method = method or ("similar" if tolerance is None else "color")
    prompts = parse_prompts(plaster, paint, boxes, image.size)
    optional = dict(examples=examples, sensitivity=sensitivity, tolerance=tolerance, device=device)  # noqa: C408
    passed = {name for name, value in optional.items() if value is not None}
    passed |= {name for name, values in prompts._asdict().items() if values}
    _check_arguments(method, passed, settings["cracks"])
    limit, selections = load_region(region, image), []
    if settings["cracks"]:
        find_marks = partial(ridges.find_cracks, sensitivity=settings["cracks"])
        selections.append(_filter_image(to_rgb8(image), find_marks, ridges.RADIUS))
    if passed and method == "color":
        selections.append(_match_sample_colors(to_rgb8(image), prompts, tolerance))
    elif passed:
        from muralinpaint.detection.detector import DamageDetector

        detector = DamageDetector(image, device=device)
        find_losses = partial(
            detector.find_similar,
            examples=examples,
            region=region,
            sensitivity=0.5 if sensitivity is None else sensitivity,
        )
        detect = detector.select_loss if method == "select" else find_losses
        selections.append(detect(prompts.plaster, paint=prompts.paint, boxes=boxes))
    box = Box(0, 0, *image.size)
    merged = Selection(box, merge_selections(selections, box))
    return merge_selections([restrict_selection(merged, limit, image)], box)


def propose_mask(
    image: ImageSource,
    plaster: Points = (),
    *,
    paint: Points = (),
    boxes: Sequence[Corners] = (),
    examples: ImageSource | None = None,
    region: Region | None = None,
    method: Method | None = None,
    sensitivity: float | None = None,
    tolerance: float | None = None,
    cracks: float = 0,
    device: str | torch.device | None = None,
) -> np.ndarray:
    """Proposes a damage mask from a few examples. Review it: paint can look just like damage.

    Args:
        image: A path, a PIL image, an array or a tensor.
        plaster: (x, y) pixels, each in a loss.
        paint: (x, y) pixels of intact paint.
        boxes: (left, top, right, bottom), each around a loss.
        examples: A mask whose marked regions are examples of loss.
        region: A box or a mask that limits the result. Examples may be outside it.
        method: "similar" finds every loss that resembles the examples, "select" outlines only
            the examples, and "color" matches their colors, with no download. Default: "color" if
            `tolerance` is given, and otherwise "similar".
        sensitivity: For "similar": from 0, which marks the least, to 1. Default: 0.5.
        tolerance: For "color": the largest distance from a sample, in CIELAB. Default: 2 to 6.
        cracks: How readily dark hairlines are marked too, from 0 (never) to 1. This also marks
            fine brush lines.
        device: Where the networks run. Default: the accelerator, or else the CPU.

    Returns:
        A boolean (height, width) array, True on damage.

    Raises:
        InputError: There is no example, or an argument does not fit the image or the method.
        ConfigError: `method` is unknown, or a number is out of range.
        ModelError: The weights cannot be loaded.
    """
    proposal = make_proposal(
        open_image(image, "image"),
        plaster,
        paint=paint,
        boxes=boxes,
        examples=examples,
        region=region,
        method=method,
        sensitivity=sensitivity,
        tolerance=tolerance,
        cracks=cracks,
        device=device,
    )
    return to_array(proposal)
