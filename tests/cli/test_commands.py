import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import muralinpaint as mi
from muralinpaint.options import Options


def test_the_restore_command_matches_the_function(run_cli, input_paths, image, mask):
    Image.fromarray(image[..., 0] > 60).save("lines.png")
    flags = ("--seed", 4, "--texture", 0.5, "--guides", "lines=lines.png", "--style", "lines.png")
    exit_code, stdout = run_cli("restore", *input_paths, "-o", "new/out.png", *flags)
    assert (exit_code, f"{mask.sum()} pixels" in stdout) == (0, True)
    expected = mi.restore(*input_paths, seed=4, texture=0.5, lines="lines.png", style="lines.png")
    assert np.array_equal(Image.open("new/out.png"), expected.image)


def test_the_command_reports_an_unused_reference(run_cli, input_paths):
    (input_paths[0].parent / "archive").mkdir()
    Image.new("L", (64, 64)).save("archive/blank.png")
    _, stdout = run_cli(
        "restore", *input_paths, "-o", "a.png", "--model", "fedr-small", "--reference", "archive"
    )
    assert "blank.png, does not align" in stdout


def test_every_option_is_a_flag(run_cli):
    _, usage = run_cli("restore", "--help")
    assert all(f"--{name.replace('_', '-')}" in usage for name in Options.__annotations__)


def test_models_lists_the_zoo(run_cli):
    listed = dict(block.split(":", 1) for block in run_cli("models")[1].strip().split("\n\n"))
    assert list(listed) == mi.list_models()
    for expected in (
        "2.1 M parameters",
        "colors, lines, reference, style",
        "trained  yes",
        "apache-2.0",
        "the package",
    ):
        assert expected in listed["dcadif-small"]
    assert "trained  no" in listed["dcadif"]
    assert "equals Stable Diffusion" in listed["fedr"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("restore none.png mask.png -o o/a.png", "does not exist"),
        ("restore text.png mask.png -o o/a.png", "not an image"),
        ("restore wall.png square.png -o o/a.png", "proportions"),
        ("restore wall.png full.png -o o/a.png", "whole image"),
        ("restore wall.png mask.png -o o/a.png --model best", "Unknown model"),
        ("restore wall.png mask.png -o o/a.png --model dcadif", "untrained"),
        ("restore wall.png mask.png -o o/a.png --guides lines", "NAME=FILE"),
        ("restore wall.png mask.png -o wall.png", "never overwritten"),
        ("restore wall.png mask.png -o wall.png/a.png --model biharmonic", "Cannot write"),
        ("demo -o o --image text.png", "not an image"),
        ("demo -o o --model best", "Unknown model"),
        ("train nowhere --recipe dcadif-small", "does not exist"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(
    run_cli, input_paths, tmp_path, arguments, cause
):
    Path("text.png").write_text("not pixels")
    Image.new("L", (50, 50)).save("square.png")
    Image.new("L", (88, 72), 255).save("full.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    message, _ = run_cli(*arguments.split())
    assert cause in message
    assert message.endswith(".") and "\n" not in message
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_demo_accepts_an_image_and_never_overwrites_it(run_cli, input_paths, image):
    assert run_cli("demo", "-o", "shown", "--image", input_paths[0])[0] == 0
    assert np.array_equal(Image.open("shown/original.png"), image)
    assert "never overwritten" in run_cli("demo", "-o", "shown", "--image", "shown/damaged.png")[0]


def test_invalid_input_is_rejected_before_torch_is_imported(tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "muralinpaint",
        "restore",
        "a",
        "b",
        "-o",
        "c",
    ]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 1
    assert "Traceback" not in process.stderr
    assert "| torch\n" not in process.stderr.replace("  ", "").replace("|torch", "| torch")
