import numpy as np
import pytest
from detection_stubs import CENTERS, assert_covers, install_stubs, make_wall
from PIL import Image, ImageDraw

import muralinpaint as mi

IMAGE, LOSSES = make_wall()


@pytest.fixture(autouse=True)
def calls(monkeypatch, tmp_path):
    return install_stubs(monkeypatch, tmp_path)


@pytest.mark.parametrize(("method", "count"), [(None, 4), ("select", 1), ("color", 4)])
def test_each_method_marks_the_same_losses_at_any_depth(method, count):
    mask = mi.propose_mask(IMAGE, CENTERS[:1], method=method)
    assert_covers(mask, LOSSES[:count].any(0))
    assert np.array_equal(mi.propose_mask(IMAGE * np.uint16(257), CENTERS[:1], method=method), mask)


def test_a_tolerance_selects_the_color_method_which_runs_no_network(calls):
    assert_covers(mi.propose_mask(IMAGE, np.array([[30.2, 29.7]]), tolerance=5), LOSSES.any(0))
    assert not calls


def test_a_paint_sample_excludes_a_similar_color():
    image = IMAGE.copy()
    image[LOSSES[3]] = (238, 226, 215)
    assert mi.propose_mask(image, CENTERS[:1], method="color")[LOSSES[3]].all()
    mask = mi.propose_mask(image, CENTERS[:1], paint=CENTERS[3:], method="color")
    assert_covers(mask, LOSSES[:3].any(0))


@pytest.mark.parametrize("method", ["similar", "select", "color"])
def test_a_region_and_transparency_limit_the_mask(method):
    inside = np.zeros(IMAGE.shape[:2], bool)
    inside[10:100, 25:130] = True
    expected = mi.propose_mask(IMAGE, CENTERS[:2], method=method) & inside
    for region in ((25, 10, 130, 100), inside, Image.fromarray(inside)):
        mask = mi.propose_mask(IMAGE, CENTERS[:2], method=method, region=region)
        assert np.array_equal(mask, expected)
    mask = mi.propose_mask(np.dstack([IMAGE, inside * np.uint8(255)]), CENTERS[:2], method=method)
    assert mask[inside & LOSSES[:2].any(0)].all() and not mask[~inside].any()


def test_hairlines_are_marked_only_on_request():
    image = Image.fromarray(np.random.default_rng(0).normal(170, 3, (100, 100)).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.line((5, 10, 95, 30), 70, 1)
    draw.line((0, 70, 100, 80), 70, 5)
    mask = mi.propose_mask(image, cracks=0.5)
    assert mask[:50][np.asarray(image)[:50] == 70].mean() > 0.9
    assert not mask[50:].any() and mask.mean() < 0.05
    draw.circle((50, 50), 8, 240)
    assert not mi.propose_mask(image, [(50, 50)])[:35].any()
    assert mi.propose_mask(image, [(50, 50)], cracks=0.5)[mask].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plaster": ()}, "without an example"),
        ({"plaster": (), "cracks": 1, "tolerance": 3}, "'tolerance' needs an example"),
        ({"plaster": [(176, 3)]}, "x=176, y=3 is outside"),
        ({"plaster": (4, 5)}, "Invalid plaster"),
        ({"paint": [(np.nan, 5)]}, "Invalid paint"),
        ({"paint": CENTERS[:1]}, "in both"),
        ({"boxes": (1, 2, 30, 40)}, r"Invalid boxes\[0\]"),
        ({"boxes": [(30, 30, 10, 10)]}, "has no pixel"),
        ({"region": (200, 0, 300, 50)}, "has no pixel"),
        ({"region": np.zeros((128, 176), bool)}, "region mask is empty"),
        ({"examples": np.ones((50, 50), bool)}, "proportions"),
        ({"cracks": 2}, "cracks"),
        ({"sensitivity": -1}, "sensitivity"),
        ({"method": "sam"}, "'similar', 'select' or 'color'"),
        ({"method": "similar", "tolerance": 3}, "'tolerance' does not apply"),
        ({"method": "color", "boxes": [(1, 2, 30, 40)]}, "'boxes' does not apply"),
        ({"device": "abacus"}, "Cannot use the device"),
    ],
)
def test_an_invalid_request_is_rejected_before_any_network_runs(options, message, calls):
    with pytest.raises(mi.MuralError, match=message):
        mi.propose_mask(IMAGE, **{"plaster": CENTERS[:1], **options})
    assert not calls
