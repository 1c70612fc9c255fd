"""The options of a restoration, declared once for the function, the pipelines and the command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from annotated_types import Ge, Le

DEFAULT_MODEL = "dcadif-small"
DEFAULT_TILE, MIN_TILE = 640, 128
GUIDE_OPTIONS = ("lines", "style", "reference", "colors", "prompt")
"""The guides that have options of their own."""
GUIDE_DEPENDENT_OPTIONS = {"guidance": "prompt", "reference_points": "reference"}
"""Options that need a guide which lists them in `GuideKind.options`, with the built-in one."""
UNTRAINED_GUIDES = ("colors", "reference")
"""The built-in guides that apply to any model with a smooth estimate."""

Polarity = Literal["white", "black"]
Labels = list[int | str] | int | str
"""One or more classes of a label image or an annotation file, by number or name."""
Rendering = Literal["mimetic", "neutral", "lowered", "tratteggio"]
SidecarName = Literal["layer", "report", "uncertainty", "candidates"]
"""What can be saved beside a result."""


@dataclass(frozen=True)
class OptionHelp:
    """An option's help, and the type that it has on the command line, if that differs."""

    text: str
    cli_type: Any = None


class MaskOptions(TypedDict, total=False):
    """The options that select the damaged pixels."""

    damage: Annotated[Polarity | None, OptionHelp("The color that marks damage in a mask.")]
    mask_color: Annotated[
        str | tuple[int, int, int] | None,
        OptionHelp(
            "The mask is a copy of the image, painted in this color: red, #ff0000, 255,0,0.", str
        ),
    ]
    labels: Annotated[
        Labels | None,
        OptionHelp("The classes of the mask to use, by name or number. Default: all.", list[str]),
    ]
    grow: Annotated[
        int | None, Ge(0), Le(256), OptionHelp("Also replace this many pixels around each loss.")
    ]
    protect: Annotated[Any, OptionHelp("A mask of paint that must never change.", Path)]
    protect_labels: Annotated[
        Labels | None,
        OptionHelp("The classes of the protect mask to use. Default: all.", list[str]),
    ]


class RenderOptionsDict(TypedDict, total=False):
    """The options that choose among the fills that a model has made, and render them."""

    candidate: Annotated[
        int | None,
        Ge(0),
        OptionHelp("Take this sample, counted from 0. Default: the best estimate."),
    ]
    picks: Annotated[
        Sequence[tuple[int, int, int]] | None,
        OptionHelp("CANDIDATE,X,Y: take that sample for the loss at that pixel.", list[str]),
    ]
    rendering: Annotated[Rendering | None, OptionHelp("How the fill is shown. Default: mimetic.")]
    above: Annotated[
        float | None,
        Ge(0),
        OptionHelp("Use the rendering only where the uncertainty is above this."),
    ]
    stroke: Annotated[
        int | None,
        Ge(1),
        Le(256),
        OptionHelp("The width of tratteggio's strokes. Default: by size."),
    ]


class RuntimeOptions(TypedDict, total=False):
    """The options that control how a model runs."""

    device: Annotated[Any, OptionHelp("cpu, cuda, cuda:1 or mps. Default: the fastest.", str)]
    precision: Annotated[
        Literal["float32", "bfloat16", "float16", "int8"] | None,
        OptionHelp("Precision inside the network. Default: the device's fastest."),
    ]
    compile: Annotated[
        bool | None, OptionHelp("Compile the network: minutes of warm-up, for long GPU jobs.")
    ]


class Options(MaskOptions, RenderOptionsDict, RuntimeOptions, total=False):
    """Leaving an option out, or passing None, gives its default."""

    faded: Annotated[
        Any, OptionHelp("A mask of faded or stained paint, to retone and not replace.", Path)
    ]
    faded_labels: Annotated[
        Labels | None, OptionHelp("The classes of the faded mask to use. Default: all.", list[str])
    ]
    lines: Annotated[Any, OptionHelp("A drawing of all or part of the loss, dark on light.", Path)]
    style: Annotated[Any, OptionHelp("A similar image, from which fine texture is copied.", Path)]
    reference: Annotated[
        Any, OptionHelp("Another image of this wall, or a directory to search for one.", Path)
    ]
    reference_points: Annotated[
        Sequence[tuple[tuple[float, float], tuple[float, float]]] | None,
        OptionHelp("X,Y,REFERENCE_X,REFERENCE_Y: a point in both images; repeatable.", list[str]),
    ]
    colors: Annotated[Any, OptionHelp("Dabs or washes of color on a transparent layer.", Path)]
    prompt: Annotated[str | None, OptionHelp("What was lost, such as 'red ochre'.")]
    guides: Annotated[Mapping[str, Any] | None, OptionHelp("Any guide, as NAME=FILE.", list[str])]
    seed: Annotated[
        int | None, Ge(0), OptionHelp("The same seed gives the same result. Default: 0.")
    ]
    samples: Annotated[
        int | None,
        Ge(1),
        Le(64),
        OptionHelp("The number of candidates; several give uncertainty. Default: 1."),
    ]
    steps: Annotated[int | None, Ge(1), OptionHelp("Denoising steps. Default: the model's own.")]
    scheduler: Annotated[
        str | Mapping[str, Any] | None,
        OptionHelp("ddim, dpm++ or the name of a diffusers scheduler class. Default: ddim.", str),
    ]
    texture: Annotated[
        float | None, Ge(0), Le(2), OptionHelp("Synthesized detail, 0 (smooth) to 2. Default: 1.")
    ]
    guidance: Annotated[
        float | None,
        Ge(0),
        Le(30),
        OptionHelp("How strongly a prompt acts. Default: the model's own."),
    ]
    tile: Annotated[
        int | None,
        Ge(MIN_TILE),
        OptionHelp(f"The longest side that a model sees. Default: {DEFAULT_TILE}."),
    ]
    batch: Annotated[
        int | None, Ge(1), OptionHelp("The most tiles that run at once. Default: by their size.")
    ]
    progress: Annotated[bool | None, OptionHelp("Show a progress bar. Default: on a terminal.")]


def get_tqdm_disable(progress: bool | None) -> bool | None:
    """The `progress` option as tqdm's `disable`, whose None also means only on a terminal."""
    return None if progress is None else not progress
