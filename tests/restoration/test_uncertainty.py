"""Candidates, their best estimate, and the error to expect."""

import numpy as np
import pytest
from scipy import ndimage, stats
from support import (
    compute_hole_rmse,
    make_fractal_image,
    make_stub_pipeline,
)

import muralinpaint as mi
from muralinpaint.damage.patches import Flaking, Lacunae
from muralinpaint.demo.ornament import draw_ornament


@pytest.fixture(scope="module")
def sampled():
    truth, rng = draw_ornament()[:192, :192], np.random.default_rng(0)
    mask = Lacunae((24, 30))((192, 192), 0.12, rng) | Flaking()((192, 192), 0.06, rng)
    return truth, mask, mi.restore(truth, mask, samples=8)


def test_one_sample_has_no_uncertainty(image, mask):
    result = mi.restore(image, mask)
    assert result.uncertainty is None
    assert [np.array_equal(each.image, result.image) for each in result.candidates] == [True]


def test_uncertainty_follows_the_error_better_than_depth_does(sampled):
    truth, mask, result = sampled
    error = np.abs(result.image - truth.astype(float)).mean(2)
    local = ndimage.gaussian_filter(error, 2)[mask] / ndimage.gaussian_filter(mask * 1.0, 2)[mask]
    ours, depth = (
        stats.spearmanr(each[mask], local)[0]
        for each in (result.uncertainty, ndimage.distance_transform_edt(mask))
    )
    assert ours > max(0.5, depth)
    assert result.uncertainty[mask].mean() == pytest.approx(error[mask].mean(), rel=0.35)
    assert result.record["calibrated"] and not result.uncertainty[~mask].any()


def test_candidates_differ_in_shape_where_paint_is_far(sampled):
    truth, mask, result = sampled
    images = np.array([each.image for each in result.candidates], float)
    assert len(images) == 8 and (images[:, ~mask] == truth[~mask]).all()
    apart = ndimage.gaussian_filter(images, (0, 2, 2, 0)).std(0).mean(2)
    depth = ndimage.distance_transform_edt(mask)
    assert apart[depth > 6].mean() > max(4, 1.5 * apart[depth == 1].mean())
    assert compute_hole_rmse(result.image, truth, mask) < np.mean(
        [compute_hole_rmse(i, truth, mask) for i in images]
    )


def test_every_model_gives_several_samples(model, image, mask):
    result = model(image, mask, samples=2)
    assert (result.uncertainty[mask] > 0).all() and np.array_equal(
        result.image[~mask], image[~mask]
    )
    assert np.array_equal(
        result.uncertainty, model(image * ~mask[..., None], mask, samples=2).uncertainty
    )


def test_each_view_is_turned_back_and_takes_its_drawing_along(image, mask):
    pipeline, seen = make_stub_pipeline(
        lambda scene: 0.2 + 0.5 * scene.guides["lines"].values + 0.2 * scene.picture
    )
    drawing = np.ones(mask.shape, bool)
    drawing[24, 10:45] = False
    first, *others = pipeline(image, mask, lines=drawing, samples=8).candidates
    assert len({scene.mask.numpy().tobytes() for scene in seen}) == 8
    assert all(np.array_equal(each.image, first.image) for each in others)


def test_uncertainty_is_in_the_pictures_units(image, mask):
    eight, sixteen, unit = (
        mi.restore(each, mask, samples=2, texture=0, precision="float32").uncertainty
        for each in (image, image * np.uint16(257), image / np.float32(255))
    )
    np.testing.assert_allclose(sixteen / 257, eight, rtol=0.02)
    np.testing.assert_allclose(unit * 255, eight, rtol=0.02)


def test_the_middle_of_a_wide_loss_is_not_taken_for_certain(stub_pipeline):
    wall, mask = make_fractal_image(520), np.zeros((520, 520), bool)
    mask[70:450, 70:450] = True
    result = stub_pipeline(wall, mask, samples=2, tile=128)
    middle = (slice(200, 320),) * 2
    error = np.abs(result.image - wall.astype(float))[middle].mean()
    assert result.uncertainty[middle].mean() == pytest.approx(error, rel=0.5)
    assert result.record["calibrated"] is False


def test_a_pick_changes_one_loss_and_keeps_the_rest(image, mask):
    result = mi.restore(image, mask, samples=3)
    picked, loss = result.pick(2, at=(40, 25)), np.zeros_like(mask)
    loss[20:36, 30:52] = True
    assert np.array_equal(
        picked.image, np.where(loss[..., None], result.candidates[2].image, result.image)
    )
    assert not np.array_equal(picked.image, result.image)
    assert np.array_equal(
        mi.restore(image, mask, samples=3, picks=[(2, 40, 25)]).image, picked.image
    )
    for bad, cause in [
        ((3, (40, 25)), "no candidate 3"),
        ((0, (25, 40)), "no loss"),
        ((0, (-1, 0)), "no loss"),
    ]:
        with pytest.raises(mi.InputError, match=cause):
            result.pick(*bad)
