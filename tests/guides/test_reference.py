"""`Reference.read`: automatic alignment, tone matching and `reference_points`."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from support import compress_as_jpeg, make_fractal_image, make_stub_pipeline, simulate_photograph

import muralinpaint as mi
from muralinpaint.guides.base import Target
from muralinpaint.guides.reference import Reference
from muralinpaint.io.pictures import open_image
from muralinpaint.io.rasters import LazyRaster
from muralinpaint.restoration.overview import build_overview
from muralinpaint.restoration.tile_source import make_tile_source

SIDE = 160
WALL = make_fractal_image(SIDE)
HOLE = np.zeros((SIDE, SIDE), bool)
HOLE[60:100, 50:105] = True
CORNERS = [(40, 50), (115, 45), (120, 110), (45, 115)]


def read_lazily(source, image=WALL, mask=HOLE, points=None):
    """Returns the raster, and the record after a JSON round trip."""
    target = Target(
        mask.shape,
        lambda: build_overview(make_tile_source(open_image(image), mask)),
        [],
        {},
        {"reference_points": points},
        mask,
        lambda other: other is image,
    )
    raster = Reference().read(source, target)
    return raster, json.loads(json.dumps(target.record["reference"], allow_nan=False))


def read_reference(*arguments, **options):
    """Returns the RGB, the bool validity and the record."""
    raster, record = read_lazily(*arguments, **options)
    return raster[:, :][..., :3], raster[:, :][..., 3] == 255, record


def convert_to_gray(rgb):
    return np.asarray(Image.fromarray(rgb).convert("L"))[..., None]


def compute_rmse(first, second, mask=HOLE):
    return np.sqrt(np.square(first[mask].astype(float) - second[mask]).mean())


def rotate_image(values, angle=12, **options):
    image = Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
    return np.asarray(image.rotate(angle, Image.Resampling.BICUBIC, expand=True, **options))


def resample_wall(to_wall, side=SIDE):
    """Returns the image whose (x, y) shows the wall at `to_wall(x, y)`."""
    x, y = to_wall(*np.meshgrid(np.arange(side, dtype=float), np.arange(side, dtype=float)))
    planes = [ndimage.map_coordinates(plane, [y, x], float, mode="reflect") for plane in WALL.T.mT]
    return np.dstack(planes).clip(0, 255).round().astype(np.uint8)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("angle", "zoom"), [(0, 1), (-10, 0.8), (10, 1.2), (90, 1), (35, 2.6)])
def test_aligns_a_gray_photograph_at_any_angle_and_scale(angle, zoom, mirrored):
    source = simulate_photograph(WALL, angle, zoom, noise_std=3)[:, :: -1 if mirrored else 1]
    rgb, valid, record = read_reference(source)
    assert (record["aligned"], record["color"], record["mirrored"]) == (True, False, mirrored)
    assert valid[HOLE].all()
    assert np.ptp(rgb, axis=2).max() == 0
    assert compute_rmse(rgb, convert_to_gray(WALL)) < 6


def test_recovers_an_oblique_view_to_a_tenth_of_a_pixel():
    to_wall = np.array([[1.05, 0.1, -4], [0.02, 1.2, -5], [6e-4, 1e-3, 1]])

    def project(matrix, x, y):
        mapped = np.tensordot(matrix, [x, y, np.ones_like(x)], 1)
        return mapped[:2] / mapped[2]

    record = read_lazily(resample_wall(lambda x, y: project(to_wall, x, y)))[1]
    y, x = np.nonzero(HOLE)
    round_trip = project(to_wall @ record["picture_to_reference"], x, y)
    assert np.abs(round_trip - [x, y]).max() < 0.1


def test_a_model_receives_the_luma_of_a_partial_photograph_on_a_large_wall():
    wall, mask = make_fractal_image(1100), np.zeros((1100, 1100), bool)
    mask[700:760, 420:500] = True
    pipeline, scenes = make_stub_pipeline(lambda scene: scene.picture)
    pipeline(wall, mask, reference=rotate_image(wall[560:900, 300:640] * [1, 0.8, 0.7]))
    guide, hole = scenes[0].guides["reference"], scenes[0].mask > 0
    assert guide.valid[hole].all()
    expected = torch.tensor(convert_to_gray(wall)[mask][:, 0])
    assert (255 * guide.values[hole] - expected).square().mean().sqrt() < 4


def test_a_repeating_pattern_aligns_without_a_shift():
    wall = np.tile(WALL[:40, :40], (4, 4, 1))
    record = read_lazily(simulate_photograph(wall, 0, 1.25, 2), wall)[1]
    expected = [[1.25, 0, 0.125], [0, 1.25, 0.125], [0, 0, 1]]
    np.testing.assert_allclose(record["picture_to_reference"], expected, atol=0.1)


@pytest.mark.parametrize(
    "degrade",
    [
        lambda x: x * [1, 0.8, 0.6] + [0, 0.05, 0.02],
        lambda x: x ** np.array([0.7, 1, 1.4]),
        lambda x: 0.25 + 0.35 * x + 0.3 * x.mean(2, keepdims=True),
    ],
    ids=["tint", "gamma", "fading"],
)
def test_restores_a_color_that_occurs_only_in_the_hole(degrade):
    wall = WALL.copy()
    wall[72:88, 62:92] = (190, 50, 40)
    rgb, _, record = read_reference(rotate_image(255 * degrade(wall / 255)), wall)
    assert record["color"]
    assert compute_rmse(rgb, wall) < 7
    np.testing.assert_allclose(rgb[76:84, 66:88].mean((0, 1)), (190, 50, 40), atol=12)


def test_keeps_the_only_color_of_a_gray_wall():
    wall = convert_to_gray(WALL).repeat(3, 2)
    wall[76:84, 70:86] = (190, 50, 40)
    rgb = read_reference(rotate_image(wall), wall)[0]
    np.testing.assert_allclose(rgb[78:82, 73:83].mean((0, 1)), (190, 50, 40), atol=6)


def test_later_damage_outside_the_mask_does_not_bias_the_tone():
    wall = WALL.copy()
    wall[10:40, 10:70] = 240
    assert compute_rmse(read_reference(rotate_image(WALL * 0.7 + 20), wall)[0], WALL) < 4


@pytest.mark.parametrize("stain_level", [0, 8])
def test_a_sepia_print_is_monochrome(stain_level):
    sepia = 255 * (convert_to_gray(WALL) / 255) ** np.array([0.75, 1, 1.4]) * [1, 0.92, 0.75]
    stains = ndimage.zoom(np.random.default_rng(0).normal(0, stain_level, (4, 4, 3)), (40, 40, 1))
    rgb, _, record = read_reference(compress_as_jpeg(rotate_image(sepia + stains)))
    assert not record["color"]
    assert np.ptp(rgb, axis=2).max() == 0
    assert compute_rmse(rgb, convert_to_gray(WALL)) < 5 + stain_level / 2


def test_is_valid_throughout_a_large_hole():
    wall, mask = make_fractal_image(256), np.zeros((256, 256), bool)
    mask[35:220, 35:220] = True
    _, valid, record = read_reference(simulate_photograph(wall), wall, mask)
    assert valid[mask].all()
    assert record["coverage"] == 1


def test_is_invalid_where_it_shows_another_wall():
    wall, mask = make_fractal_image(256), np.zeros((256, 256), bool)
    mask[110:140, 40:70] = mask[110:140, 195:225] = True
    source = np.hstack([wall[:, :128], make_fractal_image(256, 1)[:, 128:]])
    valid = read_reference(source, wall, mask)[1]
    assert valid[110:140, 40:70].all()
    assert valid[110:140, 195:225].mean() < 0.2


@pytest.mark.parametrize("padding", [(0, 0, 0, 255), (245, 240, 230, 255), (128, 128, 128, 0)])
def test_padding_and_transparency_are_invalid(padding):
    left_part = np.dstack([WALL[:, :80], np.full((SIDE, 80), 255)])
    _, valid, record = read_reference(rotate_image(left_part, 25, fillcolor=padding))
    assert valid[60:100, 50:72].all()
    assert not valid[:, 80:].any()
    assert record["coverage"] == pytest.approx(valid[HOLE].mean())


def test_a_black_background_is_not_padding():
    wall = WALL.copy()
    wall[:, 90:] = 5
    assert read_reference(wall.copy(), wall)[1][HOLE].all()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (make_fractal_image(SIDE, 1), "keypoints|correlation"),
        (np.zeros((50, 50)), "too few of its keypoints"),
        (np.ones((2, 900)), "too few of its keypoints"),
        (np.where(HOLE[..., None], np.uint8(240), WALL), "shows the damage too"),
        (WALL[:55], "not where it is damaged"),
    ],
)
def test_a_single_reference_that_does_not_align_is_an_error(source, cause):
    with pytest.raises(mi.InputError, match=f"({cause}).*reference_points"):
        read_lazily(source)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prompt": "red"}, "these can: fedr-small, fedr"),
        ({"model": "fedr-small", "lines": np.eye(9)}, "these can: dcadif-small, dcadif"),
        ({"model": "fedr", "style": np.eye(9)}, "these can: dcadif-small, dcadif"),
        ({"model": "fedr-small", "guidance": 3}, "without a `prompt`"),
        ({"model": "fedr-small", "prompt": "red " * 300}, "limit"),
        ({"model": "fedr-small", "reference": "nowhere.png"}, "does not exist"),
        ({"model": "fedr-small", "reference": np.eye(9)}, "reference_points"),
    ],
)
def test_restore_rejects_a_guide_that_it_cannot_use(image, mask, options, cause):
    with pytest.raises(mi.InputError, match=cause):
        mi.restore(image, mask, **options)


@pytest.mark.parametrize(
    ("matrix", "count", "method", "mirrored"),
    [
        ([[0.6, -0.3, 50], [0.3, 0.6, 0]], 2, "similarity", False),
        ([[0.7, 0.2, 5], [0, 0.8, 10]], 3, "affine", False),
        ([[-1, 0, 159], [0, 1, 0]], 3, "affine", True),
        ([[-0.7, 0.1, 130], [0.1, 0.8, 0]], 4, "thin-plate-spline", True),
    ],
)
def test_points_recover_an_affine_map(matrix, count, method, mirrored):
    to_wall = np.array(matrix, float)
    source = resample_wall(lambda x, y: np.tensordot(to_wall, [x, y, np.ones_like(x)], 1), 200)
    corners = CORNERS[::2] if count == 2 else CORNERS[:count]
    points = [(p, np.linalg.solve(to_wall[:, :2], p - to_wall[:, 2])) for p in corners]
    rgb, valid, record = read_reference(source, points=points)
    assert (record["method"], record["mirrored"], record["residual"]) == (method, mirrored, 0)
    assert valid[HOLE].all()
    assert compute_rmse(rgb, WALL) < 3


def test_points_unbend_a_vault_and_the_tone_is_matched():
    def to_wall(x, y):
        return 80 + 90 * np.arcsin((x - 80) / 110), y + 12 * ((x - 80) / 80) ** 2

    steps = np.linspace(25, 135, 6)
    points = [(to_wall(x, y), (x, y)) for x in steps for y in steps]
    source = (resample_wall(to_wall) * [0.9, 0.7, 0.8] + 15).astype(np.uint8)
    rgb, _, record = read_reference(source, points=points)
    assert compute_rmse(rgb, WALL) < 3.5
    assert 1.5 < record["residual"] < 3


@settings(max_examples=8)
@given(st.integers(0, 2**16), st.integers(4, 5))
def test_the_spline_maps_each_point_exactly(seed, count):
    image_points = np.array([*CORNERS, (80, 80)][:count])
    reference_points = image_points + np.random.default_rng(seed).integers(-8, 9, (count, 2))
    image, mask = np.hstack([WALL, WALL[::-1]]), np.pad(HOLE, ((0, 0), (0, SIDE)))
    reference_points[:, 0] += SIDE
    points = np.stack([image_points, reference_points], 1)
    raster = read_lazily(image, image, mask, points)[0]
    for (x, y), (u, v) in points:
        pixel = raster[y : y + 1, x : x + 1][0, 0]
        np.testing.assert_allclose(pixel, [*image[v, u], 255], atol=1)


def test_a_similar_figure_takes_its_tone_from_the_paint_around_the_hole():
    def paint_figure(robe_color, seed):
        figure = np.full((SIDE, SIDE, 3), robe_color, float)
        figure[45:115, 35:120] = (210, 170, 130)
        return figure + (convert_to_gray(make_fractal_image(SIDE, seed)) - 128.0) / 3

    wall = paint_figure((60, 90, 150), 0).astype(np.uint8)
    source = (paint_figure((150, 60, 40), 1) * [0.8, 0.9, 1]).astype(np.uint8)
    rgb, valid, record = read_reference(source, wall, points=[(p, p) for p in CORNERS])
    assert record["color"]
    np.testing.assert_allclose(rgb[HOLE].mean(0), (210, 170, 130), atol=12)
    assert valid[HOLE].all()
    assert not valid[:5, :5].any()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.usefixtures("raster_mode")
def test_masked_pixels_of_the_image_as_its_own_reference_do_not_leak(dtype):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[60:100, 20:60] = mask[75:85, 110:120] = True
    points = [((x, y), (x + 80, y)) for x, y in [(15, 55), (65, 55), (65, 105), (15, 105)]]
    scale, fills = {np.uint8: (1, (0, 255)), np.uint16: (16, (0, 65535))}.get(
        dtype, (1 / 255, (np.nan, 1e4))
    )
    results = []
    for fill in fills:
        image = np.where(mask[..., None], fill, WALL * float(scale)).astype(dtype)
        results.append(read_reference(image, image, mask, points))
    rgb, valid, _ = results[0]
    np.testing.assert_equal(results[0], results[1])
    assert not valid[75:85, 30:40].any()
    assert valid[60:73, 20:60].all()
    np.testing.assert_allclose(rgb[60:73, 20:60], WALL[60:73, 100:140], atol=1)


@pytest.fixture(scope="module", params=["automatic", "points"])
def lazy_raster(request):
    faded = 60 + 0.3 * WALL + 0.3 * WALL.mean(2, keepdims=True)
    points = [(p, np.add(p, shift)) for p, shift in zip(CORNERS, (3, 0, 5, -2), strict=True)]
    return read_lazily(rotate_image(faded), points=points if request.param == "points" else None)[0]


@given(rows=st.slices(SIDE), columns=st.slices(SIDE))
def test_any_window_equals_that_part_of_the_whole(lazy_raster, rows, columns):
    assert isinstance(lazy_raster, LazyRaster)
    window = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
    assert np.array_equal(lazy_raster[window], lazy_raster[:, :][window])


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([], "has 0 pair"),
        ([((1, 2), (3, 4))], "has 1 pair"),
        (np.zeros((1001, 2, 2)), "from 2 to 1000"),
        ([(1, 2), (3, 4)], "expected a list of"),
        ("eyes", "expected a list of"),
        ([((1, 2), (3, 4)), ((5, np.nan), (7, 8))], "finite"),
        ([((1, 2), (3, 4)), ((170, 6), (7, 8))], r"\[1\] has the image point \(170, 6\)"),
        ([((1, 2), (3, -4)), ((50, 6), (7, 8))], r"\[0\] has the reference point \(3, -4\)"),
        ([((1, 2), (3, 4)), ((1, 2), (70, 8))], "duplicate image point"),
        ([((1, 2), (3, 4)), ((90, 2), (3, 4))], "duplicate reference point"),
        ([((x, x), p) for x, p in zip((9, 50, 99), CORNERS, strict=False)], "image.*collinear"),
        ([(p, (x, 7)) for x, p in zip((9, 50, 99), CORNERS, strict=False)], "reference.*collinear"),
        (list(zip(CORNERS, [CORNERS[i] for i in (1, 0, 2, 3)], strict=True)), "fold"),
        ([((2, 2), (2, 2)), ((12, 2), (12, 2))], "map no damaged pixel"),
    ],
)
def test_invalid_points_are_an_error(points, message):
    with pytest.raises(mi.InputError, match=message) as error:
        read_lazily(WALL.copy(), points=points)
    assert "reference_points" in str(error.value)


def test_points_need_a_single_image(tmp_path):
    with pytest.raises(mi.InputError, match=r"reference_points needs a single image.*directory"):
        read_lazily(tmp_path, points=[(p, p) for p in CORNERS])
