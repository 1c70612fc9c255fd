"""The expected error of a fill: a fitted function of a few cues, combined with its texture."""

from collections.abc import Mapping

import torch
from torch import Tensor

from muralinpaint.features.filters import (
    compute_weighted_mean,
    gaussian_blur,
    masked_blur,
    pyramid_blur,
)
from muralinpaint.features.grain import GRAIN_SIGMA
from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.restoration.tile_batch import TileBatch
from muralinpaint.restoration.tile_stages import TileFills

type Coefficients = Mapping[str, float]
"""By cue name. The names are stored in a model's manifest."""

CALIBRATED_SAMPLE_COUNTS = (2, 4, 8)
"""Any other number of samples uses the coefficients of the next lower one."""

DEFAULT_COEFFICIENTS: Coefficients = {
    "constant": -0.39,
    "rough": 0.74,
    "busy": 0.32,
    "inside": 1.38,
    "deep": 0.1,
}
"""For an uncalibrated model: from the image and the mask alone, fitted for a smooth fill."""

_LOG_OFFSET = 0.5 / 255
_MAX_ERROR = 0.5


def _compute_magnitude(difference: Tensor) -> Tensor:
    return difference.abs().mean(1, keepdim=True)


def compute_cues(batch: TileBatch, fills: TileFills) -> dict[str, Tensor]:
    """Returns one-channel maps that predict the error of the best estimate before texture."""
    hole, (*candidates, best) = batch.scene.mask, fills.estimates
    structure = gaussian_blur(best, GRAIN_SIGMA)
    deviations = torch.stack([gaussian_blur(each, GRAIN_SIGMA) for each in candidates])
    std = (deviations - deviations.mean(0)).square().mean((0, 2))[:, None].sqrt()
    contrast = _compute_magnitude(structure - pyramid_blur(best, 4))
    roughness = masked_blur(_compute_magnitude(best - structure), 1 - hole, 2)
    surrounding = fill_smoothly(torch.cat([roughness, masked_blur(contrast, 1 - hole, 3)], 1), hole)
    magnitudes = {
        "spread": masked_blur(std, hole, 1.5),
        "spread nearby": masked_blur(std, hole, 5),
        "drawn": masked_blur(contrast, hole, 2),
        "rough": surrounding[:, :1],
        "busy": surrounding[:, 1:],
    }
    return {
        "constant": torch.ones_like(hole),
        **{name: (magnitude + _LOG_OFFSET).log() for name, magnitude in magnitudes.items()},
        "inside": gaussian_blur(hole, 2),
        "deep": pyramid_blur(hole, 10),
        **{
            f"guide {name}": gaussian_blur(guide.valid, 2)
            for name, guide in batch.scene.guides.items()
            if batch.guide_kinds[name].aligned
        },
    }


def compute_deviation(image: Tensor, estimate: Tensor, hole: Tensor) -> Tensor:
    """Returns the local mean absolute difference of a returned image from a smooth estimate."""
    return masked_blur(_compute_magnitude(image - estimate), hole, 1.5)


def predict_errors(batch: TileBatch, fills: TileFills, coefficients: Coefficients) -> list[Tensor]:
    """Returns the expected mean absolute RGB error, in [0, 1], of each of `fills.images`.

    An image's deviation from the best smooth estimate is independent of that estimate's error, so
    the two add in quadrature. A cue with no coefficient is ignored.
    """
    cues, hole = compute_cues(batch, fills), batch.scene.mask
    terms = [coefficients[name] * cue for name, cue in cues.items() if name in coefficients]
    smooth_error = torch.stack(terms).sum(0).exp()
    errors = [
        smooth_error.hypot(compute_deviation(image, fills.estimates[-1], hole))
        for image in fills.images
    ]
    if batch.coarse is not None:
        paint, intact = batch.coarse.mosaic.image, 1 - batch.coarse.mosaic.mask
        detail = _compute_magnitude(paint - gaussian_blur(paint, 1.0))
        finest_octave = compute_weighted_mean(detail, intact)
        for index, coarse_error in enumerate(batch.coarse.errors):
            added = compute_deviation(fills.images[index], fills.estimates[index], hole)
            inherited = coarse_error.hypot(finest_octave).hypot(added)
            errors[index] = errors[index].lerp(inherited, batch.coarse.weight)
    return [error.clamp_max(_MAX_ERROR) for error in errors]
