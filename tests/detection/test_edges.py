import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import make_mural

from muralinpaint.detection import edges
from muralinpaint.detection.geometry import Window
from muralinpaint.io.geometry import Box


def test_the_banded_guided_filter_matches_its_definition(monkeypatch):
    monkeypatch.setattr(edges, "_BAND_PIXELS", 1)
    rgb, values = make_mural(50, 30), np.random.default_rng(0).random((50, 30))

    def average(array):
        return ndimage.uniform_filter(array, 5, mode="nearest", axes=(0, 1))

    guide = rgb / 255
    mean = average(guide)
    covariance = average(guide[..., None] * guide[:, :, None]) - mean[..., None] * mean[:, :, None]
    cross = average(guide * values[..., None]) - mean * average(values)[..., None]
    slopes = np.linalg.solve(covariance + edges._EPSILON * np.eye(3), cross[..., None])[..., 0]
    bias = average(values) - (slopes * mean).sum(-1)
    expected = (average(slopes) * guide).sum(-1) + average(bias)
    filtered = edges.apply_guided_filter(rgb, torch.tensor(values).float(), 2)
    assert np.allclose(filtered, expected, atol=1e-4)


@given(st.integers(2, 5), st.integers(0, 9), st.integers(0, 9), st.integers(18, 26))
def test_upscaling_recovers_the_full_resolution_outline(factor, top, left, radius):
    rows, columns = np.ogrid[:83, :91]
    expected = np.hypot(rows - 45, columns - 48) < radius
    image = np.where(expected[..., None], (230, 220, 200), (90, 40, 30)).astype(np.uint8)
    window = Window(Box(top, left, 83, 91), factor)
    rgb, cells = window.read_cells(image), window.read_cells(expected) > 127
    selection = edges.upscale_mask(image, window, rgb, cells, torch.device("cpu"))
    assert np.array_equal(selection.read_mask(Box(0, 0, 83, 91)), expected)


def test_a_shadow_joins_a_deep_loss_and_a_painted_line_does_not():
    rgb, mask = np.full((80, 120, 3), 180, np.uint8), np.zeros((80, 120), bool)
    mask[20:60, 20:60] = True
    rgb[15:20, 30:50] = rgb[40:43, 60:] = 20
    expected = mask.copy()
    expected[14:21, 29:51] = True
    assert np.array_equal(edges.add_shadows(rgb, mask), expected)
