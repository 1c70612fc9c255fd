"""Resuming a run of release 0.1.0 backs up the files that a user edited, and no others."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from safetensors.torch import load_file, save_file

import muralinpaint as mi
from muralinpaint.evaluation.plots import plot_history
from muralinpaint.training.validation import Validator


@pytest.fixture
def run_directory(tmp_path, monkeypatch):
    """The stored run. Its next validation gets the best score, and so replaces the model."""
    shutil.copytree(Path(__file__).parents[1] / "data/release-0.1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    history = json.loads(Path("run/history.json").read_text())
    Path("run/curves.png").write_bytes(plot_history(history["losses"], history["validation"]))
    validate = Validator.__call__

    def validate_with_best_score(self, model):
        scores, examples = validate(self, model)
        return {**scores, "score": 100}, examples

    monkeypatch.setattr(Validator, "__call__", validate_with_best_score)
    return Path("run")


def resume():
    return mi.train("images", "recipe.toml", "run", images=68, progress=False)


@pytest.mark.filterwarnings("error:.*kept as")
def test_unedited_run_gets_no_backups(run_directory):
    assert resume().manifest.runs[-1]["images"] == 68
    assert not list(run_directory.glob("*.kept-*"))


def test_edited_files_are_backed_up(run_directory):
    names = "curves.png", "history.json", "muralinpaint.json", "weights.safetensors"
    curves, history, manifest, weights = paths = [run_directory / name for name in names]
    with Image.open(curves) as image:
        image.putpixel((5, 5), (255, 0, 0))
        image.save(curves)
    history.write_text(history.read_text().replace("{", '{"note": "baseline",', 1))
    manifest.write_text(manifest.read_text().replace("apache-2.0", "mit"))
    save_file({name: 2 * tensor for name, tensor in load_file(weights).items()}, weights)
    expected = {path.read_bytes() for path in paths}
    with pytest.warns(UserWarning, match="kept as"):
        resume()
    assert {path.read_bytes() for path in run_directory.glob("*.kept-*")} == expected
