"""The JSON file that describes a model directory. Nothing in it is ever executed."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from muralinpaint.config import validate_and_call
from muralinpaint.errors import ModelError, summarize_error
from muralinpaint.registry import list_components

FORMAT = 1
MANIFEST_FILENAME, WEIGHTS_FILENAME, CARD_FILENAME = (
    "muralinpaint.json",
    "weights.safetensors",
    "README.md",
)


@dataclass(frozen=True)
class Manifest:
    """A model's pipeline name, configuration and training history."""

    pipeline: str
    config: dict[str, Any] = field(default_factory=dict)
    runs: tuple[dict[str, Any], ...] = ()
    """One entry for each training run, oldest first: images seen, hours, validation scores."""
    plugins: dict[str, str | None] = field(default_factory=dict)
    """The package of each plugin, by "kind/name"; None if `register` was called for it."""
    licence: str | None = None
    """The license of the weights, as a Hub identifier."""
    calibration: dict[str, dict[str, float]] | None = None
    """For each number of samples, the coefficients of the uncertainty estimate."""
    format: int = FORMAT

    def check_plugins(self, model: str) -> None:
        """Raises `ModelError` for a plugin that is neither installed nor registered."""
        for key, package in self.plugins.items():
            kind, _, name = key.partition("/")
            if name not in list_components(kind):
                source = (
                    f"the package {package!r}, which is not installed or lacks it"
                    if package
                    else "the program that trained it: register it again with `register`"
                )
                raise ModelError(
                    f"The model {model!r} needs {name!r} among the {kind}, from {source}."
                )


def read_manifest(directory: Path) -> Manifest:
    """Reads and validates the manifest of a model directory."""
    if (directory / "model_index.json").is_file() and not (directory / MANIFEST_FILENAME).exists():
        return Manifest("fedr", {"base": str(directory.resolve())})  # diffusers' layout
    try:
        data = json.loads((directory / MANIFEST_FILENAME).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ModelError(
            f"Cannot read a model from {directory}: {summarize_error(error)}."
        ) from error
    version = data.get("format") if isinstance(data, dict) else None
    if version != FORMAT:
        raise ModelError(
            f"The model in {directory} has format {version!r}; "
            f"this release reads the integer {FORMAT}."
        )
    manifest = validate_and_call(Manifest, data, "manifest")
    for index, run in enumerate(manifest.runs):
        guides = run.get("guides", [])
        if not isinstance(guides, list) or not all(isinstance(name, str) for name in guides):
            raise ModelError(
                f"In {directory / MANIFEST_FILENAME}, runs[{index}].guides is {guides!r}: "
                "expected a list of names."
            )
    return manifest


def format_manifest(manifest: Manifest) -> str:
    """Returns the text of a manifest file."""
    return json.dumps(asdict(manifest), indent=2) + "\n"
