"""Reruns and output names of directory runs."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import make_mural

import muralinpaint as mi

NAMES = ("a.png", "b.JPG", "cave/c.tif", "壁.png")
OUTPUTS = ("a.png", "b.png", "cave/c.tif", "壁.png")


@pytest.fixture
def run_directory(stub_pipeline, mask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(mask).save("mask.png")

    def run(names=(), images="images", seed_offset=0, **options):
        Path(images).mkdir(exist_ok=True)
        for seed, name in enumerate(names, seed_offset):
            Image.fromarray(make_mural(*mask.shape, seed)).save(f"{images}/{name}")
        return mi.restore_folder(
            images, "mask.png", "out", stub_pipeline, progress=False, **options
        )

    return run


@pytest.mark.parametrize("ending", ["layer.png", "report.html", "record.json"])
def test_a_rerun_remakes_a_deleted_sidecar(ending, run_directory):
    run_directory(["a.png"], also=["layer", "report"])
    expected = {path: path.read_bytes() for path in Path("out").iterdir()}
    Path(f"out/a.png.{ending}").unlink()
    assert run_directory(also=["layer", "report"]).restored
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == expected
    assert run_directory(also=["layer", "report"]).skipped


def test_a_retouched_layer_stays_until_it_must_be_replaced(run_directory):
    run_directory(["a.png"], also=["layer"])
    Path("out/a.png.layer.png").write_bytes(b"retouched")
    assert run_directory(also=["layer"]).skipped
    (outcome,) = run_directory(also=["layer"], grow=1).restored
    (backup,) = Path("out").glob("*.kept-*")
    assert backup.name in outcome.message and backup.read_bytes() == b"retouched"


def test_a_read_only_output_fails_alone(run_directory):
    run_directory(["a.png", "b.png"])
    Path("out/a.png").chmod(0o444)
    first, second = run_directory(grow=1).outcomes
    assert (first.status, second.status) == ("failed", "restored")
    assert "read-only" in first.message


@pytest.mark.parametrize(
    "names",
    [
        ["a.jpg", "a.tif", "a.jpg.png"],
        ["a.jpg", "a.tif", "a.jpg.png", "a.jpg.png.webp"],
        ["a.jpg", "a.png.layer.jpg"],
    ],
)
def test_every_image_has_its_own_output(names, run_directory, mask):
    outcomes = run_directory(names, also=["layer"]).restored
    assert len(list(Path("out").iterdir())) == 3 * len(names)
    for outcome in outcomes:
        source, output = map(Image.open, (f"images/{outcome.name}", outcome.output))
        assert np.array_equal(np.asarray(source)[~mask], np.asarray(output)[~mask])
    assert len(run_directory(also=["layer"]).skipped) == len(names)


def test_the_result_of_another_image_is_backed_up(run_directory):
    earlier = run_directory(["a.png"]).restored[0].output.read_bytes()
    assert "kept as" in run_directory(["a.png"], "others", seed_offset=5).restored[0].message
    assert [path.read_bytes() for path in Path("out").glob("a.kept-*.png")] == [earlier]


def test_the_output_directory_is_never_listed(run_directory, monkeypatch):
    run_directory(["a.png"])
    listed = []
    for name in ("scandir", "listdir"):
        function = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path=".", f=function: listed.append(path) or f(path))
    assert run_directory(grow=1).restored and run_directory(grow=1).skipped
    assert {"images", "out"} & {Path(path).name for path in listed} == {"images"}
