"""Directory runs with `restore_folder`."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import compute_hole_rmse, make_mural, make_stub_pipeline, run_cli_distributed

import muralinpaint as mi

NAMES = ("a.png", "b.JPG", "cave/c.tif", "壁.png")
OUTPUTS = ("a.png", "b.png", "cave/c.tif", "壁.png")


def write_image(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture(autouse=True)
def create_inputs(tmp_path, monkeypatch, mask):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(NAMES):
        write_image(f"images/{name}", make_mural(*mask.shape, seed))
    for name in ("A.png", "b_mask.png", "cave/c.tif.png", "壁.tif"):
        write_image(f"masks/{name}", mask)


def run_directory(model="biharmonic", output="out", **options):
    return mi.restore_folder("images", "masks", output, model, progress=False, **options)


def get_names(outcomes):
    return [each.name for each in outcomes]


def test_files_are_paired_by_name_and_saved_losslessly(mask):
    report = run_directory(grow=1)
    assert get_names(report.restored) == list(NAMES)
    for name, output, outcome in zip(NAMES, OUTPUTS, report.outcomes, strict=True):
        assert outcome.output == Path("out", output)
        alone = mi.restore(f"images/{name}", mask, "biharmonic", grow=1)
        assert np.array_equal(Image.open(outcome.output), alone.image)
    record_text = Path("out/a.png.record.json").read_text()
    assert json.loads(record_text)["settings"]["grow"] == 1
    assert str(Path.cwd()) not in record_text


def test_a_rerun_recomputes_only_what_changed(mask, tiny_pipeline):
    run_directory()
    Path("images/a.png").touch()
    assert get_names(run_directory(device="cpu").skipped) == list(NAMES)
    write_image("images/a.png", make_mural(*mask.shape, 9))
    write_image("masks/b_mask.png", mask[::-1])
    Path("out/cave/c.tif").unlink()
    assert get_names(run_directory().restored) == list(NAMES[:3])
    Path("out/a.png.record.json").write_text("{")
    assert get_names(run_directory().restored) == ["a.png"]
    assert (
        len(run_directory(grow=2).restored)
        == len(run_directory(tiny_pipeline, grow=2).restored)
        == 4
    )
    assert len(run_directory(tiny_pipeline, grow=2).skipped) == 4
    retrained = mi.load()
    run_directory(retrained)
    retrained.model.unet.head.weight.data *= 0.9
    assert len(run_directory(retrained).restored) == 4
    assert not list(Path("out").rglob("*kept*"))


def test_a_wrapped_function_is_identified_by_its_code_and_settings():
    def fill(image, mask, shift=0):
        return image + np.uint8(shift)

    run_directory(mi.wrap(fill))
    assert len(run_directory(mi.wrap(fill)).skipped) == 4
    assert len(run_directory(mi.wrap(fill, shift=1)).restored) == 4
    assert (
        len(run_directory(mi.wrap(lambda image, mask, shift: image, "fill", shift=1)).restored) == 4
    )


def test_a_retouched_output_is_not_lost(image):
    run_directory()
    write_image("out/a.png", image[::-1])
    (outcome,) = run_directory().restored
    (backup,) = Path("out").glob("a.kept-*.png")
    assert backup.name in outcome.message
    assert np.array_equal(Image.open(backup), image[::-1])


def test_bad_files_are_reported_and_the_others_continue(run_cli, image, mask, capsys):
    run_directory()
    previous = Path("out/a.png").read_bytes()
    Path("images/a.png").write_bytes(Path("images/a.png").read_bytes()[:500])
    Path("images/notes.png").write_text("not an image")
    for path, pixels in {"images/lone.png": image, "masks/notes.png": mask}.items():
        write_image(path, pixels)
    write_image("masks/b-mask.png", mask)
    failed = {each.name: each.message for each in run_directory(seed=1).failed}
    causes = {
        "a.png": "truncated or corrupt",
        "b.JPG": "Both",
        "lone.png": "No mask",
        "notes.png": "not an image",
    }
    assert failed.keys() == causes.keys()
    assert all(cause in failed[name] for name, cause in causes.items())
    assert "lone.png: No mask" in capsys.readouterr().err
    assert Path("out/a.png").read_bytes() == previous
    status, stdout = run_cli("restore", "images", "masks", "-o", "out", "--model", "biharmonic")
    assert (status, stdout) == (1, "out: 2 restored, 0 already done, 4 failed.\n")


def test_guides_and_protection_are_paired_too(mask):
    write_image("drawings/a.png", ~np.eye(*mask.shape, dtype=bool))
    write_image("keep/b.png", mask)
    model, scenes = make_stub_pipeline(lambda scene: scene.picture)
    run_directory(model, lines="drawings", protect="keep")
    assert ["lines" in scene.guides for scene in scenes] == [True, False, False]
    assert np.array_equal(Image.open("out/b.png"), Image.open("images/b.JPG"))
    write_image("drawings/a.png", ~np.eye(*mask.shape, 5, dtype=bool))
    assert get_names(run_directory(model, lines="drawings", protect="keep").restored) == ["a.png"]
    Path("keep/b.png").rename("keep/bb.png")
    with pytest.raises(mi.InputError, match=r"bb\.png is given as protect"):
        run_directory(model, protect="keep")


def test_unreadable_inputs_are_reported(mask):
    shutil.copy("images/b.JPG", "images/d.jfif")
    Path("images/e.png").symlink_to("offline.png")
    for path in ("masks/d.png", "masks/e.png", "keep/a.png"):
        write_image(path, mask)
    Path("keep/b.afphoto").write_text("layers")
    Path("masks/A.xcf").write_text("layers")
    report = run_directory(protect="keep")
    assert get_names(report.failed) == ["b.JPG", "e.png"]
    assert "d.jfif" in get_names(report.restored)


def test_one_mask_may_serve_all_and_lie_among_them(mask):
    write_image("images/bands.png", mask)
    report = mi.restore_folder("images", "images/bands.png", "out", "biharmonic")
    assert get_names(report.outcomes) == get_names(report.restored) == list(NAMES)


def test_one_directory_may_hold_everything(image, mask):
    for name in ("wall.png", "wall.tif", "funerary-mask.png"):
        write_image(f"all/{name}", image)
    for name in ("wall-mask.png", "funerary-mask-mask.png"):
        write_image(f"all/{name}", mask)
    for status in ("restored", "skipped"):
        report = mi.restore_folder("all", "all", "all/out", "biharmonic")
        assert [(each.output.name, each.status) for each in report.outcomes] == [
            (name, status) for name in ("funerary-mask.png", "wall.png.png", "wall.tif.tif")
        ]


def test_an_image_named_like_a_guide_is_restored_if_it_has_a_mask(image, mask):
    for name in ("a-lines.png", "b-lines.png", "drawings/a.png"):
        write_image(f"images/{name}", image)
    write_image("masks/b-lines.png", mask)
    write_image("masks/drawings/a.png", mask)
    assert set(get_names(run_directory().restored)) == {*NAMES, "b-lines.png", "drawings/a.png"}


@pytest.mark.parametrize("output", ["images", "masks", "images/../masks"])
def test_inputs_are_never_the_output(output):
    with pytest.raises(mi.OutputError, match="holds inputs"):
        run_directory(output=output)


def test_an_output_cannot_replace_an_input_in_a_subdirectory(image, mask):
    write_image("images/masks/A.png", image)
    write_image("masks/masks/A.png", mask)
    with pytest.raises(mi.OutputError, match="holds inputs"):
        mi.restore_folder("images", "masks", ".", "biharmonic")


def test_a_killed_run_resumes(mask):
    for index in range(40):
        shutil.copy("images/a.png", f"images/{index}.png")
        shutil.copy("masks/A.png", f"masks/{index}.png")
    arguments = ["-m", "muralinpaint", "restore", "images", "masks", "--model", "biharmonic"]
    with subprocess.Popen([sys.executable, *arguments]) as process:
        while process.poll() is None and len(list(Path("images-restored").glob("[!.]*.json"))) < 3:
            time.sleep(0.005)
        process.kill()
    report, uninterrupted = run_directory(output="images-restored"), run_directory()
    assert len(report.skipped) >= 3 and report.restored and not report.failed
    for actual, expected in zip(report.outcomes, uninterrupted.outcomes, strict=True):
        assert actual.output.read_bytes() == expected.output.read_bytes()
    listings = [sorted(p.name for p in Path(f).rglob("*")) for f in ("images-restored", "out")]
    assert listings[0] == listings[1]


def test_two_processes_share_the_files_and_continue_after_a_failure(mask):
    write_image("images/lone.png", make_mural(20, 20))
    completed = run_cli_distributed("restore", "images", "masks", "-o", "two", "--texture", "0")
    assert completed.returncode
    assert completed.stdout == "two: 4 restored, 0 already done, 1 failed.\n"
    assert completed.stderr.count("lone.png: No mask") == 1
    for outcome, name in zip(
        run_directory("dcadif-small", texture=0).restored, OUTPUTS, strict=True
    ):
        one, two = (np.asarray(Image.open(path)) for path in (outcome.output, f"two/{name}"))
        assert compute_hole_rmse(one, two, mask) < 1
