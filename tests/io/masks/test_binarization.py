"""Opaque masks: two-valued, soft and compressed."""

import numpy as np
import pytest
from PIL import Image, ImageFilter
from scipy import ndimage
from support import compress_as_jpeg, load_mask_array

import muralinpaint as mi

RED_AND_BLACK = (np.arange(88)[:, None] < 36) * np.uint8([255, 0, 0])
MASK_FORMS = {
    "0/1": lambda m: m.astype(np.int64),
    "0/255": lambda m: m * np.uint8(255),
    "16-bit": lambda m: m * np.uint16(65535),
    "float": lambda m: m.astype(float),
    "signed float": lambda m: 2.0 * m - 1,
    "1-bit": Image.fromarray,
    "palette": lambda m: Image.fromarray(m * np.uint8(255)).convert("P"),
    "quantized": lambda m: Image.fromarray(m * np.uint8(255)).convert("RGB").quantize(),
    "blue on black": lambda m: m[..., None] * np.uint8([0, 0, 120]),
    "white on off-black": lambda m: np.where(m, 235, 16).astype(np.uint8),
    "white on noise": lambda m: np.where(m, 255, np.random.default_rng(0).integers(0, 9, m.shape)),
    "two grays": lambda m: m * np.where(np.arange(88) < 44, 255, 90).astype(np.uint8),
    "faint crack": lambda m: m * np.where(np.arange(72)[:, None] == 50, 70, 255).astype(np.uint8),
    "opaque alpha": lambda m: Image.fromarray(m).convert("RGBA"),
    "red on white": lambda m: 255 - m[..., None] * np.uint8([0, 255, 255]),
    "red and black on white": lambda m: np.where(m[..., None], RED_AND_BLACK, np.uint8(255)),
    "pink on white": lambda m: 255 - m[..., None] * np.uint8([0, 81, 54]),
}


@pytest.mark.parametrize("form", MASK_FORMS)
def test_mask_forms_agree(raster_mode, mask, form):
    assert np.array_equal(load_mask_array(MASK_FORMS[form](mask), mask.shape), mask)


@pytest.mark.parametrize("quality", [30, 70, 85, 95])
def test_jpeg_noise_is_not_taken_for_labels(mask, tmp_path, quality):
    Image.fromarray(mask).convert("RGB").save(tmp_path / "mask.jpg", quality=quality)
    assert np.array_equal(load_mask_array(tmp_path / "mask.jpg", mask.shape), mask)
    decoded = np.asarray(compress_as_jpeg(mask * np.uint8(255), quality))
    assert np.array_equal(load_mask_array(decoded, mask.shape), mask)


def test_a_soft_edge_is_cut_at_half(mask):
    mask[50] = False
    soft = Image.fromarray(mask).convert("L").filter(ImageFilter.GaussianBlur(1))
    assert (load_mask_array(soft, mask.shape) ^ mask).sum() <= 8


@pytest.mark.parametrize("peak", [255, 90])
def test_a_wide_feather_is_not_taken_for_labels(peak):
    radius = np.hypot(*np.indices((900, 900)) - 450)
    feather = (peak * np.exp(-((radius / 200) ** 2))).round().astype(np.uint8)
    actual = load_mask_array(feather, feather.shape)
    assert actual[feather > peak / 2].all() and not actual[feather < peak / 5].any()


def test_red_on_white_survives_jpeg(mask, tmp_path):
    Image.fromarray(MASK_FORMS["red on white"](mask)).save(tmp_path / "mask.jpg", quality=75)
    actual = load_mask_array(tmp_path / "mask.jpg", mask.shape)
    assert actual[mask].all() and not actual[~ndimage.binary_dilation(mask, iterations=8)].any()


def test_an_inverted_mask_needs_its_polarity(mask):
    inverted = ~mask * np.uint8(255)
    with pytest.raises(mi.InputError, match="inverted"):
        load_mask_array(inverted, mask.shape)
    assert np.array_equal(load_mask_array(inverted, mask.shape, "black"), mask)
    assert np.array_equal(load_mask_array(inverted, mask.shape, "white"), ~mask)
    assert np.array_equal(load_mask_array(~mask, mask.shape), ~mask)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.full((72, 88), np.nan), "NaN"),
        (np.ones((72, 88), bool), "whole image"),
        (np.zeros((88, 72), bool), "proportions"),
        (np.tile(np.linspace(0, 1, 88), (72, 1)), "mid-tones"),
    ],
)
def test_an_unusable_mask_names_its_cause(source, cause):
    with pytest.raises(mi.InputError, match=cause):
        load_mask_array(source, (72, 88))
