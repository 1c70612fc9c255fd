"""`mask_color`, `grow` and `protect`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from support import compress_as_jpeg, compute_hole_rmse, load_mask_array, make_mural

import muralinpaint as mi


def overpaint(image, mask, color, opacity=1):
    mixed = opacity * np.array(color) + (1 - opacity) * image
    return np.where(mask[..., None], mixed.round(), image).astype(np.uint8)


@pytest.mark.parametrize("color", ["magenta", "#ff00ff", "#F0F", "255, 0, 255", (255, 0, 255)])
def test_a_painted_copy_is_a_mask_for_the_image_or_for_itself(stub_pipeline, image, mask, color):
    copy = overpaint(image, mask, (255, 0, 255))
    assert np.array_equal(stub_pipeline(image, copy, mask_color=color).mask, mask)
    assert np.array_equal(stub_pipeline(copy, copy, mask_color=color).mask, mask)
    assert np.array_equal(stub_pipeline(image * np.uint16(257), copy, mask_color=color).mask, mask)
    larger = copy.repeat(2, 0).repeat(2, 1)
    actual = stub_pipeline(image, larger, mask_color=color).mask
    assert actual[mask].all() and actual.sum() < 1.05 * mask.sum()


def test_translucent_and_compressed_overpaint_is_detected(stub_pipeline, image, mask):
    thin = overpaint(image, mask, (0, 255, 0), opacity=0.5)
    assert np.array_equal(stub_pipeline(image, thin, mask_color="lime").mask, mask)
    actual = stub_pipeline(
        image, compress_as_jpeg(overpaint(image, mask, (0, 255, 0))), mask_color="lime"
    ).mask
    assert actual[mask].all()
    assert not actual[~ndimage.binary_dilation(mask, np.ones((9, 9)))].any()


def test_original_pixels_of_that_color_are_not_marked(stub_pipeline, image, mask):
    image[62:, :20] = 255
    assert not mask[58:, :24].any()
    actual = stub_pipeline(image, overpaint(image, mask, (255, 255, 255)), mask_color="white").mask
    assert np.array_equal(actual, mask)


@pytest.mark.parametrize("plaster", [245, 255])
def test_a_stroke_counts_over_plaster_of_its_own_color(stub_pipeline, image, plaster):
    stroke = np.zeros(image.shape[:2], bool)
    stroke[20:50, 20:50], image[22:48, 22:48] = True, plaster
    actual = stub_pipeline(
        image, overpaint(image, stroke, (255, 255, 255)), mask_color="white"
    ).mask
    assert actual[22:48, 22:48].all() and not actual[~stroke].any()


@given(radius=st.integers(0, 40), seed=st.integers(0, 99))
def test_grow_dilates_by_a_disk(radius, seed):
    marks = np.random.default_rng(seed).random((30, 200)) < 0.002
    marks[0, 0], marks[:, 150:] = True, False
    expected = ndimage.distance_transform_edt(~marks) < radius + 0.5
    assert np.array_equal(load_mask_array(marks, marks.shape, grow=radius), expected)


def test_protected_pixels_are_unchanged_by_a_dilated_mask(image, mask, tmp_path):
    protected = np.zeros(mask.shape, bool)
    protected[:, 40:] = True
    Image.fromarray(protected[::2, ::2]).save(tmp_path / "protected.png")
    result = mi.restore(image, mask, "biharmonic", grow=3, protect=tmp_path / "protected.png")
    assert np.array_equal(result.image[protected], image[protected])
    assert np.array_equal(result.mask, load_mask_array(mask, mask.shape, grow=3) & ~protected)
    assert (result.record["settings"]["grow"], "protect" in result.record["inputs"]) == (3, True)
    with pytest.raises(mi.OutputError, match="an input"):
        result.save(tmp_path / "protected.png")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mask_color": "lapis"}, "Invalid mask_color"),
        ({"mask_color": (300, 0, 0)}, "Invalid mask_color"),
        ({"mask_color": "lime"}, "no pixels of mask_color"),
        ({"mask_color": "red", "damage": "black"}, "both select"),
        ({"grow": -1}, "'grow'"),
        ({"grow": 200}, "whole image"),
        ({"protect": np.zeros((9, 90))}, "protect mask is 90 x 9"),
        ({"protect": 1 - np.eye(72, 88), "damage": "black"}, "white protects"),
    ],
)
def test_an_invalid_option_names_its_cause(image, mask, options, cause):
    with pytest.raises(mi.MuralError, match=cause):
        mi.restore(image, mask, "biharmonic", **options)


def test_a_painted_copy_without_its_color_is_rejected_with_advice(image, mask):
    with pytest.raises(mi.InputError, match="mask_color"):
        mi.restore(image, overpaint(image, mask, (255, 0, 255)))


def make_soft_spots(sigma):
    """The opacity of the blanking color at each pixel."""
    spots = np.zeros((120, 150))
    spots[20:44, 30:60] = spots[70:100, 90:115] = 1
    return ndimage.gaussian_filter(spots, sigma)


SOFT_FORMS = {
    "white": lambda opacity: (opacity, {}),
    "black": lambda opacity: (255 - opacity, {"damage": "black"}),
    "layer": lambda opacity: (np.dstack([np.full_like(opacity, 200)] * 3 + [opacity]), {}),
}


@pytest.mark.parametrize("form", SOFT_FORMS)
@pytest.mark.parametrize("sigma", [1, 2.5])
@pytest.mark.parametrize("blank", [0, 255, (255, 0, 255)])
def test_a_soft_edge_is_damage_only_where_the_image_is_stained(stub_pipeline, blank, sigma, form):
    original, opacity = make_mural(120, 150), make_soft_spots(sigma)
    mask, options = SOFT_FORMS[form]((255 * opacity).round().astype(np.uint8))
    blanked = (original + opacity[..., None] * (np.array(blank) - original.astype(float))).astype(
        np.uint8
    )
    assert np.array_equal(stub_pipeline(original, mask, **options).mask, opacity > 0.5)
    result = stub_pipeline(blanked, mask, **options)
    assert result.mask[opacity > 0.04].all() and not result.mask[opacity < 0.02].any()
    assert (
        compute_hole_rmse(result.image, stub_pipeline(original, result.mask).image, result.mask) < 5
    )


def test_a_stained_edge_is_detected_below_regions_with_hard_edges(stub_pipeline):
    opacity = np.zeros((1400, 700))
    opacity[10:300:20, 10:600], opacity[1200:1320, 500:650] = 1, make_soft_spots(1)
    actual = stub_pipeline(make_mural(1400, 700) / 255 * (1 - opacity[..., None]), opacity).mask
    assert actual[opacity > 0.04].all() and not actual[opacity < 0.02].any()


def test_a_stained_edge_is_detected_on_a_streamed_image_and_can_be_protected(
    stub_pipeline, enable_streaming
):
    opacity = make_soft_spots(1)
    blanked, protected = (
        make_mural(120, 150) / 255 * (1 - opacity[..., None]),
        np.indices(opacity.shape)[1] > 75,
    )
    expected = stub_pipeline(blanked, opacity, protect=protected).mask
    assert expected.sum() > 24 * 30 and not expected[protected].any()
    enable_streaming()
    assert np.array_equal(stub_pipeline(blanked, opacity, protect=protected).mask, expected)
