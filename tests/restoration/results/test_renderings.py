"""Renderings that distinguish a fill from paint, and the layer that holds the fill."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from support import make_fractal_image, make_square_mask

import muralinpaint as mi
from muralinpaint.restoration.results import sparse_pixels

RENDERINGS = ["neutral", "lowered", "tratteggio"]


def make_variants(image):
    rng = np.random.default_rng(0)
    uint16 = image * np.uint16(256) + rng.integers(256, size=image.shape, dtype=np.uint16)
    return {
        "16-bit": uint16,
        "gray": image[..., 0],
        "float": uint16 / np.float32(65535),
        "alpha": np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]),
    }


@pytest.mark.parametrize("kind", ["16-bit", "gray", "float", "alpha"])
@pytest.mark.parametrize("rendering", RENDERINGS)
def test_intact_pixels_stay_and_damage_never_shows(stub_pipeline, image, mask, kind, rendering):
    source = make_variants(image)[kind]
    mimetic, other = stub_pipeline(source, mask), source.copy()
    other[mask] = np.nan if kind == "float" else 0
    rendered = mimetic.render(rendering)
    assert rendered.image.dtype == source.dtype and np.array_equal(
        rendered.image[~mask], source[~mask]
    )
    assert not np.array_equal(rendered.image, mimetic.image)
    assert np.array_equal(stub_pipeline(other, mask, rendering=rendering).image, rendered.image)
    assert np.array_equal(rendered.render("mimetic").image, mimetic.image)


@pytest.mark.parametrize("rendering", ["mimetic", *RENDERINGS])
def test_a_streamed_wall_is_rendered_alike(
    stub_pipeline, enable_streaming, image, mask, tmp_path, rendering
):
    source = make_variants(image)["16-bit"]
    tifffile.imwrite(tmp_path / "wall.tif", source)
    in_memory = stub_pipeline(source, mask, samples=2, rendering=rendering)
    enable_streaming()
    streamed = stub_pipeline(tmp_path / "wall.tif", mask, samples=2, rendering=rendering)
    streamed.save(tmp_path / "out.tif", also=["layer", "uncertainty", "report", "candidates"])
    for name, expected in {
        "out": in_memory.image,
        "out.tif.layer": in_memory.layer,
        "out.tif.uncertainty": in_memory.uncertainty,
        "out.tif.candidate-1": in_memory.candidates[1].image,
    }.items():
        assert np.array_equal(tifffile.imread(tmp_path / f"{name}.tif"), expected)


def test_a_neutral_tone_is_flat_grayer_and_sampled_around_each_region(stub_pipeline):
    source, mask = np.empty((40, 80, 3), np.uint8), np.zeros((40, 80), bool)
    source[:, :40], source[:, 40:] = (200, 60, 40), (30, 60, 160)
    mask[10:30, 10:30] = mask[10:30, 50:70] = True
    image = stub_pipeline(source, mask, rendering="neutral").image
    # 0.55 of the way from the luma to the color
    assert np.unique(image[mask], axis=0).tolist() == [[45, 61, 116], [155, 78, 67]]


def test_a_lowered_tone_keeps_the_design_with_less_contrast(image, mask):
    result = mi.restore(image, mask)
    full, low = (each.image[mask].mean(1) for each in (result, result.render("lowered")))
    assert (
        np.corrcoef(full, low)[0, 1] > 0.98
        and low.std() < 0.85 * full.std()
        and low.mean() > full.mean()
    )


@pytest.mark.parametrize("tone", [1, 0.05])
@pytest.mark.parametrize("stroke", [1, 3])
def test_tratteggio_is_vertical_and_merges_at_a_distance(stub_pipeline, stroke, tone):
    source, mask = (make_fractal_image(160) * tone).astype(np.uint8), np.zeros((160, 160), bool)
    mask[30:130, 35:125] = True
    mimetic = stub_pipeline(source, mask)
    hatching = mimetic.render("tratteggio", stroke=stroke).image - mimetic.image.astype(float)
    inner = (slice(45, 115), slice(50, 110))
    dy, dx = (np.abs(np.diff(hatching[inner], axis=axis)).mean() for axis in (0, 1))
    assert dx > 2 * dy and dx > tone * 4
    assert np.abs(ndimage.gaussian_filter(hatching, (6 * stroke, 3 * stroke, 0))[inner]).mean() < 2


def test_tratteggio_strokes_are_short_and_depend_only_on_seed_and_position(
    stub_pipeline, monkeypatch
):
    image, mask = np.full((200, 200, 3), 128, np.uint8), make_square_mask(200, 4)[0, 0].numpy() > 0

    def render(mask, seed=0):
        return stub_pipeline(image, mask, seed=seed, rendering="tratteggio", stroke=2).image

    hatched = render(mask)
    pattern = hatched[4:-4, 4:-4, 0] - 128.0
    power = np.abs(np.fft.fft2(pattern)) ** 2
    correlation = np.fft.ifft2(power).real / power.mean()
    assert correlation[2, 0] > 0.7
    assert np.abs(correlation[24:100, 0]).max() < 0.2 and correlation[0, 3:100].max() < 0.3
    assert not np.array_equal(render(mask, seed=1), hatched)
    monkeypatch.setattr(sparse_pixels, "_CHUNK_LENGTH", 1000)
    mask[:, :77] = False
    assert np.array_equal(render(mask)[mask], hatched[mask])


@pytest.mark.parametrize("rendering", RENDERINGS)
def test_a_rendering_can_be_kept_to_where_the_fill_is_uncertain(
    stub_pipeline, image, mask, rendering
):
    result = stub_pipeline(image, mask, samples=2)
    threshold = float(np.median(result.uncertainty[mask]))
    is_uncertain = (result.uncertainty > threshold)[..., None]
    expected = np.where(is_uncertain, result.render(rendering).image, result.image)
    assert np.array_equal(result.render(rendering, above=threshold).image, expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rendering": "neutral", "above": 3}, "samples"),
        ({"samples": 2, "above": 3}, "limits a rendering"),
        ({"rendering": "neutral", "stroke": 2}, "tratteggio"),
        ({"rendering": "hatched"}, "rendering"),
        ({"candidate": 1}, "no candidate"),
    ],
)
def test_a_choice_that_could_have_no_effect_is_rejected(image, mask, options, cause):
    with pytest.raises(mi.MuralError, match=cause):
        mi.restore(image, mask, **options)


@pytest.mark.parametrize("rendering", RENDERINGS)
def test_an_empty_mask_has_nothing_to_render(stub_pipeline, image, mask, rendering, tmp_path):
    result = stub_pipeline(image, mask & False, samples=2, rendering=rendering)
    result.save(tmp_path / "out.png", also=["report", "layer", "uncertainty"])
    assert np.array_equal(result.image, image)


def test_the_layer_composites_to_exactly_the_result(input_paths, tmp_path):
    result = mi.restore(*input_paths, rendering="tratteggio")
    layer = Image.open(result.save_layer(tmp_path / "layer.png"))
    both = Image.alpha_composite(Image.open(input_paths[0]).convert("RGBA"), layer)
    assert np.array_equal(both.convert("RGB"), result.image)
    assert not np.asarray(layer)[~result.mask].any()
    with pytest.raises(mi.OutputError, match="alpha"):
        result.save_layer(tmp_path / "layer.jpg")


def test_no_layer_is_made_where_none_could_be_exact(stub_pipeline, image, mask, tmp_path):
    translucent = np.dstack([image, np.full(mask.shape, 128, np.uint8)])
    with pytest.raises(mi.InputError, match="translucent"):
        stub_pipeline(translucent, mask).save(tmp_path / "out.png", also=["layer"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("brightness", range(0, 256, 51))
def test_a_lowered_tone_shows_on_paint_of_any_brightness(stub_pipeline, mask, brightness):
    lowered = stub_pipeline(np.full(mask.shape, brightness, np.uint8), mask, rendering="lowered")
    assert (np.abs(lowered.image[mask].astype(int) - brightness) >= 12).all()
