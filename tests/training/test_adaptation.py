import numpy as np
import pytest
from support import (
    TINY_CONFIG,
    compute_hole_rmse,
    make_flaking_mask,
    make_mural,
    make_recipe,
    write_files,
)

import muralinpaint as mi
from muralinpaint.cli import app
from muralinpaint.training import adaptation


@pytest.fixture(scope="module")
def truth_and_mask():
    truth, mask = make_mural(192, 192), make_flaking_mask((192, 192), coverage=0.08)
    return truth, mask


def test_adapting_improves_the_fill_of_the_real_damage(image_directory, truth_and_mask, tmp_path):
    truth, mask = truth_and_mask
    recipe = make_recipe(model={**TINY_CONFIG, "conditioners": [], "grain": None})
    undertrained = mi.train(image_directory, recipe, tmp_path, progress=False)
    before = undertrained(truth, mask).image
    adapted = mi.adapt(truth * ~mask[..., None], mask, undertrained, images=2000)
    assert adapted.adaptation["improved"]
    assert compute_hole_rmse(adapted(truth, mask).image, truth, mask) < 0.97 * compute_hole_rmse(
        before, truth, mask
    )
    assert np.array_equal(undertrained(truth, mask).image, before)


def test_adapting_trains_on_neither_damaged_nor_held_out_pixels(
    tiny_pipeline, truth_and_mask, monkeypatch
):
    (truth, mask), datasets, iter_batches = truth_and_mask, [], adaptation.TrainStep.iter_batches
    monkeypatch.setattr(
        adaptation.TrainStep,
        "iter_batches",
        lambda self, dataset, *args: datasets.append(dataset) or iter_batches(self, dataset, *args),
    )
    excluded = adaptation._select_holdout(truth * ~mask[..., None], mask, 0)[1]
    assert 0 < (excluded & ~mask).mean() < 0.07
    for image in (truth, np.where(excluded[..., None], 255 - truth, truth)):
        mi.adapt(image, mask, tiny_pipeline, images=1)
    first, second = (dataset.image_sampler.images[0] for dataset in datasets)
    assert np.array_equal(first.pixels, second.pixels)
    assert np.array_equal(first.unknown, excluded)


def test_adapting_keeps_the_original_weights_if_the_score_falls(truth_and_mask, monkeypatch):
    def corrupt_weights(self, *_):
        self.ema_model.unet.head.bias += 0.5
        return {}, 1.0

    monkeypatch.setattr(adaptation.TrainStep, "step", corrupt_weights)
    adapted = mi.adapt(*truth_and_mask, images=1)
    assert (adapted.adaptation["improved"], adapted.adaptation["gain"] < -0.5) == (False, True)
    assert np.array_equal(adapted(*truth_and_mask).image, mi.restore(*truth_and_mask).image)


def test_the_adapt_command_writes_a_model_and_overwrites_none(truth_and_mask, tmp_path, capsys):
    write_files(tmp_path, {"wall.png": truth_and_mask[0], "mask.png": truth_and_mask[1]})
    arguments = [
        "adapt",
        tmp_path / "wall.png",
        tmp_path / "mask.png",
        "-o",
        tmp_path / "model",
        "--minutes=1e-6",
    ]
    app(list(map(str, arguments)), standalone_mode=False)
    assert "original weights" in capsys.readouterr().out
    assert mi.load(tmp_path / "model").manifest.runs == mi.load().manifest.runs
    with pytest.raises(mi.OutputError, match="already holds a model"):
        app(list(map(str, arguments)), standalone_mode=False)
