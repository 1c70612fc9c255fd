"""`train` on a user's directory, as a function and as a command."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support import (
    CONDITIONER_CONFIG,
    make_flaking_mask,
    make_fractal_image,
    make_mural,
    make_recipe,
    run_cli_distributed,
    write_files,
)

import muralinpaint as mi
from muralinpaint.cli import app
from muralinpaint.evaluation.plots import plot_history
from muralinpaint.training import run_logger, validation
from muralinpaint.training.data.preparation import prepare_dataset
from muralinpaint.training.recipe import DataConfig, ValidationConfig

RECIPE = """
losses = [{name = "residual-rms"}, {name = "image-rms"}]
data = {crop = 32, drop_duplicates = false}
validation = {crop = 32, cases = 2}
run = {warmup = 0, precision = "float32", optimizer = "adamw", checkpoint_every = 8, batch = %d}
"""


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wal-mask.png": make_flaking_mask((64, 64))}, "matches none"),
        (
            {
                "wall-mask.png": make_flaking_mask((64, 64)),
                "masks/wall.png": make_flaking_mask((64, 64)),
            },
            "Both",
        ),
        ({"wall-mask.png": ~make_flaking_mask((64, 64))}, r"wall-mask\.png.*inverted"),
        ({"wall-lines.png": ~make_flaking_mask((64, 32))}, r"wall-lines\.png.*proportions"),
        ({"wall.txt": b"ocre br\xfbl\xe9"}, "UTF-8"),
        ({"damage.png": make_flaking_mask((64, 64))}, "looks like a mask"),
        ({"wall-mask.xcf": b"gimp xcf v011\0"}, r"wall-mask\.xcf"),
        ({"wall.txt": b"red " * 300}, "limit"),
        ({"cut.png": b"\x89PNG"}, r"cut\.png"),
    ],
)
def test_a_bad_file_is_named_before_anything_is_written(tmp_path, files, message):
    write_files(tmp_path / "in", {"wall.png": make_mural(64, 64), **files})
    with pytest.raises(mi.InputError, match=message):
        mi.train(tmp_path / "in", make_recipe(), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_nothing_is_learned_from_marked_pixels(tmp_path, vgg_file):
    losses = [{"name": "residual-rms"}, {"name": "noise-l1"}, {"name": "gram", "weights": vgg_file}]
    weights = []
    for damage_value in (0, 255):
        for seed in range(3):
            mask = make_flaking_mask((80, 80), seed)
            image = np.where(mask[..., None], damage_value, make_fractal_image(80, seed)).astype(
                np.uint8
            )
            write_files(
                tmp_path / f"{damage_value}", {f"{seed}.png": image, f"{seed}-mask.png": mask}
            )
        recipe = make_recipe({"images": 8}, losses=losses)
        trained = mi.train(
            tmp_path / f"{damage_value}", recipe, tmp_path / f"{damage_value}-run", progress=False
        )
        weights.append(trained.model.state_dict())
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_fine_tuning_needs_no_recipe_and_writes_its_reports(tmp_path, monkeypatch, capsys):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.chdir(
        write_files(tmp_path, {f"{seed}.png": make_fractal_image(96, seed) for seed in range(3)})
    )
    monkeypatch.setattr(run_logger, "plot_history", plot_history)
    make_batches = validation.make_validation_batches  # fewer and smaller, to save time
    monkeypatch.setattr(
        validation,
        "make_validation_batches",
        lambda *args: make_batches(*args[:3], ValidationConfig(cases=4, crop=64), args[4]),
    )
    app(["train", ".", "--images", "32", "--log-with", "tensorboard"], standalone_mode=False)
    assert "it started at" in capsys.readouterr().out
    run, shipped = tmp_path / "runs" / "fine-tune", mi.load()
    tuned = mi.load(run)
    trained = load_file(run / "checkpoint.safetensors")
    assert not torch.equal(trained["model/unet.head.weight"], shipped.model.unet.head.weight)
    assert torch.equal(trained["model/grain.head.weight"], shipped.model.grain.head.weight)
    for name in ("curves.png", "samples/000000032.png"):
        assert np.asarray(Image.open(run / name)).std() > 5
    assert "Guides: lines, style." in (run / "README.md").read_text()
    logged = EventAccumulator(str(run / "logs" / "muralinpaint")).Reload()
    assert [event.step for event in logged.Scalars("loss/residual-rms")] == [16, 32]
    assert max(event.value for event in logged.Scalars("validation/hole_psnr")) == pytest.approx(
        tuned.manifest.runs[-1]["hole_psnr"]
    )
    assert prepare_dataset(tmp_path, DataConfig(), ()).report == json.loads(
        (run / "data.json").read_text()
    )


def test_fine_tuning_keeps_the_initial_weights_if_they_score_best(
    image_directory, tmp_path, capsys
):
    recipe = {"extends": "fine-tune", **make_recipe({"learning_rate": 0.05}, model={})}
    tuned = mi.train(image_directory, recipe, tmp_path)
    torch.testing.assert_close(tuned.model.state_dict(), mi.load().model.state_dict())
    assert "No validation beat" in capsys.readouterr().err


def test_frozen_modules_and_the_source_pipeline_are_unchanged(
    tiny_pipeline, image_directory, tmp_path
):
    before = {name: value.clone() for name, value in tiny_pipeline.model.state_dict().items()}
    recipe = make_recipe({"learning_rate": 0.01}, frozen=["unet", "projections.0.bias"])
    after = mi.train(
        image_directory, recipe, tmp_path, start_from=tiny_pipeline, progress=False
    ).model.state_dict()
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert torch.equal(before["projections.0.bias"], after["projections.0.bias"])
    assert changed == {"conditioners", "projections", "grain"}
    torch.testing.assert_close(tiny_pipeline.model.state_dict(), before, atol=0, rtol=0)


def test_a_batch_may_lack_the_guide_of_the_only_trainable_module(
    tiny_pipeline, image_directory, tmp_path
):
    recipe = make_recipe({"batch": 1}, frozen=["unet", "grain", "projections"])
    recipe["model"] = {
        **recipe["model"],
        "conditioners": [{**CONDITIONER_CONFIG, "needs_guide": True}],
    }
    recipe["data"] = {**recipe["data"], "guides": {"lines": 0.2, "style": 0}}
    trained = mi.train(image_directory, recipe, tmp_path, start_from=tiny_pipeline, progress=False)
    before, after = (
        each.model.conditioners[0].sketch[1].weight for each in (tiny_pipeline, trained)
    )
    assert not torch.equal(before, after)


@pytest.mark.parametrize(
    ("model", "message"), [("biharmonic", "nothing to train"), ("dcadif", "untrained")]
)
def test_only_a_trained_compact_model_is_tuned_without_a_recipe(
    image_directory, tmp_path, model, message
):
    with pytest.raises(mi.MuralError, match=message):
        mi.train(image_directory, output=tmp_path, start_from=model)


def make_train_arguments(image_directory, pipeline, directory, batch, images):
    pipeline.save_pretrained(directory / "start")
    (directory / f"{batch}.toml").write_text(RECIPE % batch)
    options = {
        "recipe": directory / f"{batch}.toml",
        "start-from": directory / "start",
        "images": images,
    }
    return [
        "train",
        str(image_directory),
        *(f"--{name}={value}" for name, value in options.items()),
    ]


def test_two_processes_equal_one_with_twice_the_batch(image_directory, tiny_pipeline, tmp_path):
    app(
        [
            *make_train_arguments(image_directory, tiny_pipeline, tmp_path, 4, 24),
            "-o",
            tmp_path / "one",
        ],
        standalone_mode=False,
    )
    process = run_cli_distributed(
        *make_train_arguments(image_directory, tiny_pipeline, tmp_path, 2, 24),
        "-o",
        tmp_path / "two",
    )
    assert process.stdout.count("on the validation images") == 1, process.stderr
    one, two, start = (
        torch.cat(
            [w.flatten().float() for w in load_file(tmp_path / n / "weights.safetensors").values()]
        )
        for n in ("one", "two", "start")
    )
    assert (one - two).norm() < 0.02 * (one - start).norm()


def test_a_killed_run_resumes_to_the_same_weights(image_directory, tiny_pipeline, tmp_path):
    arguments = make_train_arguments(image_directory, tiny_pipeline, tmp_path, 4, 160)
    process = subprocess.Popen(
        [sys.executable, "-m", "muralinpaint", *arguments, "-o", tmp_path / "killed"]
    )
    checkpoint, sizes = tmp_path / "killed" / "checkpoint.safetensors", set()
    # The file grows once it holds the optimizer's state.
    while len(sizes) < 2 or max(sizes) < 1.5 * min(sizes):
        assert process.poll() is None
        sizes |= {checkpoint.stat().st_size} if checkpoint.exists() else set()
        time.sleep(0.002)
    process.kill()
    process.wait()
    assert not (tmp_path / "killed" / "weights.safetensors").exists()
    for name in ("killed", "uninterrupted"):
        app([*arguments, "-o", tmp_path / name], standalone_mode=False)
    torch.testing.assert_close(
        load_file(checkpoint),
        load_file(tmp_path / "uninterrupted" / checkpoint.name),
        atol=0,
        rtol=0,
    )
