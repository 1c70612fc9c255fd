"""Exemplar synthesis, as seen through `restore`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.feature import match_template
from support import compute_hole_rmse, make_fractal_image, make_mural

import muralinpaint as mi
from muralinpaint.evaluation.metrics import compute_detail_ratio, compute_periodic_fraction
from muralinpaint.io.tensors import to_batch_tensor


def make_disc(side, radius):
    rows, columns = np.mgrid[:side, :side] - side / 2
    return np.hypot(rows, columns) < radius


def measure_detail(restored, truth, mask):
    return compute_detail_ratio(
        to_batch_tensor(restored), to_batch_tensor(truth), to_batch_tensor(mask[..., None])
    ).item()


@pytest.mark.parametrize("radius", [34, 70])
def test_a_large_hole_gets_the_walls_detail_without_a_grid(radius):
    wall, mask = make_fractal_image(224), make_disc(224, radius)
    smooth, textured = (mi.restore(wall, mask, texture=texture).image for texture in (0, 1))
    assert measure_detail(smooth, wall, mask) < 0.3
    assert 0.55 < measure_detail(textured, wall, mask) < 1.3
    assert (
        compute_periodic_fraction(to_batch_tensor(textured), to_batch_tensor(mask[..., None])) < 0.3
    )
    assert compute_hole_rmse(smooth, wall, mask) < compute_hole_rmse(textured, wall, mask)


def test_detail_survives_at_four_times_the_resolution():
    wall, mask = make_fractal_image(128), make_disc(128, 28)
    large = np.asarray(Image.fromarray(wall).resize((512, 512), Image.Resampling.LANCZOS))
    restored = Image.fromarray(mi.restore(large, mask.repeat(4, 0).repeat(4, 1)).image)
    reduced = np.asarray(restored.resize((128, 128), Image.Resampling.LANCZOS))
    assert measure_detail(reduced, wall, mask) > 0.6


def test_texture_scales_the_difference_from_the_smooth_fill():
    wall, mask = make_fractal_image(128) / np.float32(255), make_disc(128, 24)
    none, half, full = (mi.restore(wall, mask, texture=amount).image for amount in (0, 0.5, 1))
    np.testing.assert_allclose(half, (none + full) / 2, atol=1e-5)


@settings(max_examples=4)
@given(seed=st.integers(0, 999), radius=st.sampled_from([20, 60]))
def test_masked_and_transparent_pixels_are_never_copied(seed, radius):
    rgba, mask = (
        np.dstack([make_mural(160, 160, seed), np.full((160, 160), 255, np.uint8)]),
        make_disc(160, radius),
    )
    rgba[:, :14, 3] = 0
    altered = rgba.copy()
    altered[mask, :3] = altered[:, :14, :3] = (255, 0, 255)
    first, second = (mi.restore(image, mask, seed=seed).image for image in (rgba, altered))
    assert np.array_equal(first[mask], second[mask])


@pytest.mark.parametrize("radius", [32, 64])
def test_an_eye_is_not_repeated(radius):
    eye = Image.new("L", (28, 20), 255)
    draw = ImageDraw.Draw(eye)
    draw.ellipse((2, 3, 25, 16), outline=50, width=2)
    draw.ellipse((10, 6, 17, 13), fill=30)
    eye, mask = np.asarray(eye) / 255, make_disc(256, radius)
    wall = np.random.default_rng(0).normal(180, 5, mask.shape)
    for angle in np.linspace(0, 2 * np.pi, 8, endpoint=False):
        top, left = (int(128 + (radius + 17) * f(angle)) for f in (np.sin, np.cos))
        wall[top - 10 : top + 10, left - 14 : left + 14] *= eye
    result = mi.restore(wall.astype(np.uint8), mask, samples=2)
    for candidate in result.candidates:
        correlation = match_template(candidate.image, eye, pad_input=True)
        assert correlation[~mask].max() > 0.9
        assert correlation[make_disc(256, radius - 8)].max() < 0.6


@pytest.mark.parametrize("model", ["dcadif-small", "fedr-small"])
def test_a_two_tone_wall_gets_no_third_hue(model):
    luma = make_mural(160, 160).mean(2, keepdims=True) / 255
    wall, mask = (luma * (230, 170, 110)).astype(np.uint8), make_disc(160, 30)
    mask[10:16] = True
    fill = mi.restore(wall, mask, model).image[mask].astype(float)
    assert np.abs(fill @ (1, -2, 1)).max() / 6**0.5 < 5  # the green-magenta axis


def test_candidates_differ_by_their_synthesis_and_keep_the_tone():
    wall, mask = make_fractal_image(160), make_disc(160, 34)
    result = mi.restore(wall, mask, samples=3)
    images = np.array([each.image for each in result.candidates], float)
    interior = make_disc(160, 22)
    assert images.std(0)[interior].mean() > 5
    assert ndimage.gaussian_filter(images, (0, 10, 10, 0)).std(0)[interior].mean() < 3
    assert not np.array_equal(result.candidates[0].uncertainty, result.uncertainty)
    smooth = mi.restore(wall, mask, samples=3, texture=0)
    assert result.uncertainty[interior].mean() > 1.05 * smooth.uncertainty[interior].mean()


def test_a_wrapped_smooth_model_gets_texture():
    wall, mask = make_fractal_image(128), make_disc(128, 28)
    pipeline = mi.wrap(lambda image, hole: image, smooth_estimate=True)
    assert measure_detail(pipeline(wall, mask).image, wall, mask) > 0.7
    assert measure_detail(pipeline(wall, mask, texture=0).image, wall, mask) < 0.3


def test_tiles_meet_without_a_seam_in_a_wide_hole():
    wall, mask = make_fractal_image(400), make_disc(400, 150)
    result = mi.restore(wall, mask, tile=160)
    steps = np.abs(np.diff(result.image[110:290, 110:290].mean(2), axis=1)).mean(0)
    assert result.record["tiles"] > 9
    assert 0.6 * np.median(steps) < steps.min() and steps.max() < 1.5 * np.median(steps)
