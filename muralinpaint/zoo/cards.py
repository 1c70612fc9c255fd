"""Model cards: generated from the manifest, and never written over a user's README."""

import json
from pathlib import Path

from muralinpaint.io.tables import escape_markdown, format_markdown_table
from muralinpaint.io.transaction import OutputTransaction
from muralinpaint.zoo.manifest import CARD_FILENAME, Manifest

_MARKER = "<!-- Saving a model here rewrites this card. Delete this line to keep your edits. -->"

_CARD_TEMPLATE = """\
---
library_name: muralinpaint
pipeline_tag: image-to-image
tags: [inpainting, mural-restoration]
{licence}---

# A {pipeline} model for muralinpaint

It inpaints damaged murals. A fill is a hypothesis, not evidence of the original.

```python
import muralinpaint as mi

pipe = mi.load(model)  # this repository's id, or this directory
pipe("wall.tif", "damage.png").save("wall-restored.tif")
```

- Guides: {guides}.
- Plugins needed: {plugins}.

## Training

{runs}
"""
_RUNS_PREAMBLE = """\
Each run starts from the one above it, and keeps any terms of its data. Scores are in dB, on
simulated damage in the run's held-out images, so those of two runs are not comparable.

"""


def _format_runs(manifest: Manifest) -> str:
    if not manifest.runs:
        return "It has not been trained with muralinpaint."
    columns = {"images": ",", "hours": ".2f", "hole_psnr": ".2f", "smooth_fill_psnr": ".2f"}
    rows = [
        [
            format(run[key], format_spec) if isinstance(run.get(key), int | float) else ""
            for key, format_spec in columns.items()
        ]
        for run in manifest.runs
    ]
    return _RUNS_PREAMBLE + format_markdown_table(
        ["crops", "hours", "hole PSNR", "smooth fill"], rows
    )


def generate_card(manifest: Manifest, guides: tuple[str, ...]) -> str:
    """Returns a model card in Markdown. It names no training image and no path."""
    plugins = [f"{key} ({package or 'unpackaged'})" for key, package in manifest.plugins.items()]
    return _CARD_TEMPLATE.format(
        licence=f"license: {json.dumps(manifest.licence)}\n" if manifest.licence else "",
        pipeline=escape_markdown(manifest.pipeline),
        guides=escape_markdown(", ".join(guides)) or "none",
        plugins=escape_markdown(", ".join(plugins)) or "none",
        runs=_format_runs(manifest),
    )


def read_card(directory: Path) -> str | None:
    """Returns the directory's card if a user wrote it. A README needs front matter to be one."""
    path = directory / CARD_FILENAME
    text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    is_generated = _MARKER in text and " model for muralinpaint\n" in text
    return text if text.startswith("---") and not is_generated else None


def is_replaceable(path: Path) -> bool:
    """Returns whether a README is absent, or has the marker that allows overwriting it."""
    return not path.exists() or _MARKER.encode() in path.read_bytes()


def stage_card(transaction: OutputTransaction, text: str) -> None:
    """Stages a model directory's card, unless the README there is a user's own."""
    path = transaction.primary_path.with_name(CARD_FILENAME)
    if is_replaceable(path):
        transaction.write_text(path, text if _MARKER in text else f"{text}\n{_MARKER}\n")
