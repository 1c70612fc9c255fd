import json
import shutil

import pytest
import torch
from support import (
    TINY_CONFIG,
    make_random_scene,
    make_recipe,
)

import muralinpaint as mi
from muralinpaint.registry import build
from muralinpaint.scene import TextGuide

pytestmark = pytest.mark.usefixtures("seed_torch")


def test_a_prompt_is_not_changed_by_a_longer_one_in_its_batch(monkeypatch):
    table = torch.randn(256, 8)
    monkeypatch.setattr(
        "muralinpaint.conditioners.text.load_text_encoder",
        lambda _: lambda t: table[list(t.encode())],
    )
    scene = make_random_scene(guides={"prompt": TextGuide.from_texts(["red", "malachite green"])})[
        0
    ]
    conditioner = build("conditioners", {"name": "text", "token_width": 8})
    for weight in conditioner.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    together, alone = (conditioner(s)["text"][0] for s in (scene, scene.map(lambda t: t[:1])))
    assert alone.any()
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)


FREE_TEXT = "the face of a bodhisattva with red lips"


@pytest.fixture
def encoded_prompts(monkeypatch):
    """Replaces the text encoder with a stub, and lists the prompts that it receives."""
    prompts = []

    def embed(prompt):
        prompts.append(prompt)
        return torch.zeros(3, 384)

    monkeypatch.setattr("muralinpaint.conditioners.text.load_text_encoder", lambda _: embed)
    return prompts


def test_fedr_small_rejects_free_text_and_normalizes_a_color(image, mask, encoded_prompts):
    with pytest.raises(mi.InputError, match=f"{FREE_TEXT}.*azurite blue"):
        mi.restore(image, mask, "fedr-small", prompt=FREE_TEXT)
    mi.restore(image, mask, "fedr-small", prompt="Red Ocher.")
    assert set(encoded_prompts) == {"red ochre"}


def test_a_manifest_without_a_vocabulary_accepts_free_text(image, mask, encoded_prompts, tmp_path):
    mi.load("fedr-small").save_pretrained(tmp_path)
    manifest = json.loads((tmp_path / "muralinpaint.json").read_text())
    assert manifest["config"]["conditioners"][1].pop("vocabulary") == "pigments"
    (tmp_path / "muralinpaint.json").write_text(json.dumps(manifest))
    mi.restore(image, mask, tmp_path, prompt=FREE_TEXT)
    assert set(encoded_prompts) == {FREE_TEXT}


def test_training_sets_the_vocabulary_by_its_captions(
    image, mask, image_directory, encoded_prompts, tmp_path
):
    config = {
        "unet": TINY_CONFIG["unet"],
        "conditioners": [{"name": "text", "sites": ["bottleneck"]}],
    }
    data = {"crop": 32, "drop_duplicates": False, "guides": {"prompt": 1}}
    options = make_recipe({"images": 4}, pipeline="fedr", model=config, data=data)
    base = mi.train(image_directory, options, tmp_path / "base", progress=False)
    with pytest.raises(mi.InputError, match="cannot follow"):
        base(image, mask, prompt=FREE_TEXT)

    for path in list(shutil.copytree(image_directory, tmp_path / "captioned").iterdir()):
        path.with_suffix(".txt").write_text("a dancer")
    del options["model"]
    tuned = mi.train(
        tmp_path / "captioned", options, tmp_path / "tuned", start_from=base, progress=False
    )
    tuned(image, mask, prompt=FREE_TEXT)
    assert encoded_prompts[-1] == FREE_TEXT
