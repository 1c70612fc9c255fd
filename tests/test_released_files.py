"""Files that 0.1.0 stored still open. data/release-0.1/generate.py wrote them.

Most stored keys are Python names that are serialized implicitly, so a rename can break these.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file

import muralinpaint as mi
from muralinpaint.training.recipe import read_recipe

INPUTS = "images/bands.png", "masks/bands.png"


@pytest.fixture(autouse=True)
def copy_stored_files(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "data/release-0.1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_checkpoint_progress():
    with safe_open("run/checkpoint.safetensors", "pt") as file:
        return json.loads(file.metadata()["run"])["progress"]


def compute_median_difference(result, path):
    """In 8-bit units, over the hole. It is 3 if the UNet's output is lost.

    The median ignores the minority of pixels that stages added since 0.1.0 adjust.
    """
    return np.median(np.abs(result.image.astype(int) - np.asarray(Image.open(path)))[result.mask])


def test_recipe_keeps_its_values():
    recipe = read_recipe("recipe.toml")
    assert (recipe.pipeline, recipe.licence) == ("dcadif", "apache-2.0")
    assert (recipe.data.crop, recipe.data.guides) == (32, {"lines": 0.5, "style": 0.5})
    assert (recipe.validation.cases, recipe.validation.crop) == (2, 32)
    assert (recipe.run.images, recipe.run.batch, recipe.run.ema_half_life) == (64, 4, 8)


@pytest.mark.parametrize("directory", ["model", "run"])
def test_model_directory_restores_the_stored_pixels(directory):
    pipeline = mi.load(directory)
    assert {"lines", "style"} <= set(pipeline.guides)
    result = pipeline(*INPUTS, precision="float32", texture=0)
    assert compute_median_difference(result, "records/smooth.png") <= 1


def test_model_directory_is_saved_with_the_same_keys_and_values():
    mi.load("model").save_pretrained("copy")
    assert (
        read_json("model/muralinpaint.json").items() <= read_json("copy/muralinpaint.json").items()
    )
    actual, expected = (load_file(f"{name}/weights.safetensors") for name in ("copy", "model"))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_checkpoint_resumes():
    history, progress = read_json("run/history.json"), read_checkpoint_progress()
    data_report = read_json("run/data.json")
    mi.train("images", "recipe.toml", "run", images=72, progress=False)

    resumed = read_json("run/history.json")
    assert resumed["losses"][:-2] == history["losses"]
    assert [entry["images"] for entry in resumed["losses"][-2:]] == [68, 72]
    assert resumed["validation"][0] == history["validation"][0]
    assert progress.keys() <= read_checkpoint_progress().keys()
    assert data_report.items() <= read_json("run/data.json").items()


@pytest.mark.parametrize("name", ["smooth.png", "tratteggio.png"])
def test_record_replays_with_the_same_keys(name):
    stored = read_json(f"records/{name}.record.json")
    result = mi.replay(f"records/{name}.record.json").result
    if name == "tratteggio.png":  # its strokes have other shapes now, and the same mean color
        difference = result.image.astype(int) - np.asarray(Image.open(f"records/{name}"))
        assert np.abs(difference[result.mask].mean(0)).max() <= 3
    else:
        assert compute_median_difference(result, f"records/{name}") <= 1
    assert stored["settings"].items() <= result.record["settings"].items()

    record = read_json(f"{result.save('replayed.png')}.record.json")
    assert stored.keys() <= record.keys()
    assert stored["output"].keys() <= record["output"].keys()
    for key in ("weights_sha256", "configuration_sha256", "replaced_pixels", "replaced_share"):
        assert record[key] == stored[key]


def test_evaluation_report_opens_and_is_saved_with_the_same_keys():
    stored = read_json("evaluation/blind.json")
    evaluation = mi.Evaluation(*(stored[key] for key in ("protocol", "guides", "rows", "settings")))
    assert evaluation.methods == ["biharmonic", "model"]
    expected = {**stored, "muralinpaint": mi.__version__}
    assert expected.items() <= read_json(evaluation.save("copy")).items()
    for name in ("blind-cases.csv", "blind-summary.csv"):
        assert read_csv(f"copy/{name}") == read_csv(f"evaluation/{name}")


def test_new_evaluation_has_the_stored_columns():
    shutil.copytree("images", "dataset/truth")
    shutil.copytree("masks", "dataset/masks")
    stored = read_json("evaluation/blind.json")
    (row,) = mi.evaluate("dataset", "biharmonic", metrics=["psnr", "ssim"]).rows
    assert {**row, "ms": 0} == pytest.approx({**stored["rows"][0], "ms": 0}, abs=0.01)
