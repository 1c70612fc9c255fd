import json
import sys

import pytest
import torch
from safetensors.torch import load_file
from support import CONDITIONER_CONFIG, TINY_CONFIG, make_recipe, run_training

import muralinpaint as mi
from muralinpaint.training.train_step import TrainStep


def test_training_learns_and_keeps_its_best_weights(image_directory, tmp_path):
    recipe = make_recipe(
        {"images": 2000, "batch": 8, "learning_rate": 6e-3, "pure_noise": 1},
        model={**TINY_CONFIG, "conditioners": [], "grain": None},
        validation={"crop": 64, "cases": 4, "every": 500},
    )
    best = run_training(image_directory, recipe, tmp_path).manifest.runs[-1]
    history = json.loads((tmp_path / "history.json").read_text())["validation"]
    assert [entry["images"] for entry in history] == [504, 1000, 1504, 2000]
    assert best["score"] == max(entry["score"] for entry in history)
    assert best["hole_psnr"] > best["smooth_fill_psnr"] + 0.2
    assert {w.dtype for w in load_file(tmp_path / "weights.safetensors").values()} == {
        torch.float16
    }


def test_an_interrupted_run_resumes_to_the_same_bits(image_directory, tmp_path, monkeypatch):
    recipe = make_recipe({"images": 32, "checkpoint_every": 8})
    run_training(image_directory, recipe, tmp_path / "uninterrupted")
    step, starts = TrainStep.step, []

    def interrupt_sixth_step(self, batch, images_seen, fraction):
        starts.append(images_seen)
        if len(starts) == 6:
            raise KeyboardInterrupt
        return step(self, batch, images_seen, fraction)

    monkeypatch.setattr(TrainStep, "step", interrupt_sixth_step)
    with pytest.raises(KeyboardInterrupt):
        run_training(image_directory, recipe, tmp_path / "resumed")
    run_training(image_directory, recipe, tmp_path / "resumed")
    assert starts == [0, 4, 8, 12, 16, 20, 16, 20, 24, 28]
    expected, actual = (
        load_file(tmp_path / n / "checkpoint.safetensors") for n in ("uninterrupted", "resumed")
    )
    torch.testing.assert_close(expected, actual, atol=0, rtol=0)


def test_a_time_budget_ends_the_run(image_directory, tmp_path):
    run = run_training(
        image_directory, make_recipe({"images": 10**9, "minutes": 1e-6}), tmp_path
    ).manifest.runs[-1]
    assert run["images"] == 4


def test_a_warm_start_keeps_the_weights_and_may_add_components(
    image_directory, tiny_pipeline, tmp_path
):
    tiny_pipeline.save_pretrained(tmp_path / "first")
    recipe = make_recipe({"learning_rate": 1e-9}, model={"conditioners": [CONDITIONER_CONFIG] * 2})
    second = run_training(
        image_directory, recipe, tmp_path / "second", start_from=tmp_path / "first"
    )
    assert (len(second.manifest.runs), len(second.model.conditioners)) == (2, 2)
    torch.testing.assert_close(
        second.model.unet.state_dict(), tiny_pipeline.model.unet.state_dict()
    )


def test_a_model_or_another_run_is_never_overwritten(image_directory, tiny_pipeline, tmp_path):
    tiny_pipeline.save_pretrained(tmp_path / "model")
    with pytest.raises(mi.OutputError, match="already holds a model"):
        run_training(image_directory, make_recipe(), tmp_path / "model")
    run_training(image_directory, make_recipe(), tmp_path / "run")
    with pytest.raises(mi.ConfigError, match="differs in losses"):
        run_training(image_directory, make_recipe(losses=[{"name": "image-l1"}]), tmp_path / "run")


def test_a_run_that_failed_at_once_can_be_restarted_in_its_directory(image_directory, tmp_path):
    with pytest.raises(mi.ConfigError, match="gradient was zero"):
        run_training(image_directory, make_recipe(losses=[{"name": "matching"}]), tmp_path)
    assert not (tmp_path / "weights.safetensors").exists()
    assert run_training(image_directory, make_recipe(), tmp_path).trained


def test_a_guide_that_training_never_used_is_an_error(image_directory, tmp_path, image, mask):
    trained = run_training(
        image_directory, make_recipe(data={"crop": 32, "guides": {"style": 0}}), tmp_path
    )
    with pytest.raises(mi.InputError, match="not been trained to use the guide 'style'"):
        trained(image, mask, style=image[::-1])


def test_training_does_not_advance_the_global_generator(image_directory, tmp_path):
    before = torch.get_rng_state()
    run_training(image_directory, make_recipe(), tmp_path)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")
def test_workers_change_no_result(image_directory, tmp_path):
    expected, actual = (
        run_training(
            image_directory, make_recipe({"workers": n}), tmp_path / str(n)
        ).model.state_dict()
        for n in (0, 2)
    )
    torch.testing.assert_close(expected, actual, atol=0, rtol=0)
