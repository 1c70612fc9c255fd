"""The function `adapt`: fine-tuning on the intact pixels of one image."""

import copy
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from muralinpaint.config import validate_and_call
from muralinpaint.errors import InputError
from muralinpaint.evaluation.api import build_methods, run_cases
from muralinpaint.evaluation.cases import Case
from muralinpaint.evaluation.mask_transfer import TransferredMask, transfer_masks
from muralinpaint.evaluation.scorer import Scorer
from muralinpaint.evaluation.statistics import compute_mean_and_ci
from muralinpaint.io.colour import to_erased_rgb8
from muralinpaint.io.pictures import ImageSource
from muralinpaint.io.rasters import to_array
from muralinpaint.options import DEFAULT_MODEL, MaskOptions, get_tqdm_disable
from muralinpaint.pipelines.api import Model, resolve_pipeline
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.restoration.request import read_request
from muralinpaint.training.data.crop_dataset import CropDataset, build_simulator_mixture
from muralinpaint.training.data.images import ImageSampler, TrainingImage, fill_masked_pixels
from muralinpaint.training.distributed import is_launched_distributed
from muralinpaint.training.initialization import build_initial_model, check_fine_tunable
from muralinpaint.training.loop import run_training_loop
from muralinpaint.training.progress import Budget, Progress
from muralinpaint.training.recipe import read_recipe
from muralinpaint.training.train_step import TrainStep

_MIN_HOLDOUT_CASES, _MAX_HOLDOUT_CASES = 4, 24
_HOLDOUT_FRACTION = 0.05
_CONFIDENCE = 0.9
"""Two-sided, so weights with no true gain are accepted with a probability of at most 5%."""


def _select_holdout(
    rgb: np.ndarray, damage: np.ndarray, seed: int
) -> tuple[list[TransferredMask], np.ndarray]:
    """Returns masks transferred onto intact pixels, and the pixels that training must exclude."""
    holdout, excluded = list[TransferredMask](), damage.copy()
    remaining_pixels = _HOLDOUT_FRACTION * np.count_nonzero(~damage)
    for transfer in transfer_masks(rgb, damage, 2 * _MAX_HOLDOUT_CASES, seed):
        pixel_count = np.count_nonzero(transfer.mask)
        is_affordable = pixel_count <= remaining_pixels and len(holdout) < _MAX_HOLDOUT_CASES
        if is_affordable or len(holdout) < _MIN_HOLDOUT_CASES:
            excluded[transfer.box.slices] |= transfer.mask
            holdout.append(transfer)
            remaining_pixels -= pixel_count
    if len(holdout) < _MIN_HOLDOUT_CASES or excluded.mean() > 0.95:
        raise InputError(
            f"The image has too little intact paint to adapt to: mask covers {damage.mean():.0%}."
        )
    return holdout, excluded


def _compute_hole_psnrs(
    pipeline: Pipeline, cases: Sequence[Case], device: torch.device
) -> np.ndarray:
    methods = build_methods({"": pipeline}, {"device": device})
    rows = run_cases(cases, methods, Scorer(["psnr"], cases, device), "trial", False)
    return np.array([row["hole_psnr"] for row in rows])


def adapt(
    image: ImageSource,
    mask: ImageSource,
    model: Model = DEFAULT_MODEL,
    *,
    minutes: float | None = None,
    images: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
    device: str | torch.device | None = None,
    **mask_options: Unpack[MaskOptions],
) -> Pipeline:
    """Fine-tunes a copy of a model on the intact pixels of one image.

    Args:
        image: The damaged image, as `restore` takes it.
        mask: Its damage, as `restore` takes it.
        model: A trained one-step model: a zoo name, model directory, Hub id or pipeline.
        minutes: The total time, including scoring. Default: 2, unless `images` is given.
        images: A budget in crops, which makes the weights reproducible.
        seed: Determines the crops and the held-out pixels.
        progress: Whether to show a progress bar. Default: on a terminal.
        device: Where to train. Default: the pipeline's device, or else the fastest.
        **mask_options: The options of `restore` that say how to read `mask`.

    Returns:
        A new pipeline. It has the original weights unless the hole PSNR of held-out pixels rose
        significantly. Its `adaptation` has "improved", and the "gain" and its "margin" in dB.

    Raises:
        ConfigError: `model` is not a trained one-step model.
        InputError: An input is invalid, or too few pixels are intact.
    """
    if is_launched_distributed():
        raise InputError("adapt runs in one process: start it without a launcher.")
    start_time = time.monotonic()
    limits = {} if minutes is None and images is None else {"minutes": minutes, "images": images}
    recipe = read_recipe("adapt", {"run": {**limits, "seed": seed}})
    request = read_request(image, mask, validate_and_call(MaskOptions, mask_options, "adapt"))
    damage = to_array(request.mask)
    rgb = to_erased_rgb8(request.image, damage)
    holdout, excluded = _select_holdout(rgb, damage, seed)
    original = resolve_pipeline(model)
    check_fine_tunable(original)
    cases = [transfer.make_case(rgb, damage, str(index)) for index, transfer in enumerate(holdout)]
    sampler = ImageSampler([TrainingImage("image", fill_masked_pixels(rgb, excluded), excluded)])
    simulator = build_simulator_mixture(recipe.masks, Path())
    dataset = CropDataset(sampler, simulator, recipe.data, {}, seed)
    device = original.device if device is None else device
    train_step = TrainStep(build_initial_model(recipe, original).model, recipe, device)
    device = train_step.runtime.device

    scoring_start_time = time.monotonic()
    psnrs_before = _compute_hole_psnrs(original, cases, device)
    training_start_time = time.monotonic()
    # The second scoring will take as long as the first.
    overhead = (training_start_time - start_time) + (training_start_time - scoring_start_time)
    budget = Budget(recipe.run.images, recipe.run.minutes and 60 * recipe.run.minutes - overhead)
    state = Progress()
    run_training_loop(train_step, dataset, state, budget, get_tqdm_disable(progress))

    adapted = copy.copy(original)
    adapted.model = train_step.ema_model.half().float()  # as it will be stored
    psnrs_after = _compute_hole_psnrs(adapted, cases, device) if state.images else psnrs_before
    gain, margin = compute_mean_and_ci(
        list(psnrs_after - psnrs_before), [case.name for case in cases], _CONFIDENCE
    )
    assert gain is not None and margin is not None
    run = {
        "images": state.images,
        "hours": (time.monotonic() - training_start_time) / 3600,
        "hole_psnr": float(psnrs_after.mean()),
        "start_psnr": float(psnrs_before.mean()),
    }
    adapted.adaptation = {"improved": gain > margin, "gain": gain, "margin": margin, **run}
    if gain > margin:
        adapted.manifest = replace(original.manifest, runs=(*original.manifest.runs, run))
        adapted.name, adapted.card, adapted.origin = f"{original.name}-adapted", None, None
    else:
        adapted.model = copy.deepcopy(original.model)
    return adapted
