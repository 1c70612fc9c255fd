import json
from dataclasses import asdict, replace
from hashlib import sha256

import pytest
from support import make_recipe, run_training

import muralinpaint as mi
from muralinpaint.training.initialization import build_initial_model
from muralinpaint.training.recipe import BUNDLED_RECIPE_DIRECTORY, read_recipe


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (make_recipe({"learnig_rate": 1}), "did you mean 'learning_rate'"),
        (make_recipe({"batch": 0}), "'batch'"),
        (make_recipe({"images": None}), "budget"),
        (make_recipe(lossess=[]), "did you mean 'losses'"),
        (make_recipe(losses=[]), "at least one loss"),
        (make_recipe(losses=[{"name": "image-l1", "wieght": 1}]), "did you mean 'weight'"),
        (make_recipe(masks=[{"name": "cracks", "wieght": 1}]), "did you mean 'weight'"),
        (make_recipe(extend="fine-tune"), "did you mean 'extends'"),
        (make_recipe(data={"crop": 32, "painting": "cave"}), "matches no image"),
        (make_recipe(data={"crop": 40}), "multiple of 16"),
        (make_recipe(data={"guides": {"palette": 1}}), "lacks"),
        (make_recipe(validation={"pictures": ["nothing*"]}), "matches no"),
        (make_recipe(validation={"pictures": ["*"]}), "left to train"),
        (make_recipe(model={"unet": {"widhts": [8]}}), "did you mean 'widths'"),
        (make_recipe(pipeline="biharmonic", model={}), "nothing to train"),
        (make_recipe(batch=4), r"belongs under \[run\]"),
        (make_recipe({"losses": []}), "at the top"),
        (make_recipe({"log_with": ["tensorbord"]}), "did you mean 'tensorboard'"),
        (make_recipe({"log_with": ["clearml"]}), "not installed"),
        (make_recipe(without_blocks=["unet.middle.0"]), "needs a trained UNet"),
        (make_recipe(frozen=["unit"]), "did you mean 'unet'"),
        (make_recipe(data={"crop": 32, "painting": "("}), "'painting'"),
        ("dcadif-smal", "did you mean 'dcadif-small'"),
        ("missing.toml", "Cannot read the recipe"),
    ],
)
def test_a_bad_recipe_names_its_cause_and_writes_nothing(
    image_directory, tmp_path, recipe, message
):
    with pytest.raises(mi.MuralError, match=message):
        run_training(image_directory, recipe, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "path", sorted(BUNDLED_RECIPE_DIRECTORY.glob("*.toml")), ids=lambda path: path.stem
)
def test_recipe_with_bom_and_crlf_is_equal(path, tmp_path):
    (tmp_path / "r.toml").write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_recipe(tmp_path / "r.toml") == read_recipe(path.stem)


@pytest.mark.parametrize("name", ["dcadif-small", "fedr-small"])
def test_recipe_builds_the_shipped_architecture(name):
    recipe = read_recipe(name)
    source = recipe.start_from and mi.load(recipe.start_from)
    assert build_initial_model(recipe, source).manifest.config == mi.load(name).manifest.config


# Hashes of the resolved recipes, as release 0.1.0 computed them for a checkpoint's identity.
RELEASE_0_1_DIGESTS = {
    "adapt": "6d1041435c8c",
    "dcadif": "d3c8e824b439",
    "dcadif-medium": "089d9f852361",
    "dcadif-small": "4947878cce63",
    "dcadif-small-final": "a61dd8f0b2b2",
    "dcadif-small-finish": "dd92d0d50720",
    "dcadif-small-gpu": "a6c6b352858f",
    "dcadif-small-lean": "bf80b9fa139c",
    "dcadif-small-lines": "511352e1d1b5",
    "dcadif-small-longer": "3f6e0c31c762",
    "dcadif-small-polish": "6e03d9e2f97e",
    "dcadif-small-settle": "dd2f9a08f87c",
    "dcadif-small-swift": "51456eb70b87",
    "dcadif-small-texture": "b58109e57f34",
    "fedr": "7e3268b00555",
    "fedr-small": "848687c81115",
    "fedr-small-prompt": "619988077c01",
    "fine-tune": "705ee63e55e0",
}


def compute_digest(recipe):
    return sha256(json.dumps(asdict(recipe), sort_keys=True).encode()).hexdigest()[:12]


@pytest.mark.parametrize(("name", "expected"), RELEASE_0_1_DIGESTS.items())
def test_format_1_recipe_extends_the_contents_of_release_0_1(name, expected):
    assert compute_digest(read_recipe({"format": 1, "extends": name})) == expected
    assert compute_digest(read_recipe(name, default_format=1)) == expected
    if not (BUNDLED_RECIPE_DIRECTORY / f"{name}.toml").exists():
        assert compute_digest(replace(read_recipe({"extends": name}), format=1)) == expected


@pytest.mark.parametrize("parent", ["dcadif-small", "dcadif-small-texture"])
def test_run_of_release_0_1_resumes_with_its_original_parent(parent, image_directory, tmp_path):
    recipe = make_recipe(
        {"images": 4, "compile": False},
        extends=parent,
        start_from=None,
        masks=[{"name": "cracks"}],
        data={"crop": 32, "weights": None},
        validation={"crop": 32, "cases": 1, "pictures": [], "lpips_weight": 0},
    )
    run_training(image_directory, {**recipe, "format": 1}, tmp_path)
    run_training(image_directory, recipe, tmp_path, images=8)
    history = json.loads((tmp_path / "history.json").read_text())["validation"]
    assert [entry["images"] for entry in history] == [4, 8]
