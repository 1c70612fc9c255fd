"""Every bundled recipe and every ablation trains for one step, on a plain directory of images."""

import json
import math
import shutil
import tomllib
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from safetensors.torch import load_file
from support import TINY_PAPER_CONFIG

import muralinpaint as mi
from muralinpaint.training import run_logger
from muralinpaint.training.recipe import BUNDLED_RECIPE_DIRECTORY, read_recipe

ABLATION_DIRECTORY = Path(__file__).parents[1] / "examples/ablations"
ABLATIONS = sorted(ABLATION_DIRECTORY.glob("*.toml"))


@pytest.fixture(scope="module")
def text_encoder_directory(stable_diffusion_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("text")
    for name in ("tokenizer", "text_encoder"):
        shutil.copytree(stable_diffusion_directory / name, directory, dirs_exist_ok=True)
    return directory


@pytest.fixture
def shrink_recipe(vgg_file, stable_diffusion_directory, text_encoder_directory):
    """Reduces sizes, and replaces downloads. The masks and the choice of images are unchanged."""

    def shrink(path):
        recipe = asdict(read_recipe(path))
        for loss in recipe["losses"]:
            loss.pop("max_level", None)
            if loss["name"] in ("gram", "lpips", "perceptual"):
                loss["weights"] = vgg_file
        recipe["data"]["crop"] = 32
        recipe["data"]["guides"] = dict.fromkeys(recipe["data"]["guides"] or (), 1)
        recipe["validation"] |= {"crop": 32, "cases": 2, "lpips_weight": 0, "beat_start": False}
        # Muon takes seconds for a large model in float32.
        recipe["run"] |= {"images": 2, "batch": 2, "precision": "float32", "optimizer": "adamw"}
        if recipe["start_from"] == "dcadif":
            recipe["model"] = TINY_PAPER_CONFIG
        elif recipe["start_from"] == "fedr":
            recipe["start_from"], recipe["model"]["steps"] = str(stable_diffusion_directory), 1
        elif path.stem == "dcadif-medium":
            recipe["model"]["unet"] |= {"blocks": [1, 1, 1, 1], "widths": [12, 12, 12, 12]}
        elif recipe["pipeline"] == "fedr":
            text = recipe["model"]["conditioners"][-1]
            text |= {"encoder": str(text_encoder_directory), "token_width": 16}
        return recipe

    return shrink


@pytest.mark.parametrize(
    "path", [*sorted(BUNDLED_RECIPE_DIRECTORY.glob("*.toml")), *ABLATIONS], ids=lambda p: p.stem
)
def test_recipe_trains_with_every_loss(path, shrink_recipe, image_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(run_logger, "plot_history", lambda *_: b"")  # it is slow
    recipe = shrink_recipe(path)
    pipeline = mi.train(image_directory, recipe, tmp_path, progress=False)

    (losses,) = json.loads((tmp_path / "history.json").read_text())["losses"]
    assert losses.keys() == {"images", *(loss["name"] for loss in recipe["losses"])}
    assert all(0 < value < math.inf for value in losses.values()), losses
    checkpoint = load_file(tmp_path / "checkpoint.safetensors")
    assert any(value.any() for name, value in checkpoint.items() if name.endswith("/exp_avg"))
    run = pipeline.manifest.runs[-1]
    assert run["images"] == 2
    assert set(run["guides"]) == set(pipeline.model.guides)
    if recipe["start_from"] in (None, "dcadif-small"):  # these add a residual to the smooth fill
        assert run["hole_psnr"] > run["smooth_fill_psnr"] - 1


def list_module_types(recipe):
    pipeline_class = mi.FEDRPipeline if recipe.pipeline == "fedr" else mi.DCADifPipeline
    model = pipeline_class(**recipe.model).model
    modules = [*model.named_modules(), ("fusion", model.fusion)]
    return {(name, type(module)) for name, module in modules}


@pytest.mark.parametrize("path", ABLATIONS, ids=lambda path: path.stem)
def test_ablation_changes_only_the_model_or_the_losses(path):
    ablation, parent = read_recipe(path), read_recipe(tomllib.loads(path.read_text())["extends"])
    assert f"`{path.stem}`" in (ABLATION_DIRECTORY / "README.md").read_text()
    if ablation.model == parent.model:
        assert [loss in ablation.losses for loss in parent.losses].count(False) == 1
    else:
        assert list_module_types(ablation) != list_module_types(parent)
    guides_reverted = replace(
        ablation,
        data=replace(ablation.data, guides=parent.data.guides),
        validation=replace(ablation.validation, guides=parent.validation.guides),
    )
    assert replace(guides_reverted, model=parent.model, losses=parent.losses) == parent
