"""Commands replace only their own output, and take --device."""

import os
from pathlib import Path

import pytest
from PIL import Image
from support import make_mural

import muralinpaint as mi
from muralinpaint.cli import process_tuning

FAST = ("--model", "biharmonic")


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture
def inputs(input_paths, tmp_path):
    (tmp_path / "set").mkdir()
    Image.fromarray(make_mural(48, 48)).save(tmp_path / "set" / "wall.png")


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (("restore", "wall.png", "mask.png", *FAST, "-o", "out/a.png"), "a.png"),
        (("mask", "wall.png", "--cracks", 0.5, "-o", "out/a.png"), "a.png"),
        (("demo", "--image", "wall.png", *FAST, "-o", "out"), "mask.png"),
        (("evaluate", "set", *FAST, "--metric", "psnr", "-o", "out"), "blind-cases.csv"),
        (("trial", "wall.png", "mask.png", *FAST, "--cases", 1, "-o", "out"), "trial-examples.png"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_a_users_file_is_refused_and_an_edited_output_is_backed_up(
    arguments, name, inputs, run_cli
):
    path = Path("out", name)
    path.parent.mkdir()
    path.write_bytes(b"the user's")
    assert "not a known muralinpaint output" in run_cli(*arguments)[0]
    assert read_files("out") == {path: b"the user's"}
    path.unlink()
    assert not run_cli(*arguments)[0]
    path.write_bytes(b"edited")
    with pytest.warns(UserWarning, match="kept as"):
        assert not run_cli(*arguments)[0]
    assert [each.read_bytes() for each in Path("out").glob("*.kept-*")] == [b"edited"]


def test_a_demo_without_checksums_can_be_rerun(inputs, run_cli):
    arguments = ("demo", "--image", "wall.png", *FAST)
    run_cli(*arguments)
    Path("demo/.before-and-after.png.checksums").unlink()
    earlier = Path("demo/mask.png").read_bytes()
    with pytest.warns(UserWarning, match="kept as"):
        assert not run_cli(*arguments, "--seed", 1)[0]
    assert [path.read_bytes() for path in Path("demo").glob("mask.kept-*")] == [earlier]


def test_restore_remakes_a_deleted_record(inputs, run_cli):
    arguments = ("restore", "wall.png", "mask.png", *FAST, "-o", "out/a.png")
    run_cli(*arguments)
    expected = read_files("out")
    Path("out/a.png.record.json").unlink()
    assert "not a known" in run_cli(*arguments, "--grow", 1)[0]
    assert not run_cli(*arguments)[0]
    assert read_files("out") == expected


def test_every_command_that_runs_a_model_takes_a_device(inputs, run_cli):
    run_cli("restore", "wall.png", "mask.png", *FAST, "-o", "a.png")
    for arguments in (
        ("restore", "wall.png", "mask.png"),
        ("replay", "a.png.record.json"),
        ("demo", "--image", "wall.png"),
        ("doctor",),
        ("evaluate", "set", "--metric", "psnr"),
        ("trial", "wall.png", "mask.png", "--cases", 1),
        ("train", "set"),
        ("calibrate", "set", "-o", "model"),
        ("adapt", "wall.png", "mask.png", "-o", "model"),
    ):
        assert "Cannot use the device 'abacus'" in run_cli(*arguments, "--device", "abacus")[0]


def test_only_the_command_sets_environment_variables(inputs, run_cli, monkeypatch):
    for name in process_tuning._KERNEL_CACHE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    expected, observed = dict(os.environ), []
    mask = make_mural(1200, 1200)[..., 0] < 30
    pipeline = mi.wrap(lambda tile, _: observed.append(dict(os.environ)) or tile)
    assert pipeline(make_mural(1200, 1200), mask, tile=160).record["tiles"] > 32
    assert all(environment == expected for environment in observed)
    run_cli("restore", "wall.png", "mask.png", *FAST)
    assert os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] == "96"
