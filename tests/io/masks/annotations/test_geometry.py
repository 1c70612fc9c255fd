import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.measure import points_in_poly

from muralinpaint.io.masks.annotations.geometry import Boxes, Polygon, Stroke
from muralinpaint.io.scaling import scale_mask

SIDE = 40
CENTERS = np.indices((SIDE, SIDE))[::-1].reshape(2, -1).T + 0.5
SEEDS = st.integers(0, 9999)


def rasterize(geometry, factor=1.0, side=SIDE):
    region = geometry.scale(np.array([factor, factor]))
    window = region.rasterize(0, 0, side, side)
    assert np.array_equal(region.rasterize(1, 2, side - 1, side - 2), window[2:-2, 1:-1])
    return window


@given(seed=SEEDS)
def test_a_polygon_covers_the_pixel_centers_inside_it(seed):
    ring = np.random.default_rng(seed).uniform(-10, SIDE + 10, (9, 2))
    assert np.array_equal(rasterize(Polygon([ring])).ravel(), points_in_poly(CENTERS, ring))


@given(seed=SEEDS)
def test_a_polygon_with_its_outline_is_within_a_pixel_of_pillow(seed):
    ring = np.random.default_rng(seed).uniform(0, SIDE, (4, 2))
    image = Image.new("1", (SIDE, SIDE))
    ImageDraw.Draw(image).polygon(ring.ravel().tolist(), fill=1, outline=1)
    actual, expected = rasterize(Polygon([ring], includes_outline=True)), np.asarray(image)
    assert ndimage.binary_dilation(actual, np.ones((3, 3)))[expected].all()
    ImageDraw.Draw(image).line(np.floor([*ring, ring[0]]).ravel().tolist(), fill=1)
    assert ndimage.binary_dilation(np.asarray(image), np.ones((3, 3)))[actual].all()


@given(seed=SEEDS)
def test_a_stroke_covers_the_pixels_within_half_its_width(seed):
    points = np.random.default_rng(seed).uniform(0, SIDE, (4, 2))
    starts, steps = points[:-1, None], np.diff(points, axis=0)[:, None]
    fractions = (((CENTERS - starts) * steps).sum(2) / (steps**2).sum(2)).clip(0, 1)
    distances = np.linalg.norm(starts + fractions[..., None] * steps - CENTERS, axis=2).min(0)
    actual = rasterize(Stroke(points, 6)).ravel()
    assert actual[distances < 2.9].all() and not actual[distances > 3].any()


@given(seed=SEEDS, density=st.sampled_from([0, 0.05, 0.98, 1]), side=st.integers(6, 90))
def test_a_bitmap_scales_like_a_raster_mask(seed, density, side):
    bitmap = np.random.default_rng(seed).random((SIDE, SIDE)) < density
    actual = rasterize(Boxes.from_bitmap(bitmap, (0, 0)), side / SIDE, side)
    assert np.array_equal(actual, scale_mask(bitmap, (side, side)))


def test_a_thin_polygon_survives_downscaling():
    crack = Polygon([np.array([[81.0, 0], [82, 0], [82, 400], [81, 400]])])
    assert rasterize(crack, 0.1)[:, 8].all()
