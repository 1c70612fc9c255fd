"""A result and its sidecars are saved together, and never over a user's work."""

import copy
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import muralinpaint as mi
from muralinpaint.restoration.results import html_report

EXTRAS = ["layer", "report", "uncertainty", "candidates"]


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def results(stub_pipeline, input_paths):
    first = stub_pipeline(*input_paths, samples=2)
    return first, first.render("neutral")


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_sidecar_changes_no_file_and_not_the_record(error, results, tmp_path, monkeypatch):
    path = results[0].save(tmp_path / "out" / "a.png", EXTRAS)
    before = read_files(path.parent)

    def fail(*_):
        raise error

    monkeypatch.setattr(html_report, "render_report", fail)
    with pytest.raises(type(error)):
        results[1].save(path, EXTRAS)
    assert read_files(path.parent) == before
    assert "output" not in results[1].record


@pytest.mark.parametrize(
    "ending", ["", ".layer.png", ".report.html", ".uncertainty.tif", ".candidate-1.png"]
)
def test_an_edited_file_is_backed_up(ending, results, tmp_path):
    path = results[0].save(tmp_path / "out" / "a.png", EXTRAS)
    Path(f"{path}{ending}").write_bytes(b"retouched")
    with pytest.warns(UserWarning, match="kept as"):
        results[1].save(path, EXTRAS)
    assert [each.read_bytes() for each in path.parent.glob("*.kept-*")] == [b"retouched"]
    assert json.loads(Path(f"{path}.record.json").read_text()) == results[1].record


@pytest.mark.parametrize("is_annotated", [False, True])
@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_only_an_annotated_record_is_backed_up(release, is_annotated, results, tmp_path, recwarn):
    path = results[0].save(tmp_path / "out" / "a.png", ["layer"])
    record = dict(results[0].record)
    if release == "0.1":
        del record["record_sha256"]
    if is_annotated:
        record["notes"] = "north wall"
    Path(f"{path}.record.json").write_text(json.dumps(record))
    results[1].save(path, ["layer"])
    backups = [json.loads(each.read_text()) for each in path.parent.glob("*.kept-*")]
    assert backups == [record] * is_annotated


@pytest.mark.parametrize(
    ("method", "name"), [("save", "a.png"), ("save_layer", "a.png"), ("save_report", "a.html")]
)
def test_each_method_replaces_only_its_own_output(method, name, results, tmp_path):
    path = tmp_path / name
    path.write_bytes(b"the user's")
    with pytest.raises(mi.OutputError, match="not a known muralinpaint output"):
        getattr(results[0], method)(path)
    assert path.read_bytes() == b"the user's"
    path.unlink()
    first, second = (getattr(result, method)(path).read_bytes() for result in results)
    assert first != second and not list(tmp_path.glob("*.kept-*"))
    path.chmod(0o444)
    with pytest.raises(mi.OutputError, match="read-only"):
        getattr(results[0], method)(path)


def test_a_mask_drawn_in_the_editor_is_not_deleted_as_obsolete(
    stub_pipeline, input_paths, mask, tmp_path
):
    path = mi.Editor(*input_paths, stub_pipeline).result.save(tmp_path / "a.png")
    stub_pipeline(input_paths[0], ~mask).save(path)
    assert np.array_equal(np.asarray(Image.open(f"{path}.mask.png")) > 0, mask)


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs /proc")
def test_no_file_is_open_when_it_is_renamed(results, tmp_path, monkeypatch):
    """Windows cannot rename an open file."""
    replace, renamed = os.replace, []

    def replace_if_closed(source, destination):
        open_paths = {os.path.realpath(each) for each in Path("/proc/self/fd").iterdir()}
        assert open_paths.isdisjoint(map(os.path.realpath, (source, destination)))
        renamed.append(destination)
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_if_closed)
    for result in results:
        result.save(tmp_path / "a.tif", EXTRAS)
    assert len(renamed) == 14


def test_a_large_result_pickles_and_copies(stub_pipeline, input_paths, enable_streaming, tmp_path):
    enable_streaming()
    result = stub_pipeline(*input_paths, samples=2)
    clones = [pickle.loads(pickle.dumps(result)), copy.deepcopy(result)]
    expected = read_files(result.save(tmp_path / "0" / "a.tif", EXTRAS).parent)
    del result
    for index, clone in enumerate(clones, 1):
        assert not isinstance(clone.sparse_pixels.source.pixels, np.ndarray)
        assert read_files(clone.save(tmp_path / str(index) / "a.tif", EXTRAS).parent) == expected


def test_candidates_carry_no_gps_position(stub_pipeline, image, mask, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8825).update({1: "N", 2: (40.0, 2.0, 14.0)})
    Image.fromarray(image).save(tmp_path / "wall.jpg", exif=exif)
    path = stub_pipeline(tmp_path / "wall.jpg", mask, samples=2).save(
        tmp_path / "a.png", ["candidates"]
    )
    with Image.open(path) as output, Image.open(f"{path}.candidate-0.png") as candidate:
        assert output.getexif().get_ifd(0x8825)
        assert not candidate.getexif().get_ifd(0x8825)
