"""Keeps a text conditioner's `vocabulary` consistent with the captions that it is trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from muralinpaint.conditioners.text import TextConditioner
from muralinpaint.zoo.manifest import Manifest


def set_vocabulary(
    vocabulary: Literal["free", "pigments"], models: Sequence[Any], manifest: Manifest
) -> Manifest:
    """Sets the vocabulary of each model's text conditioners, and returns the updated manifest."""
    for model in models:
        specs = list(getattr(model, "conditioner_specs", ()))
        for index, spec in enumerate(specs):
            if type(conditioner := model.conditioners[index]) is TextConditioner:
                conditioner.vocabulary = vocabulary
                options = {"name": spec} if isinstance(spec, str) else spec
                specs[index] = {**options, "vocabulary": vocabulary}
                manifest = replace(manifest, config={**manifest.config, "conditioners": specs})
    return manifest
