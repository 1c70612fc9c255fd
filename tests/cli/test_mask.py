from pathlib import Path

import numpy as np
import pytest
from detection_stubs import CENTERS, assert_covers, install_stubs, make_wall
from PIL import Image

import muralinpaint as mi
from muralinpaint.detection import overlay

IMAGE, LOSSES = make_wall()
MASK, OVERLAY = Path("wall-proposed-mask.png"), Path("wall-proposed-mask.png.overlay.png")


@pytest.fixture(autouse=True)
def calls(monkeypatch, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "wall.png")
    Image.fromarray(LOSSES[1]).save(tmp_path / "loss.png")
    return install_stubs(monkeypatch, tmp_path / "cache")


def read_array(path):
    return np.asarray(Image.open(path))


@pytest.mark.parametrize("method", ["similar", "select", "color"])
def test_a_streamed_wall_gives_the_same_mask_as_the_function(method, enable_streaming, run_cli):
    expected = mi.propose_mask(IMAGE, CENTERS[:1], method=method, cracks=0.3)
    enable_streaming()
    assert not run_cli("mask", "wall.png", "--plaster=30,30", "--method", method, "--cracks=0.3")[0]
    assert np.array_equal(read_array(MASK), expected * 255)


def test_the_overlay_changes_only_the_marked_pixels(run_cli):
    status, stdout = run_cli("mask", "wall.png", "--plaster", "30,30", "--device", "cpu")
    assert not status and str(OVERLAY) in stdout
    assert np.array_equal((read_array(OVERLAY) != IMAGE).any(-1), read_array(MASK) > 0)
    assert read_array(OVERLAY)[30, 30].tolist() == [255, 255, 0]


def test_a_large_walls_overlay_is_downscaled(run_cli, monkeypatch):
    monkeypatch.setattr(overlay, "MAX_SIDE", 100)
    run_cli("mask", "wall.png", "--plaster", "30,30")
    assert read_array(OVERLAY).shape == (64, 88, 3)


def test_a_further_run_reuses_the_features_and_replaces_its_outputs(run_cli, calls):
    run_cli("mask", "wall.png", "--plaster", "30,30")
    assert not run_cli("mask", "wall.png", "--plaster", "30,30", "--box", "105,25,136,56")[0]
    assert (calls["sam"], calls["dino"]) == (1, 1)


@pytest.mark.parametrize("region", ["100,20,140,60", "loss.png"])
def test_a_region_is_a_box_or_a_file(run_cli, region):
    assert not run_cli("mask", "wall.png", "--plaster", "30,30", "--region", region)[0]
    assert_covers(read_array(MASK) > 0, LOSSES[1])


def test_a_corrected_mask_is_not_replaced(run_cli):
    run_cli("mask", "wall.png", "--examples", "loss.png")
    assert_covers(read_array(MASK) > 0, LOSSES.any(0))
    Image.fromarray(LOSSES[0]).save(MASK)
    assert "may hold corrections" in run_cli("mask", "wall.png", "--plaster", "30,30")[0]
    assert np.array_equal(read_array(MASK), LOSSES[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--plaster X,Y"),
        ("--plaster 30,30 -o wall.png", "is an input"),
        ("--examples loss.png -o loss.png", "is an input"),
        ("--plaster 30,30 -o mask.jpg", "expected a .png"),
        ("--plaster 30,30 --region 1,2,3", "LEFT,TOP,RIGHT,BOTTOM"),
    ],
)
def test_an_invalid_request_writes_nothing(run_cli, arguments, message):
    assert message in run_cli("mask", "wall.png", *arguments.split())[0]
    assert sorted(path.name for path in Path().iterdir()) == ["loss.png", "wall.png"]
