import numpy as np
import pytest
import torch
from detection_stubs import CENTERS, PLASTER_COLOR, assert_covers, install_stubs, make_wall

import muralinpaint as mi
from muralinpaint.detection import outlining, pixel_features, search
from muralinpaint.io.geometry import Box

IMAGE, LOSSES = make_wall()


@pytest.fixture(autouse=True)
def calls(monkeypatch, tmp_path):
    return install_stubs(monkeypatch, tmp_path)


@pytest.fixture
def small_windows(monkeypatch):
    """Makes an image of a few hundred pixels count as a large wall."""
    monkeypatch.setattr(outlining, "MODEL_SIDE", 64)
    monkeypatch.setattr(outlining, "_MIN_SIDE", 64)
    monkeypatch.setattr(search, "_MAX_SINGLE_WINDOW_PIXELS", 1)
    monkeypatch.setattr(search, "_GRID_STEP", 16)
    monkeypatch.setattr(search, "_MIN_SIDE", 64)
    monkeypatch.setattr(search, "_EXAMPLE_SIDE", 48)


def to_array(selection, size=IMAGE.shape):
    mask = np.zeros(size[:2], bool)
    mask[selection.box.slices] = selection.mask
    return mask


def test_a_click_selects_one_loss_with_its_rim():
    mask = to_array(mi.DamageDetector(IMAGE).select_loss(CENTERS[:1]))
    assert_covers(mask, LOSSES[0])
    assert mask[30, 43] and not LOSSES[0, 30, 43]


def test_a_box_selects_one_loss():
    selection = mi.DamageDetector(IMAGE).select_loss(boxes=[(105, 25, 136, 56)])
    assert_covers(to_array(selection), LOSSES[1])


def test_a_further_click_adds_and_costs_one_decoder_call(calls):
    detector = mi.DamageDetector(IMAGE)
    detector.select_loss(CENTERS[:1])
    assert_covers(to_array(detector.select_loss(CENTERS[:2])), LOSSES[:2].any(0))
    assert calls == {"sam": 1, "decoder": 2}


def test_a_paint_click_subtracts_even_where_sam_sees_one_region():
    image, losses = make_wall([(60, 60), (80, 60)])
    mask = to_array(mi.DamageDetector(image).select_loss([(58, 60)], paint=[(82, 60)]))
    assert mask[:, :70][losses[0, :, :70]].all() and not mask[:, 73:].any()


@pytest.mark.parametrize(("paint_value", "predicted_iou"), [(60, 1.0), (200, 0.1)])
def test_a_flake_is_selected_when_sam_outlines_the_paint_around_it(
    paint_value, predicted_iou, monkeypatch
):
    detector = mi.DamageDetector(np.where(LOSSES[0], 240, paint_value).astype(np.uint8))
    everything = torch.full((3, 8, 8), 9.0), torch.full((3,), predicted_iou)
    monkeypatch.setattr(detector._outliner._backbones, "predict_masks", lambda *_: everything)
    assert_covers(to_array(detector.select_loss(CENTERS[:1])), LOSSES[0], rim=4)


def test_a_nearby_click_on_a_large_wall_reuses_the_embedding(small_windows, calls):
    image, losses = make_wall([(80, 60), (96, 66), (20, 20)], radius=5)
    detector = mi.DamageDetector(image)
    assert_covers(to_array(detector.select_loss([(80, 60), (96, 66)])), losses[:2].any(0))
    assert calls["sam"] == 1
    assert_covers(to_array(detector.select_loss([(20, 20)])), losses[2])
    assert calls["sam"] == 2


def test_one_embedding_serves_the_whole_viewport(small_windows, calls):
    detector = mi.DamageDetector(IMAGE)
    detector.viewport = (0, 0, 176, 128)
    assert_covers(to_array(detector.select_loss(CENTERS)), LOSSES.any(0), rim=8)
    assert calls["sam"] == 1


def test_a_loss_larger_than_the_window_is_selected_whole(small_windows):
    image, losses = make_wall([(88, 64)], radius=50)
    detector = mi.DamageDetector(image.clip(100))  # with nothing as dark as a shadow
    assert_covers(to_array(detector.select_loss([(88, 64)])), losses[0], rim=8)


@pytest.mark.parametrize(
    "examples",
    [{"plaster": CENTERS[:1]}, {"boxes": [(15, 15, 46, 46)]}, {"examples": LOSSES[0]}],
    ids=lambda examples: next(iter(examples)),
)
def test_one_example_finds_every_loss(examples):
    assert_covers(to_array(mi.DamageDetector(IMAGE).find_similar(**examples)), LOSSES.any(0))


def test_a_paint_click_rejects_all_similar_paint():
    image = IMAGE.copy()
    image[LOSSES[2:].any(0)] -= np.uint8([25, 12, 0])
    detector = mi.DamageDetector(image)
    assert to_array(detector.find_similar(CENTERS[:1]))[LOSSES[3]].all()
    mask = to_array(detector.find_similar(CENTERS[:1], paint=CENTERS[2:3]))
    assert_covers(mask, LOSSES[:2].any(0))


def test_a_higher_sensitivity_marks_more():
    image = IMAGE.copy()
    image[-20:] = np.linspace(PLASTER_COLOR, (150, 90, 60), 176)
    detector = mi.DamageDetector(image)
    low, high = (detector.find_similar(CENTERS[:1], sensitivity=value).mask for value in (0, 1))
    assert high[low].all() and high.sum() > low.sum()


def test_an_example_may_be_far_outside_the_region(small_windows):
    selection = mi.DamageDetector(IMAGE).find_similar(CENTERS[:1], region=(110, 70, 176, 128))
    assert selection.box == Box(70, 110, 128, 176)
    assert_covers(to_array(selection), LOSSES[3])


def test_a_downscaled_and_tiled_search_follows_the_full_resolution_edges(
    small_windows, monkeypatch, calls
):
    monkeypatch.setattr(search, "MAX_CELLS", 130 * 180)
    monkeypatch.setattr(pixel_features, "_MAX_TILE_PATCHES", 16)
    image, losses = make_wall(np.multiply(CENTERS, 2), (255, 351), 24)
    selection = mi.DamageDetector(image).find_similar(examples=losses[0])
    assert_covers(to_array(selection, image.shape), losses.any(0), rim=4)
    assert calls["dino"] == 2


def test_the_callers_torch_state_neither_matters_nor_changes():
    expected = mi.DamageDetector(IMAGE).find_similar(CENTERS[:1]).mask
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
        mask = mi.DamageDetector(IMAGE, device="cpu").find_similar(CENTERS[:1]).mask
    assert np.array_equal(mask, expected) and torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("size", [(1, 1), (2, 40), (9, 7)])
def test_a_flat_image_is_rejected_as_all_loss(size):
    with pytest.raises(mi.InputError, match="cover the whole"):
        mi.DamageDetector(np.full((*size, 3), 99, np.uint8)).find_similar([(0, 0)])


@pytest.mark.parametrize("name", ["select_loss", "find_similar"])
def test_paint_alone_is_rejected(name):
    with pytest.raises(mi.InputError, match="expected a 'plaster' point"):
        getattr(mi.DamageDetector(IMAGE), name)(paint=[(1, 1)])
