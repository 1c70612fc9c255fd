"""Pushing to and loading from a mock Hub."""

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard, constants
from mock_hub import OWNER, TOKEN, Repo
from support import TINY_CONFIG

import muralinpaint as mi
from muralinpaint.cli import app

REPO = f"{OWNER}/wall"


def make_modified_copy(pipeline, tmp_path):
    pipeline.save_pretrained(tmp_path / "changed")
    other = mi.load(tmp_path / "changed")
    other.model.unet.head.bias.data += 0.25
    return other


def test_a_pushed_model_loads_bit_exact(hub, tiny_pipeline, image, mask):
    entry = tiny_pipeline.push_to_hub("wall")
    assert (entry.source, entry.revision) == (REPO, hub.repos[REPO].branches["main"])
    assert set(hub.repos[REPO].get_files()) == {
        "README.md",
        "muralinpaint.json",
        "weights.safetensors",
    }
    pulled = mi.restore(image, mask, REPO)
    assert np.array_equal(pulled.image, tiny_pipeline(image, mask).image)
    assert pulled.record["model"] == REPO


def test_a_new_repository_is_private_and_needs_its_token(hub, tiny_pipeline, monkeypatch):
    tiny_pipeline.push_to_hub(REPO)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(mi.ModelError, match="needs a token"):
        mi.load(REPO, token=False)
    assert mi.DCADifPipeline.from_pretrained(REPO, token=TOKEN).trained
    with pytest.raises(mi.OutputError, match="Cannot push"):
        tiny_pipeline.push_to_hub(REPO, token="hf_wrong")


def test_a_private_push_to_a_public_repository_is_rejected(hub, tiny_pipeline):
    hub.repos[REPO] = Repo(private=False)
    with pytest.raises(mi.OutputError, match="is public"):
        tiny_pipeline.push_to_hub(REPO, private=True)
    assert hub.repos[REPO].get_files() == {}


def test_revisions_pin_the_weights(hub, tiny_pipeline, tmp_path):
    first, other = tiny_pipeline.push_to_hub(REPO), make_modified_copy(tiny_pipeline, tmp_path)
    tiny_pipeline.push_to_hub(REPO, revision="old")
    other.push_to_hub(REPO)
    mi.register("models", "pinned")(first)
    for model, revision, expected in (
        (REPO, None, other),
        (REPO, first.revision, tiny_pipeline),
        (REPO, "old", tiny_pipeline),
        ("pinned", None, tiny_pipeline),
    ):
        loaded = mi.load(model, revision=revision)
        assert torch.equal(loaded.model.unet.head.bias, expected.model.unet.head.bias)
    with pytest.raises(mi.ModelError, match="no such revision"):
        mi.load(REPO, revision="nothing")
    with pytest.raises(mi.InputError, match="no revisions"):
        mi.load("biharmonic", revision="main")
    with pytest.raises(mi.ConfigError, match="needs a revision"):
        mi.ModelEntry(REPO)


def test_the_cache_serves_offline(hub, tiny_pipeline, tmp_path, monkeypatch):
    tiny_pipeline.push_to_hub(REPO)
    with pytest.raises(mi.ModelError, match="not in the cache"):
        mi.load(REPO, local_files_only=True)
    mi.load(REPO, cache_dir=tmp_path / "cache")
    hub.requests.clear()
    assert mi.load(REPO, cache_dir=tmp_path / "cache", local_files_only=True).trained
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert mi.load(REPO, cache_dir=tmp_path / "cache").trained
    assert hub.requests == []


def test_local_files_only_applies_to_a_base_model(hub, tmp_path, image, mask):
    pipeline = mi.load("fedr", local_files_only=True, cache_dir=tmp_path)
    with pytest.raises(mi.ModelError, match="stable-diffusion"):
        pipeline(image, mask)
    assert hub.requests == []


def test_only_the_manifest_and_weights_are_fetched(hub, tiny_pipeline):
    tiny_pipeline.push_to_hub(REPO)
    hub.repos[REPO].commit("main", {"model.py": b"raise SystemExit", "model.bin": b""})
    hub.requests.clear()
    mi.load(REPO)
    fetched = {path.rpartition("/")[2] for _, path in hub.requests if "/resolve/" in path}
    assert fetched == {"muralinpaint.json", "weights.safetensors"}
    hub.repos[f"{OWNER}/other"] = Repo(private=False)
    with pytest.raises(mi.ModelError, match=r"lacks muralinpaint\.json"):
        mi.load(f"{OWNER}/other")


def test_a_typo_in_a_local_path_never_reaches_the_hub(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    with pytest.raises(mi.ModelError, match="does not exist"):
        mi.load("runs/mien")
    assert hub.requests == []


def test_an_untrained_model_or_a_local_base_is_not_pushed(hub, tiny_fedr_pipeline):
    with pytest.raises(mi.ModelError, match="untrained"):
        mi.DCADifPipeline(**TINY_CONFIG).push_to_hub(REPO)
    with pytest.raises(mi.OutputError, match="which others lack"):
        tiny_fedr_pipeline.push_to_hub(REPO)
    assert hub.requests == []


def test_a_users_readme_survives_saving_and_pushing(hub, tiny_pipeline, tmp_path):
    (tmp_path / "README.md").write_text("Notes on the north wall")
    tiny_pipeline.save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == "Notes on the north wall"
    mi.load(tmp_path).push_to_hub(REPO)
    card = ModelCard(hub.repos[REPO].get_files()["README.md"].decode())
    assert card.data.library_name == "muralinpaint"
    assert "lines, reference, style" in card.text
    assert "north wall" not in card.text
    hub.repos[REPO].commit("main", {"README.md": b"Edited on the Hub"})
    tiny_pipeline.push_to_hub(REPO)
    assert hub.repos[REPO].get_files()["README.md"] == b"Edited on the Hub"


def test_one_command_publishes_the_shipped_models(hub):
    app(["publish", "dcadif-small", "fedr-small", "--public"], standalone_mode=False)
    for name in ("dcadif-small", "fedr-small"):
        repo = hub.repos[f"{OWNER}/{name}"]
        assert not repo.private
        assert len(repo.get_files()["weights.safetensors"]) <= 16 * 2**20
        card = ModelCard(repo.get_files()["README.md"].decode())
        assert (card.data.license, "abegcs/DunHuang" in card.text) == ("apache-2.0", True)
