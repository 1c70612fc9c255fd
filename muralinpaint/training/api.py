"""The functions `train` and `calibrate`."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from muralinpaint.conditioners.base import Conditioner
from muralinpaint.errors import OutputError
from muralinpaint.io.files import check_directory_writable, to_path
from muralinpaint.io.pairing import find_dataset_images
from muralinpaint.options import DEFAULT_MODEL, Polarity
from muralinpaint.pipelines.api import Model, resolve_pipeline
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.pipelines.serialization import serialize_config
from muralinpaint.registry import Spec
from muralinpaint.training.checkpoint import read_recipe_format
from muralinpaint.training.initialization import build_initial_model, check_fine_tunable
from muralinpaint.training.recipe import RecipeSource, read_recipe
from muralinpaint.training.run_directory import check_run_directory

_DEFAULT_RECIPE = "fine-tune"


def train(
    folder: str | os.PathLike[str],
    recipe: RecipeSource | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    start_from: Model | None = None,
    conditioners: Sequence[Spec | Conditioner] = (),
    images: int | None = None,
    minutes: float | None = None,
    damage: Polarity | None = None,
    log_with: Sequence[str] = (),
    progress: bool = True,
    device: str | torch.device | None = None,
) -> Pipeline:
    """Trains or fine-tunes a model on a directory of images.

    Args:
        folder: The image directory, which is searched recursively.
        recipe: A TOML file, a bundled recipe's name, or a dict. Default: "fine-tune".
        output: The run directory, which is also a model directory. A run that it already holds is
            resumed. Default: runs/RECIPE.
        start_from: The model to take initial weights from, in place of the recipe's.
        conditioners: Conditioners to attach to the model and train. An instance is copied.
        images: The budget in crops. With `minutes`, it replaces the recipe's budget.
        minutes: The budget in minutes of training steps, which excludes validation.
        damage: The polarity of the masks in `folder`.
        log_with: Names of accelerate's trackers, such as "tensorboard".
        progress: Whether to show a progress bar and status messages.
        device: Where to train, and where the returned pipeline runs. Default: the fastest.

    Returns:
        The pipeline with the EMA weights that had the best validation score.

    Raises:
        ConfigError: The recipe is invalid, or `output` holds a different run.
        InputError: A file in `folder` is unreadable, or matches no image.
        ModelError: Training diverged.
        OutputError: `output` holds a model or a user's file, or is not writable.
    """
    image_directory, source = to_path(folder), _DEFAULT_RECIPE if recipe is None else recipe
    find_dataset_images(image_directory)
    default_output = Path("runs", "model" if isinstance(source, Mapping) else Path(source).stem)
    output_directory = default_output if output is None else to_path(output)
    check_directory_writable(output_directory)
    if output_directory.resolve() == image_directory.resolve():
        raise OutputError(f"{output_directory} holds the images: choose another output directory.")
    check_run_directory(output_directory)

    overrides: dict[str, Any] = {"run": {}, "data": {"damage": damage} if damage else {}}
    if images is not None or minutes is not None:
        overrides["run"] |= {"images": images, "minutes": minutes}
    if log_with:
        overrides["run"]["log_with"] = [log_with] if isinstance(log_with, str) else log_with
    config = read_recipe(source, overrides, read_recipe_format(output_directory))
    specs = list(conditioners) if isinstance(conditioners, list | tuple) else [conditioners]
    serialized = serialize_config(specs, strict=True)
    config = replace(config, add_conditioners=(*config.add_conditioners, *serialized))

    origin = config.start_from if start_from is None else start_from
    source_pipeline = None if origin is None else resolve_pipeline(origin)
    if source_pipeline is not None:
        name = os.fspath(origin) if isinstance(origin, str | os.PathLike) else source_pipeline.name
        config = replace(config, start_from=name)
        if recipe is None:
            check_fine_tunable(source_pipeline)
    initial = build_initial_model(config, source_pipeline, specs)

    from muralinpaint.training.trainer import Trainer  # matplotlib is slow to import

    Trainer(initial, config, image_directory, output_directory, progress, device).fit()
    pipeline = Pipeline.from_pretrained(output_directory)
    return pipeline if device is None else pipeline.to(device)


def calibrate(
    folder: str | os.PathLike[str],
    model: Model = DEFAULT_MODEL,
    recipe: RecipeSource | None = None,
    *,
    device: str | torch.device | None = None,
) -> Pipeline:
    """Fits a model's uncertainty estimate to its errors on simulated damage.

    Args:
        folder: A directory of images that the model was not trained on.
        model: A zoo name, model directory, Hub id or pipeline. It is not modified.
        recipe: If given, only its validation images are used, with its mask simulators.
        device: Where the model runs. Default: the pipeline's device, or else the fastest.

    Returns:
        A copy of the pipeline, with the coefficients in `manifest.calibration`.

    Raises:
        ConfigError: The recipe is invalid.
        InputError: A file is unreadable, or the images have too few intact pixels.
    """
    from muralinpaint.training.calibration import calibrate_pipeline

    config = read_recipe(_DEFAULT_RECIPE if recipe is None else recipe)
    pipeline = resolve_pipeline(model)
    pipeline = pipeline if device is None else copy.copy(pipeline).to(device)
    return calibrate_pipeline(pipeline, to_path(folder), config, use_all_images=recipe is None)
