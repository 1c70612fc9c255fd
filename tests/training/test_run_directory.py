"""A run's files: no absolute paths, and no user's file replaced."""

import json
import os
import shutil

import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import make_recipe

import muralinpaint as mi


def test_a_run_names_no_absolute_path_and_resumes(tiny_pipeline, image_directory, mask, tmp_path):
    source, run = tmp_path / "private", tmp_path / "run"
    tiny_pipeline.save_pretrained(source / "model")
    (source / "masks").mkdir()
    Image.fromarray(mask).save(source / "masks" / "a.png")
    masks = [{"name": "traced", "folder": str(source / "masks")}]

    def train(images, start):
        recipe = make_recipe(masks=masks)
        mi.train(image_directory, recipe, run, start_from=start, images=images, progress=False)
        assert not any(os.fsencode(source) in path.read_bytes() for path in run.glob("*.*"))

    train(4, source / "model")
    path = run / "checkpoint.safetensors"
    with safe_open(path, "pt") as file:
        metadata = json.loads(file.metadata()["run"])
    metadata["identity"] |= {
        "start_from": str(source / "model"),
        "masks": masks,
    }  # as 0.1.0 wrote it
    save_file(
        {k: v.clone() for k, v in load_file(path).items()}, path, {"run": json.dumps(metadata)}
    )
    train(8, shutil.move(source / "model", tmp_path / "model"))
    history = json.loads((run / "history.json").read_text())["validation"]
    assert [entry["images"] for entry in history] == [0, 4, 8]
    assert not list(run.glob("*.kept-*"))


@pytest.mark.parametrize("name", ["data.json", "history.json", "curves.png", "weights.safetensors"])
def test_a_new_run_does_not_replace_a_users_file(name, image_directory, tmp_path):
    (tmp_path / name).write_bytes(b"the user's")
    with pytest.raises(mi.OutputError, match="not a known muralinpaint output"):
        mi.train(image_directory, make_recipe(), tmp_path, progress=False)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_resumed_run_backs_up_edited_and_read_only_files(image_directory, tmp_path):
    mi.train(image_directory, make_recipe(), tmp_path, images=4, progress=False)
    (tmp_path / "curves.png").write_bytes(b"annotated")
    (tmp_path / "checkpoint.safetensors").chmod(0o444)
    expected = {b"annotated", (tmp_path / "checkpoint.safetensors").read_bytes()}
    with pytest.warns(UserWarning, match="kept as"):
        mi.train(image_directory, make_recipe(), tmp_path, images=8, progress=False)
    assert {path.read_bytes() for path in tmp_path.glob("*.kept-*")} == expected
