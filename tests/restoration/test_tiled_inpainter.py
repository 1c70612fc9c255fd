import numpy as np
import pytest
import torch
from support import make_mural, make_stub_pipeline

import muralinpaint as mi


@pytest.fixture
def four_losses():
    mask = np.zeros((900, 900), bool)
    for top, left in np.ndindex(2, 2):
        mask[160 + 480 * top :, 160 + 480 * left :][:12, :12] = True
    return make_mural(900, 900), mask


def with_memory_for(pixels):
    def paint(scene):
        if scene.mask.numel() > pixels:
            raise torch.OutOfMemoryError
        return scene.picture * 0.9

    return make_stub_pipeline(paint)


def test_a_batch_that_does_not_fit_is_halved(four_losses):
    expected = with_memory_for(10**9)[0](*four_losses).image
    pipeline, seen = with_memory_for(128**2)
    result = pipeline(*four_losses)
    assert [len(scene.mask) for scene in seen] == [4, 2, 1, 1, 2, 1, 1]
    assert np.array_equal(result.image, expected)
    assert result.record["batches_halved_for_memory"] == 3


def test_a_tile_that_does_not_fit_shrinks_unless_it_was_asked_for():
    wall, mask = make_mural(400, 400), np.zeros((400, 400), bool)
    mask[::8] = True
    assert with_memory_for(320**2)[0](wall, mask).record["settings"]["tile"] == 320
    with pytest.raises(mi.ModelError, match="too little free memory for a tile of 640"):
        with_memory_for(320**2)[0](wall, mask, tile=640)
    with pytest.raises(mi.ModelError, match="too little free memory for a tile of 160"):
        with_memory_for(0)[0](wall, mask)


def test_only_a_tile_that_overflows_is_redone_in_float32(four_losses):
    wall, mask = four_losses
    wall[:450, :450] = 255

    def paint(scene):
        if not torch.is_autocast_enabled("cpu"):
            return scene.picture * 0.95
        white = scene.picture.amin((1, 2, 3), keepdim=True) > 0.99
        return torch.where(white, torch.inf, scene.picture)

    result = make_stub_pipeline(paint)[0](wall, mask, precision="float16", device="cpu")
    plain = make_stub_pipeline(lambda scene: scene.picture)[0](wall, mask, device="cpu").image
    assert result.record["tiles_redone_in_float32"] == 1
    assert abs(int(result.image[165, 165, 0]) - 242) <= 1
    assert np.array_equal(result.image[450:], plain[450:])
