"""The four cues against scikit-image, within the tolerances that docs/papers.md states."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import feature, filters
from support import make_fractal_image

from muralinpaint.features import feature_fusion as fusion
from muralinpaint.io.tensors import to_batch_tensor
from muralinpaint.registry import build

INTERIOR = (slice(8, -8),) * 2


@pytest.fixture(scope="module")
def grayscale():
    return ndimage.gaussian_filter(make_fractal_image(128).mean(2) / 255, 1)


def to_tensor(grayscale):
    return to_batch_tensor(grayscale[..., None])


def test_gabor_matches_scikit_image(grayscale):
    angles = np.arange(4) * np.pi / 4
    expected = np.mean(
        [np.hypot(*filters.gabor(grayscale, 0.25, a, mode="nearest")) for a in angles], 0
    )
    error = fusion.compute_gabor_energy(to_tensor(grayscale), 0.25)[0, 0].numpy() - expected
    assert np.abs(error).mean() < 0.1 * expected.mean()


def test_hog_matches_scikit_image(grayscale):
    expected = feature.hog(grayscale, 9, (8, 8), (1, 1), "L2", feature_vector=False)[:, :, 0, 0]
    actual = (
        fusion.compute_cell_histograms(fusion.compute_orientation_votes(to_tensor(grayscale)))[0]
        .permute(1, 2, 0)
        .numpy()
    )
    assert np.abs(actual - expected)[1:-1, 1:-1].mean() < 0.02


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_lbp_matches_scikit_image(grayscale):
    expected = feature.local_binary_pattern(grayscale, 8, 1) / 255
    assert (
        np.abs(fusion.compute_binary_pattern(to_tensor(grayscale))[0, 0].numpy() - expected)[
            INTERIOR
        ].mean()
        < 0.07
    )


def test_canny_matches_scikit_image(grayscale):
    # scikit-image thresholds Sobel's response, which is eight times the slope.
    expected = feature.canny(grayscale, 0, 8 * 0.02, 8 * 0.02)[INTERIOR]
    actual = (fusion.compute_suppressed_gradient(to_tensor(grayscale))[0, 0].numpy() > 0.02)[
        INTERIOR
    ]
    assert expected.sum() > 500
    for edges, other_edges in ((actual, expected), (expected, actual)):
        assert ndimage.binary_dilation(other_edges, np.ones((3, 3)))[edges].mean() > 0.9
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.3)


def test_fused_map_uses_the_weights_and_threshold_of_table_1():
    extractor, image = (
        build("extractors", "feature-fusion"),
        to_batch_tensor(make_fractal_image(64)),
    )
    cues = extractor.cues(image)
    assert all(
        cue.shape == (1, 1, 64, 64) and 0 <= cue.min() < cue.max() <= 1 for cue in cues.values()
    )
    fused = 0.1 * cues["gabor"] + 0.1 * cues["hog"] + 0.25 * cues["lbp"] + 0.55 * cues["canny"]
    torch.testing.assert_close(extractor(image), fused)
    assert torch.equal(extractor.edges(image), extractor(image) > 0.4)


def test_batched_tiles_match_the_full_image():
    extractor, image = fusion.FeatureFusion(), to_batch_tensor(make_fractal_image(128))
    tiles = extractor(torch.cat([image[..., :80, :80], image[..., 32:112, 48:]]))
    torch.testing.assert_close(
        tiles[1, :, 16:-16, 16:-16], extractor(image)[0, :, 48:96, 64:112], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("cue", fusion.CUES)
def test_each_cue_has_a_finite_gradient_in_flat_regions(cue):
    image = to_batch_tensor(make_fractal_image(48))
    image[..., 24:] = 0.5
    fusion.FeatureFusion().cues(image.requires_grad_())[cue].sum().backward()
    assert image.grad.isfinite().all()
    assert image.grad.any()


def test_statistics_distinguish_styles():
    extractor, textured = (
        fusion.FeatureFusion(),
        [to_batch_tensor(make_fractal_image(64, seed)) for seed in range(3)],
    )
    styles = extractor.compare_styles(
        {"textured": textured, "flat": [0.2 * image for image in textured]}
    )
    means = [extractor.cues(image)["canny"].mean().item() for image in textured]
    assert styles["textured"]["canny"] == pytest.approx((np.mean(means), np.std(means)), abs=1e-5)
    assert styles["textured"]["gabor"][0] > 2 * styles["flat"]["gabor"][0]
