import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import compute_hole_rmse, make_mural, make_stub_pipeline

import muralinpaint as mi
from muralinpaint.io.geometry import Box
from muralinpaint.restoration.tiling import (
    FEATHER_RADIUS,
    find_marked_cells,
    plan_tiles,
    trim_context,
)


@given(
    height=st.integers(1, 1500),
    width=st.integers(1, 1500),
    tile_size=st.integers(128, 700),
    pixel_count=st.integers(1, 400),
)
def test_cores_cover_each_damaged_pixel_once(height, width, tile_size, pixel_count):
    rng = np.random.default_rng(pixel_count)
    mask = np.zeros((height, width), bool)
    mask[rng.integers(height, size=pixel_count), rng.integers(width, size=pixel_count)] = True
    covered = np.zeros(mask.shape, int)
    for tile in plan_tiles(find_marked_cells(mask), mask.shape, tile_size, 48):
        covered[tile.core.slices] += 1
        assert mask[tile.core.slices].any()
        assert max(tile.window.size) <= tile_size
        assert tile.window.expand(0, mask.shape) == tile.window
        span = tile.core.expand(FEATHER_RADIUS, mask.shape)
        assert span.top >= tile.window.top and span.right <= tile.window.right
    assert (covered[mask] == 1).all()


def test_inconsistent_tiles_blend_without_a_seam():
    offsets = iter([0.1, -0.1] * 9)
    pipeline, scenes = make_stub_pipeline(
        lambda scene: (scene.picture + next(offsets)) * make_ripple(scene)
    )

    def make_ripple(scene):
        return 1 + 1e-4 * (torch.arange(scene.mask.shape[-1]) % 2)

    mask = np.zeros((40, 500), bool)
    mask[16:24] = True
    row = pipeline(np.full(mask.shape, 0.5), mask, tile=160).image[20]
    assert len(scenes) > 3
    assert np.ptp(row) == pytest.approx(0.2, abs=0.01)
    assert np.abs(np.diff(row)).max() < 0.01


def test_small_tiles_restore_as_well_as_one():
    image = make_mural(256, 256)
    mask = np.kron(np.random.default_rng(0).random((32, 32)) < 0.15, np.ones((8, 8), bool))
    untiled, tiled = (mi.restore(image, mask, tile=tile_size) for tile_size in (512, 128))
    assert (untiled.record["tiles"], tiled.record["tiles"] > 8) == (1, True)
    assert compute_hole_rmse(tiled.image, image, mask) < 1.1 * compute_hole_rmse(
        untiled.image, image, mask
    )


def test_a_hole_wider_than_a_tile_continues_the_global_gradient():
    ramp = np.tile(np.linspace(0.2, 0.8, 480, dtype=np.float32), (416, 1))
    mask = np.zeros(ramp.shape, bool)
    mask[50:370, 70:410] = True
    filled = mi.restore(ramp, mask, tile=160, texture=0).image
    assert compute_hole_rmse(filled, ramp, mask) < 0.07
    assert np.abs(np.diff(filled[80:340, 100:380])).max() < 0.02


def test_fully_masked_tiles_get_the_same_grain():
    image = np.random.default_rng(0).normal(140, 8, (480, 480)).astype(np.uint8)
    mask = np.zeros(image.shape, bool)
    mask[80:400, 80:400] = True
    filled = mi.restore(image, mask, tile=160).image[96:384, 96:384].astype(int)
    grain = np.diff(filled, append=filled[:, -1:]).reshape(9, 32, 9, 32).std((1, 3))
    assert grain.min() > 0.6 * grain.max() > 1


def test_one_intact_pixel_is_enough():
    mask = np.ones((300, 300), bool)
    mask[0, 0] = False
    filled = make_stub_pipeline(lambda s: s.picture)[0](
        np.full(mask.shape, 150, np.uint8), mask, tile=128
    )
    assert (filled.image == 150).all()


def test_equally_sized_tiles_are_batched_and_match_unbatched_output():
    image, mask = make_mural(600, 600), np.zeros((600, 600), bool)
    for top, left in ((64, 64), (64, 512), (512, 64), (512, 512)):
        mask[top : top + 12, left : left + 12] = True
    guides = {"lines": image[..., 0] > 60, "style": make_mural(64, 64, 1)}
    pipeline, scenes = make_stub_pipeline(lambda scene: scene.picture)
    for batch, sizes in ((None, [4]), (3, [3, 1])):
        scenes.clear()
        pipeline(image, mask, batch=batch, guides=guides)
        assert [len(scene.mask) for scene in scenes] == sizes
    batched, unbatched = (mi.restore(image, mask, batch=n, guides=guides).image for n in (4, 1))
    assert compute_hole_rmse(batched, unbatched, mask) < 1


def test_only_thick_damage_keeps_its_whole_context():
    mask = np.zeros((512, 512), bool)
    mask[200:203, 100:400] = True
    (tile,) = plan_tiles(find_marked_cells(mask), mask.shape, 640, 48)
    assert trim_context(tile, mask, 48).window == Box(176, 80, 224, 416)
    mask[192:208, 384:400] = True
    assert trim_context(tile, mask, 48).window == Box(144, 80, 256, 448)
