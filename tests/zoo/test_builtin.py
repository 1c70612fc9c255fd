"""The quality of the bundled weights, on synthetic images."""

import numpy as np
import pytest
from skimage import color, feature
from support import compute_hole_rmse, make_fractal_image, make_mural, simulate_photograph

import muralinpaint as mi
from muralinpaint.damage.patches import Lacunae
from muralinpaint.damage.strokes import Cracks
from muralinpaint.demo.ornament import draw_ornament
from muralinpaint.evaluation.metrics import compute_periodic_fraction
from muralinpaint.io.tensors import to_batch_tensor
from muralinpaint.zoo.entries import get_model_entry


@pytest.fixture(scope="module")
def ornament():
    return draw_ornament()[:256, :256]


def compute_psnr_gain(better, worse, truth, mask):
    return 20 * np.log10(
        compute_hole_rmse(worse.image, truth, mask) / compute_hole_rmse(better.image, truth, mask)
    )


def test_dcadif_beats_the_baseline(ornament):
    mask = Cracks()((256, 256), 0.15, np.random.default_rng(0))
    restored, baseline = (
        mi.restore(ornament, mask, name) for name in ("dcadif-small", "biharmonic")
    )
    assert compute_psnr_gain(restored, baseline, ornament, mask) > 1


def test_lines_help_even_if_they_cover_only_part_of_the_hole(ornament):
    mask = Lacunae((24, 30))((256, 256), 0.15, np.random.default_rng(0))
    drawing = ~feature.canny(color.rgb2gray(ornament))
    unguided = mi.restore(ornament, mask)
    assert (
        compute_psnr_gain(mi.restore(ornament, mask, lines=drawing), unguided, ornament, mask) > 1.5
    )
    left = np.arange(256) < 128
    partial = mi.restore(ornament, mask, lines=drawing | ~left)
    assert compute_psnr_gain(partial, unguided, ornament, mask & left) > 1.5
    assert compute_psnr_gain(partial, unguided, ornament, mask & ~left) > -0.3


def test_a_blank_drawing_equals_no_drawing(image, mask):
    blank = mi.restore(image, mask, lines=np.ones(mask.shape))
    assert np.array_equal(blank.image, mi.restore(image, mask).image)


def test_a_large_fill_has_grain_and_no_periodic_artifact():
    image = np.random.default_rng(0).normal(140, 8, (192, 192)).astype(np.uint8)
    mask = np.zeros(image.shape, bool)
    mask[50:140, 50:140] = True
    filled = mi.restore(image, mask).image
    assert (
        compute_periodic_fraction(
            to_batch_tensor(np.dstack([filled] * 3)), to_batch_tensor(mask[..., None])
        )
        < 0.3
    )
    assert filled[70:120, 70:120].std() > 2
    assert np.diff(mi.restore(image, mask, texture=0).image[70:120, 70:120].astype(int)).std() < 1


def test_grain_is_copied_from_a_style_image(mask):
    image = np.full((*mask.shape, 3), 140, np.uint8)
    rough = np.random.default_rng(0).normal(140, 15, (150, 99)).astype(np.uint8)
    plain, styled = (mi.restore(image, mask, style=s).image[24:32, 34:48] for s in (None, rough))
    assert styled.std() > plain.std() + 1


@pytest.mark.parametrize("scheduler", ["ddim", "dpm++"])
def test_more_steps_give_a_different_fill_of_similar_psnr(mask, scheduler):
    image = make_mural(*mask.shape)
    one, four = mi.restore(image, mask), mi.restore(image, mask, steps=4, scheduler=scheduler)
    assert not np.array_equal(one.image, four.image)
    assert compute_psnr_gain(four, one, image, mask) > -3


def test_fedr_recovers_a_hole_from_a_reference_photograph():
    image, mask = make_fractal_image(192), np.zeros((192, 192), bool)
    mask[70:120, 60:130] = True
    unguided, guided = (
        mi.restore(image, mask, "fedr-small", reference=r)
        for r in (None, simulate_photograph(image))
    )
    assert compute_psnr_gain(guided, unguided, image, mask) > 3


def test_fedr_follows_the_prompts_color():
    """Downloads the text encoder (90 MB), as a user's first prompt does."""
    image, mask = make_fractal_image(160), np.zeros((160, 160), bool)
    mask[45:115, 45:115] = True
    blue, red = (
        mi.restore(image, mask, "fedr-small", prompt=prompt).image[mask].mean(0)
        for prompt in ("azurite blue", "cinnabar red")
    )
    assert (red[0] - red[2]) - (blue[0] - blue[2]) > 10


def test_fedr_needs_no_text_encoder_without_a_prompt(monkeypatch, image, mask):
    monkeypatch.setattr("muralinpaint.conditioners.text.load_text_encoder", None)
    assert mi.restore(image, mask, "fedr-small", prompt=" ").record["guides"] == []


@pytest.mark.parametrize("name", ["dcadif-small", "fedr-small"])
def test_shipped_models_are_small_and_have_a_card_and_the_guides_listed(name):
    pipeline, entry = mi.load(name), get_model_entry(name)
    assert (pipeline.guides, pipeline.manifest.licence) == (entry.guides, entry.licence)
    parameters = sum(weight.numel() for weight in pipeline.model.parameters())
    assert parameters == pytest.approx(entry.parameters, rel=0.005)
    assert (entry.source / "weights.safetensors").stat().st_size <= 16 * 2**20
    assert f"# {name}" in pipeline.card
