"""Model directories: overwriting, and manifests that were edited by hand."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

import muralinpaint as mi
from muralinpaint.zoo import weights


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("unet.head.bias"), "missing"),
        (lambda weights: weights.update(more=torch.ones(1)), "extra"),
        (lambda weights: weights.update({"unet.head.bias": torch.ones(1)}), "misshapen"),
        (lambda weights: weights["unet.head.bias"].fill_(torch.nan), "not finite"),
    ],
)
def test_corrupt_weights_are_rejected(tiny_pipeline, tmp_path, change, cause):
    tiny_pipeline.save_pretrained(tmp_path)
    weights = {k: v.clone() for k, v in load_file(tmp_path / "weights.safetensors").items()}
    change(weights)
    save_file(weights, tmp_path / "weights.safetensors")
    with pytest.raises(mi.ModelError, match=cause):
        mi.load(tmp_path)


def test_a_directory_of_another_format_or_pipeline_is_rejected(tmp_path):
    with pytest.raises(mi.ModelError, match="Cannot read a model"):
        mi.load(tmp_path)
    (tmp_path / "muralinpaint.json").write_text(json.dumps({"pipeline": "dcadif", "format": 2}))
    with pytest.raises(mi.ModelError, match="format 2"):
        mi.load(tmp_path)
    with pytest.raises(mi.ModelError, match="biharmonic model"):
        mi.DCADifPipeline.from_pretrained("biharmonic")


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_users_weights_file_is_not_overwritten(tiny_pipeline, tmp_path):
    (tmp_path / "weights.safetensors").write_bytes(b"another library's")
    with pytest.raises(mi.OutputError, match="not a known muralinpaint output"):
        tiny_pipeline.save_pretrained(tmp_path)
    assert read_files(tmp_path) == {"weights.safetensors": b"another library's"}


def test_a_failed_save_leaves_the_earlier_model(tiny_pipeline, tmp_path, monkeypatch):
    mi.load("biharmonic").save_pretrained(tmp_path)
    expected = read_files(tmp_path)

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(weights, "stage_card", fail)
    with pytest.raises(mi.OutputError, match="No space left"):
        tiny_pipeline.save_pretrained(tmp_path)
    assert read_files(tmp_path) == expected


def test_only_an_edited_file_is_backed_up(tiny_pipeline, tmp_path):
    mi.load("biharmonic").save_pretrained(tmp_path)
    edited = (tmp_path / "README.md").read_text() + "My notes."
    (tmp_path / "README.md").write_text(edited)
    with pytest.warns(UserWarning, match="README.md"):
        tiny_pipeline.save_pretrained(tmp_path)
    assert [path.read_text() for path in tmp_path.glob("*.kept-*")] == [edited]


def test_edited_manifests_load_or_name_the_cause(tiny_pipeline, tmp_path):
    tiny_pipeline.save_pretrained(tmp_path)
    path = tmp_path / "muralinpaint.json"
    manifest = json.loads(path.read_text())
    run = manifest["runs"][0]
    path.write_text(json.dumps({**manifest, "format": "1"}))
    with pytest.raises(mi.ModelError, match="format '1'; this release reads the integer 1"):
        mi.load(tmp_path)
    path.write_text(json.dumps({**manifest, "runs": [{**run, "guides": None}]}))
    with pytest.raises(mi.ModelError, match=r"runs\[0\]\.guides is None"):
        mi.load(tmp_path)
    path.write_text(json.dumps({**manifest, "runs": [{**run, "hours": None, "images": "many"}]}))
    mi.load(tmp_path).save_pretrained(tmp_path / "copy")
    assert mi.load(tmp_path / "copy").manifest.runs[0]["hours"] is None
