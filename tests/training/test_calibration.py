from functools import partial

import numpy as np
import pytest
import torch
from support import (
    make_mural,
    make_recipe,
)

import muralinpaint as mi
from muralinpaint.restoration.tile_stages import TileStages, get_default_sampling
from muralinpaint.runtime.policy import choose_runtime
from muralinpaint.training import calibration
from muralinpaint.training.calibration import _fit_coefficients, _Observations
from muralinpaint.training.data.crop_dataset import build_simulator_mixture
from muralinpaint.training.data.images import ImageSampler, TrainingImage
from muralinpaint.training.recipe import ValidationConfig
from muralinpaint.training.validation import make_tile_batch, make_validation_batches


def test_the_fit_recovers_known_coefficients():
    rng = np.random.default_rng(0)
    cue = rng.normal(size=50_000)
    deviation = rng.uniform(0, 0.08, len(cue))
    error = rng.exponential(np.hypot(np.exp(-3 + 0.7 * cue), deviation))
    cues = {"constant": np.ones_like(cue), "cue": cue, "uniform": 0 * cue - 6}
    cues = {name: torch.from_numpy(values) for name, values in cues.items()}
    fitted = _fit_coefficients([_Observations(cues, *map(torch.from_numpy, (deviation, error)))])
    assert fitted == pytest.approx({"constant": -3, "cue": 0.7}, abs=0.02)


def test_training_calibrates_what_it_writes(image_directory, tmp_path, mask):
    recipe = make_recipe(validation={"crop": 96, "cases": 20})
    trained = mi.train(image_directory, recipe, tmp_path, progress=False)
    truth = make_mural(*mask.shape, seed=9)
    result = trained(truth, mask, samples=3)
    error = np.abs(result.image - truth.astype(float))[mask].mean()
    assert result.record["calibrated"] and result.uncertainty[mask].mean() == pytest.approx(
        error, rel=0.5
    )
    assert not trained(truth, mask, samples=3, steps=2).record["calibrated"]


def test_any_model_can_be_calibrated(image_directory, image, mask, monkeypatch):
    monkeypatch.setattr(
        calibration,
        "ValidationConfig",
        partial(ValidationConfig, crop=96, cases=20),
    )
    biased = mi.wrap(lambda image, mask: image / 255 + 0.25)
    before, after = (
        each(image, mask, samples=2) for each in (biased, mi.calibrate(image_directory, biased))
    )
    error = np.abs(after.image - image.astype(float))[mask].mean()
    assert abs(after.uncertainty[mask].mean() - error) < 0.5 * abs(
        before.uncertainty[mask].mean() - error
    )


@pytest.mark.parametrize("fixture_name", ["tiny_pipeline", "tiny_paper_pipeline"])
def test_sample_counts_share_network_calls_and_equal_separate_runs(fixture_name, request, no_grad):
    model, device = request.getfixturevalue(fixture_name).model, torch.device("cpu")
    sampler = ImageSampler([TrainingImage("image", make_mural(96, 96))])
    simulator = build_simulator_mixture([{"name": "lacunae"}], None)
    config = ValidationConfig(cases=2, crop=64)
    (batch,) = make_validation_batches(sampler, simulator, ["lines"], config, device)
    tiles, calls = make_tile_batch(batch, ["lines"]), []
    make_stages = partial(
        TileStages, model, choose_runtime(device, "float32"), get_default_sampling(model)
    )
    with model.unet.register_forward_hook(lambda *_: calls.append(1)):
        shared = make_stages(4).run_for_counts(tiles, (2, 4))
    assert len(calls) == 4 * model.defaults.steps
    for count, actual in zip((2, 4), shared, strict=True):
        expected = make_stages(count).run(tiles)
        torch.testing.assert_close(actual.estimates, expected.estimates, atol=0, rtol=0)
        torch.testing.assert_close(actual.images, expected.images[-1:], atol=0, rtol=0)
