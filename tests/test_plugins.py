"""Plugins, from a notebook's decorator to a package on the Hub."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from mock_hub import OWNER
from PIL import Image
from support import CLIP_CONFIG, SWIN_CONFIG, make_mural, make_recipe
from torch import nn

import muralinpaint as mi
from muralinpaint import registry, testing
from muralinpaint.cli import app
from muralinpaint.conditioners import Conditioner
from muralinpaint.registry import build

EXAMPLE = Path(__file__).parents[1] / "examples" / "plugin"

TRAIN_AND_PUSH = """
    import sys
    import muralinpaint as mi
    from muralinpaint.testing import check_conditioner

    assert "palette" in mi.list_components("conditioners")
    assert "muralinpaint_palette" not in sys.modules
    check_conditioner("palette")
    recipe = {"extends": "fine-tune", "data": {"crop": 32}, "validation": {"crop": 32, "cases": 2}}
    trained = mi.train(sys.argv[1], recipe, "run", conditioners=["palette"], images=48)
    trained.save_pretrained("saved")
    mi.load("saved").push_to_hub("palette")
    trained("wall.png", "mask.png", guides={"palette": "hints.png"}).save("before-pushing.png")
"""


def make_hints(size, color=(200, 30, 30, 255)):
    layer = np.zeros((*size, 4), np.uint8)
    layer[26:30, 38:44] = color
    return layer


@pytest.fixture
def palette(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    import muralinpaint_palette as plugin

    mi.register("guides", "palette")(plugin.Palette)
    mi.register("conditioners", "palette")(plugin.PaletteConditioner)
    return plugin


def test_the_example_plugin_from_installing_to_restoring(
    hub, image_directory, input_paths, tmp_path
):
    shutil.copytree(EXAMPLE, tmp_path / "source")
    Image.fromarray(make_hints((72, 88))).save(tmp_path / "hints.png")

    def run_python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        process = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True
        )
        assert process.returncode == 0, process.stderr.decode()

    offline = ("--no-deps", "--no-build-isolation", "--no-index")
    run_python("-m", "pip", "install", *offline, "--target", "site", "./source")
    run_python("-c", textwrap.dedent(TRAIN_AND_PUSH), image_directory)
    restore = ("-m", "muralinpaint", "restore", *input_paths, "--model", f"{OWNER}/palette")
    run_python(*restore, "--guides", "palette=hints.png", "-o", "pulled.png")
    pulled, before = (
        np.asarray(Image.open(tmp_path / n)) for n in ("pulled.png", "before-pushing.png")
    )
    assert np.array_equal(pulled, before)
    assert "muralinpaint-palette" in hub.repos[f"{OWNER}/palette"].get_files()["README.md"].decode()
    for source in (f"{OWNER}/palette", tmp_path / "saved"):
        with pytest.raises(mi.ModelError, match="the package 'muralinpaint-palette'"):
            mi.load(source)


@pytest.mark.parametrize("name", ["dcadif-small", "fedr-small"])
def test_a_new_conditioner_changes_nothing_until_it_is_trained(palette, name, image, mask):
    original = mi.load(name)
    extended = original.with_conditioner("palette")
    assert len(extended.model.conditioners) == len(original.model.conditioners) + 1
    assert np.array_equal(extended(image, mask).image, original(image, mask).image)
    with pytest.raises(mi.InputError, match="not been trained to use the guide 'palette'"):
        extended(image, mask, guides={"palette": make_hints(mask.shape)})


def test_a_plugins_guide_is_cropped_with_the_tiles(
    palette, tiny_pipeline, image_directory, tmp_path, monkeypatch
):
    recipe = make_recipe(
        {"learning_rate": 1e-2}, model={}, data={"crop": 32, "guides": {"palette": 1}}
    )
    spec = {"name": "palette", "width": 4}
    trained = mi.train(
        image_directory,
        recipe,
        tmp_path,
        start_from=tiny_pipeline,
        conditioners=[spec],
        progress=False,
    )
    run = trained.manifest.runs[-1]
    assert run["score"] == pytest.approx((run["hole_psnr"] + run["palette_psnr"]) / 2)
    image, mask, hints = (
        make_mural(100, 700),
        np.zeros((100, 700), bool),
        np.zeros((100, 700, 4), np.uint8),
    )
    mask[30:60, 30:60] = mask[30:60, 630:660] = True
    hints[40:46, 640:646] = 255
    unguided, guided = (trained(image, mask, guides=g) for g in ({}, {"palette": hints}))
    changed = (unguided.image != guided.image).any(2)
    assert (guided.record["tiles"], changed[:, :350].any(), changed[40:46, 640:646].any()) == (
        2,
        False,
        True,
    )
    with monkeypatch.context() as edit:
        edit.setattr(palette.PaletteConditioner, "forward", lambda self, scene: {})
        with pytest.raises(mi.ConfigError, match="differs in the code of conditioners/palette"):
            mi.train(
                image_directory, recipe, tmp_path, start_from=tiny_pipeline, conditioners=[spec]
            )
    registry._registered.clear()
    with pytest.raises(mi.ModelError, match="register it again"):
        mi.load(tmp_path)


def test_a_redefinition_replaces_a_component_and_a_name_conflict_is_an_error():
    for fraction in (0.25, 0.5):

        @mi.register("fusion", "custom")
        def build_custom(fraction: float = fraction):
            return fraction

    assert build("fusion", "custom") == 0.5
    for name in ("custom", "taff"):
        with pytest.raises(mi.ConfigError, match="claimed by each"):
            mi.register("fusion", name)(make_mural)
    assert build("fusion", "custom") == 0.5


def test_a_plugin_model_is_listed_and_a_broken_one_affects_no_other(
    tiny_pipeline, tmp_path, image, mask, capsys
):
    tiny_pipeline.save_pretrained(tmp_path)
    mi.register("models", "custom")(mi.ModelEntry(tmp_path, "Custom.", licence="mit"))
    mi.register("models", "broken")(lambda: 1 / 0)
    mi.register("models", "bare")(lambda: abs)
    assert np.array_equal(mi.restore(image, mask, "custom").image, tiny_pipeline(image, mask).image)
    mi.load("biharmonic").save_pretrained(tmp_path)
    assert mi.restore(image, mask, "custom").record["settings"]["steps"] is None
    with pytest.raises(mi.ConfigError, match="claimed by each"):
        mi.register("models", "custom")(mi.ModelEntry(tmp_path / "other"))
    with pytest.raises(mi.ConfigError, match=r"'broken'.*ZeroDivisionError"):
        mi.load("broken")
    with pytest.raises(mi.ModelError, match="wrap"):
        mi.load("bare")
    app(["models"], standalone_mode=False)
    assert "licence  mit" in capsys.readouterr().out.partition("custom: Custom.")[2]


TINY_SPECS = {"clip-sketch": CLIP_CONFIG, "swin-style": SWIN_CONFIG}


@pytest.mark.parametrize(
    ("check", "kind"),
    [
        (testing.check_conditioner, "conditioners"),
        (testing.check_encoder, "encoders"),
        (testing.check_fusion, "fusion"),
        (testing.check_guide, "guides"),
        (testing.check_loss, "losses"),
        (testing.check_mask_simulator, "masks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_built_in_component_satisfies_its_contract(check, kind, vgg_file, tmp_path):
    Image.fromarray(build("masks", "flaking")((256, 256), 0.2, np.random.default_rng(0))).save(
        tmp_path / "m.png"
    )
    specs = {name: {"name": name, "weights": vgg_file} for name in ("gram", "lpips", "perceptual")}
    specs |= {**TINY_SPECS, "traced": {"name": "traced", "folder": tmp_path}}
    for name in mi.list_components(kind):
        assert check(specs.get(name, name)) is None


def test_every_model_satisfies_its_contract(model):
    assert testing.check_model(model) is None


def test_a_check_accepts_an_instance(palette):
    assert testing.check_conditioner(palette.PaletteConditioner(4)) is None


def test_the_example_reads_its_guide_as_it_simulates_it(palette):
    assert testing.check_guide("palette", make_hints((96, 128))) is None
    with pytest.raises(mi.InputError, match="transparent layer"):
        testing.check_guide("palette", make_mural(96, 128))


@pytest.mark.parametrize(
    ("corrupt", "rule"),
    [
        (lambda x, scene: x - x.mean(0), "depend on its batch"),
        (lambda x, scene: x + torch.rand(1), "global random"),
        (lambda x, scene: x[:, :1], "channels"),
        (lambda x, scene: x / 0, "finite"),
        (lambda x, scene: x + scene.picture.mul_(0.5).mean() * 0, "does not modify its scene"),
        (lambda x, scene: x + ("lines" in scene.guides), "valid nowhere"),
        (lambda x, scene: x, "'lines' changes the maps"),
        (lambda x, scene: (x + scene.guide("lines", 1).values).detach(), "gradients"),
    ],
)
def test_the_check_catches_a_faulty_conditioner(corrupt, rule):
    @mi.register("conditioners", "faulty")
    class Faulty(Conditioner):
        channels, guides = 2, ("lines",)

        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(3, 2, 1)

        def forward(self, scene):
            return {"faulty": corrupt(self.conv(scene.picture), scene)}

    with pytest.raises(testing.ContractError, match=rule):
        testing.check_conditioner("faulty")


@pytest.mark.parametrize(
    ("check", "kind", "component", "rule"),
    [
        (testing.check_loss, "losses", lambda step: step.picture.mean(), "value per sample"),
        (
            testing.check_loss,
            "losses",
            lambda s: -(s.picture - s.truth).abs().mean((1, 2, 3)),
            "perfect",
        ),
        (
            testing.check_fusion,
            "fusion",
            lambda level: {"style": level[0]},
            "value per noise level",
        ),
        (
            testing.check_mask_simulator,
            "masks",
            lambda size, *_: np.random.rand(*size) < 0.2,
            "global",
        ),
        (
            testing.check_mask_simulator,
            "masks",
            lambda size, _, rng: rng.random(size) < 0.9,
            "fraction",
        ),
    ],
)
def test_the_checks_catch_other_faulty_components(check, kind, component, rule):
    mi.register(kind, "faulty")(lambda: component)
    with pytest.raises(testing.ContractError, match=rule):
        check("faulty")
