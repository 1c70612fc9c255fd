"""Fits a model's uncertainty to the errors that it makes on held-out images."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import torch
from torch import Tensor

from muralinpaint.errors import InputError
from muralinpaint.models.base import Inpainter
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.registry import build
from muralinpaint.restoration.tile_stages import TileStages, get_default_sampling
from muralinpaint.restoration.uncertainty import (
    CALIBRATED_SAMPLE_COUNTS,
    compute_cues,
    compute_deviation,
)
from muralinpaint.runtime.policy import Runtime, choose_runtime
from muralinpaint.training.data.crop_dataset import Batch, build_simulator_mixture
from muralinpaint.training.data.images import ImageSampler
from muralinpaint.training.data.preparation import prepare_dataset
from muralinpaint.training.recipe import Recipe, ValidationConfig
from muralinpaint.training.validation import make_tile_batch, make_validation_batches

_PIXELS_PER_BATCH = 8000
_MIN_PIXEL_COUNT = 20_000
_ITERATIONS = 40
_RIDGE = 1e-4


@dataclass(frozen=True)
class _Observations:
    """One value for each sampled pixel of a batch."""

    cues: Mapping[str, Tensor]
    deviation: Tensor
    """Of the returned image from the smooth estimate."""
    error: Tensor


def _fit_coefficients(observations: Sequence[_Observations]) -> dict[str, float]:
    """Fits error = hypot(exp(cues @ coefficients), deviation) by gamma regression."""
    names = list(dict.fromkeys(name for each in observations for name in each.cues))
    columns = {
        name: torch.cat([each.cues.get(name, 0 * each.error) for each in observations])
        for name in names
    }
    # A cue that hardly varies, such as a deterministic model's spread, gets no coefficient.
    names = [name for name in names if name == "constant" or columns[name].std() > 0.05]
    cues = torch.stack([columns[name] for name in names], 1).double()
    error = torch.cat([each.error for each in observations])
    deviation = torch.cat([each.deviation for each in observations]).double()
    coefficients = cues.new_zeros(len(names))
    coefficients[names.index("constant")] = error.mean().clamp_min(1e-4).log()
    hessian = cues.T @ cues / len(cues) + _RIDGE * torch.eye(len(names))
    for _ in range(_ITERATIONS):
        smooth_error = (cues @ coefficients).exp()
        predicted = smooth_error.hypot(deviation)
        residual = (error / predicted - 1).clamp_max(20) * (smooth_error / predicted) ** 2
        coefficients += torch.linalg.solve(hessian, cues.T @ residual / len(cues))
    return dict(zip(names, coefficients.round(decimals=4).tolist(), strict=True))


def _observe_batch(
    stages: TileStages, batch: Batch, guide_names: Sequence[str]
) -> list[_Observations]:
    """Returns the observations for each of `CALIBRATED_SAMPLE_COUNTS`."""
    tiles, mask = make_tile_batch(batch, guide_names), batch.scene.mask
    indices = (mask * (1 - batch.unknown)).flatten().nonzero()[:, 0]
    indices = indices[:: len(indices) // _PIXELS_PER_BATCH + 1]

    def sample_pixels(values: Tensor) -> Tensor:
        return values.flatten()[indices].cpu()

    return [
        _Observations(
            {name: sample_pixels(cue) for name, cue in compute_cues(tiles, fills).items()},
            sample_pixels(compute_deviation(fills.images[-1], fills.estimates[-1], mask)),
            sample_pixels((fills.images[-1] - batch.truth).abs().mean(1)),
        )
        for fills in stages.run_for_counts(tiles, CALIBRATED_SAMPLE_COUNTS)
    ]


@torch.no_grad()
def fit_calibration(
    model: Inpainter, batches: Sequence[Batch], runtime: Runtime
) -> dict[str, dict[str, float]] | None:
    """Returns coefficients by sample count; None if the batches have too few damaged pixels.

    Every other batch is blind. The rest cycle through the pixel-aligned guides.
    """
    if sum((b.scene.mask * (1 - b.unknown)).sum() for b in batches) < _MIN_PIXEL_COUNT:
        return None
    guide_names = dict.fromkeys(name for batch in batches for name in batch.scene.guides)
    aligned = [name for name in guide_names if build("guides", name).aligned]
    selections = [names for name in aligned for names in ((), (name,))] or [()]
    stages = TileStages(model, runtime, get_default_sampling(model), max(CALIBRATED_SAMPLE_COUNTS))
    pairs = zip(batches, cycle(selections), strict=False)
    observations = [_observe_batch(stages, batch, names) for batch, names in pairs]
    return {
        str(count): _fit_coefficients([each[index] for each in observations])
        for index, count in enumerate(CALIBRATED_SAMPLE_COUNTS)
    }


def calibrate_pipeline(
    pipeline: Pipeline, directory: Path, recipe: Recipe, use_all_images: bool
) -> Pipeline:
    """Returns a copy that is calibrated on the recipe's validation images, or on all images."""
    pipeline.check_ready()
    split = prepare_dataset(directory, recipe.data, recipe.validation.pictures)
    image_sampler = ImageSampler(split.validation_images + split.train_images * use_all_images)
    model, device = pipeline.model, pipeline.move_to_device(pipeline.device)
    simulator = build_simulator_mixture(recipe.masks, directory)
    batches = make_validation_batches(
        image_sampler, simulator, pipeline.guides, ValidationConfig(), device
    )
    calibration = fit_calibration(model, batches, choose_runtime(device, None, model.precisions))
    if calibration is None:
        raise InputError(f"The images in {directory} have too little intact paint to calibrate on.")
    calibrated = copy.copy(pipeline)
    calibrated.manifest = replace(pipeline.manifest, calibration=calibration)
    return calibrated
