"""Chroma that JPEG compression has spread from damage into the adjacent pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import compress_as_jpeg, compute_hole_rmse, make_mural

import muralinpaint as mi
from muralinpaint.registry import build
from muralinpaint.restoration.chroma_bleed import detect_chroma_bleed

OCHRE = (190, 110, 40)


def make_damage_mask(simulator_name, seed=0):
    return build("masks", simulator_name)((128, 160), 0.15, np.random.default_rng(seed))


@pytest.mark.parametrize("model", ["dcadif-small", "biharmonic"])
@pytest.mark.parametrize("plaster", [(0, 0, 0), (205, 195, 175)])
def test_plaster_in_a_jpeg_does_not_tint_the_fill(model, plaster):
    mask = make_damage_mask("flaking")
    image = OCHRE + np.random.default_rng(0).normal(0, 4, (*mask.shape, 1))
    decoded = np.array(
        compress_as_jpeg(np.where(mask[..., None], plaster, image).astype(np.uint8), 92)
    )
    result = mi.restore(decoded, mask, model)
    assert result.record["rim_colour_ignored"]
    assert np.array_equal(result.image[~mask], decoded[~mask])
    assert np.abs(result.image[mask].mean(0) - OCHRE).max() < 10

    decoded[mask] = 77
    assert compute_hole_rmse(mi.restore(decoded, mask, model).image, result.image, mask) == 0


@given(st.sampled_from(["cracks", "flaking", "lacunae"]), st.integers(0, 1000), st.booleans())
def test_no_bleed_is_detected_in_an_undamaged_image(simulator_name, seed, compressed):
    image = make_mural(128, 160, seed)
    assert not detect_chroma_bleed(
        np.array(compress_as_jpeg(image, 92)) if compressed else image,
        make_damage_mask(simulator_name, seed),
        255,
    )


def test_a_linear_color_gradient_is_not_bleed():
    rows, columns = np.indices((128, 160))
    assert not detect_chroma_bleed(np.dstack([2 * rows, columns, 255 - 2 * rows]), rows < 30, 255)


@pytest.mark.parametrize("size", [(1, 9), (2, 2), (3, 200), (200, 1)])
def test_no_bleed_is_detected_in_a_very_thin_image(size):
    assert not detect_chroma_bleed(make_mural(*size), np.indices(size).sum(0) % 7 == 0, 255)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_small_distant_region_does_not_hide_the_bleed_of_others(
    stub_pipeline, enable_streaming, streamed
):
    mask = np.zeros((1400, 700), bool)
    mask[5, 5], mask[1200:1328, 500:660] = True, make_damage_mask("flaking")
    decoded = np.array(compress_as_jpeg(np.where(mask[..., None], 0, OCHRE).astype(np.uint8), 92))
    if streamed:
        enable_streaming()
    assert stub_pipeline(decoded, mask).record["rim_colour_ignored"]
