"""The entries of the built-in models."""

from pathlib import Path

from muralinpaint.zoo.entries import ModelEntry

_DIRECTORY = Path(__file__).parent

DCADIF_SMALL = ModelEntry(
    _DIRECTORY / "dcadif-small",
    "The default: a compact DCADif.",
    ("colors", "lines", "reference", "style"),
    2_100_000,
    "apache-2.0",
    "trained on murals; in the package",
)
FEDR_SMALL = ModelEntry(
    _DIRECTORY / "fedr-small",
    "A compact FEDR.",
    ("colors", "prompt", "reference"),
    4_310_000,
    "apache-2.0",
    "trained on murals; in the package",
)
DCADIF = ModelEntry(
    _DIRECTORY / "dcadif",
    "DCADif at the paper's size: untrained.",
    ("lines", "style"),
    560_600_000,
    origin="no weights",
    trained=False,
)
FEDR = ModelEntry(
    _DIRECTORY / "fedr",
    "FEDR at full size. Until fine-tuned, it equals Stable Diffusion 1.5 inpainting.",
    ("prompt",),
    1_283_100_000,
    "creativeml-openrail-m",
    "stable-diffusion-v1-5/stable-diffusion-inpainting, on the Hub",
)
BIHARMONIC = ModelEntry(
    _DIRECTORY / "biharmonic",
    "A smooth fill, as a baseline.",
    (),
    0,
    "bsd-3-clause",
    "scikit-image",
)
