"""The six promises of docs/restoring.md, tested on every model."""

import errno
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import TINY_CONFIG, compute_hole_rmse, make_mural, make_stub_pipeline

import muralinpaint as mi

DTYPES = (np.uint8, np.uint16, np.float16, np.float32, np.float64)


def make_random_image(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@settings(max_examples=12)
@given(
    height=st.integers(1, 70),
    width=st.integers(2, 70),
    channels=st.sampled_from([(), (1,), (2,), (3,), (4,)]),
    dtype=st.sampled_from(DTYPES),
    seed=st.integers(0, 1000),
)
def test_intact_pixels_are_preserved_and_damaged_ones_are_never_read(
    model, height, width, channels, dtype, seed
):
    rng = np.random.default_rng(seed)
    image = make_random_image(rng, (height, width, *channels), dtype)
    mask = rng.random((height, width)) < 0.3
    mask[0, :2] = True, False
    other = image.copy()
    other[mask] = np.nan if image.dtype.kind == "f" else ~other[mask]
    before = image.copy()

    result = model(image, mask)

    assert (result.image.shape, result.image.dtype) == (image.shape, image.dtype)
    assert result.image[~mask].tobytes() == image[~mask].tobytes()
    assert np.array_equal(result.mask, mask)
    assert np.array_equal(result.image, model(other, mask).image)
    assert np.array_equal(image, before)


def test_model_input_is_independent_of_masked_pixels(image, mask):
    pipeline, scenes = make_stub_pipeline(lambda scene: scene.picture)
    for masked_value in (0, 255):
        pipeline(np.where(mask[..., None], np.uint8(masked_value), image), mask)
    assert torch.equal(scenes[0].picture, scenes[1].picture)


def test_masked_pixels_do_not_leak_through_the_image_as_its_own_style(input_paths, image, mask):
    assert np.array_equal(
        mi.restore(image, mask, style=image).image, mi.restore(*input_paths).image
    )
    assert np.array_equal(
        mi.restore(*input_paths, style=input_paths[0]).image, mi.restore(*input_paths).image
    )


def test_a_model_cannot_change_intact_pixels(image, mask):
    pipeline, _ = make_stub_pipeline(lambda scene: torch.rand_like(scene.picture))
    assert np.array_equal(pipeline(image, mask).image[~mask], image[~mask])


def test_masked_pixels_do_not_leak_into_a_wide_hole(model):
    image, mask = make_mural(200, 216), np.zeros((200, 216), bool)
    mask[:100, :104] = True
    other = np.where(mask[..., None], ~image, image)
    assert np.array_equal(model(image, mask).image, model(other, mask).image)


def test_cost_scales_with_the_damage_not_the_image_size():
    pipeline, scenes = make_stub_pipeline(lambda scene: scene.picture)
    mask = np.zeros((3000, 4000), bool)
    mask[100:110, 200:210] = mask[2900:2905, 3500:3520] = True
    pipeline(np.full(mask.shape, 90, np.uint8), mask)
    assert sum(len(scene.mask) for scene in scenes) == 2
    assert sum(scene.mask.numel() for scene in scenes) < 40_000


def test_pixels_outside_a_tile_do_not_affect_its_fill(model, image, mask):
    def restore_with_padding(extent):
        padding = ((128, extent), (128, extent))
        canvas = np.pad(image, (*padding, (0, 0)), mode="edge")
        return model(canvas, np.pad(mask, padding)).image[128:200, 128:216]

    assert np.array_equal(restore_with_padding(160), restore_with_padding(900))


def test_the_same_seed_is_bit_exact(model, image, mask):
    first = model(image, mask, seed=3).image
    torch.manual_seed(99)
    assert np.array_equal(first, model(image, mask, seed=3).image)


def test_another_seed_gives_another_fill(image, mask):
    assert not np.array_equal(*(mi.restore(image, mask, seed=s).image for s in (0, 1)))


def test_precisions_and_thread_counts_agree_within_the_stated_tolerance(image, mask):
    exact = mi.restore(image, mask, precision="float32", texture=0).image
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if threads > 1 else 2)
    try:
        assert (
            compute_hole_rmse(
                exact, mi.restore(image, mask, precision="float32", texture=0).image, mask
            )
            < 1
        )
    finally:
        torch.set_num_threads(threads)
    assert (
        compute_hole_rmse(
            exact, mi.restore(image, mask, precision="bfloat16", texture=0).image, mask
        )
        < 1
    )
    textured = [mi.restore(image, mask, precision=p).image for p in ("float32", "bfloat16")]
    assert compute_hole_rmse(*textured, mask) < 4


def get_global_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.is_autocast_enabled("cpu"),
        torch.are_deterministic_algorithms_enabled(),
        torch.get_float32_matmul_precision(),
        torch.backends.cudnn.benchmark,
    )


def test_loading_and_restoring_preserve_global_state(model, image, mask, tmp_path):
    model.save_pretrained(tmp_path)
    before = get_global_state()
    reloaded_output = mi.load(tmp_path)(image, mask).image
    assert get_global_state() == before
    assert np.array_equal(reloaded_output, model(image, mask).image)


PROCESS_AUDIT = """
import gc, sys, warnings

def record_change(event, arguments):
    is_allocator_call = event == "ctypes.dlsym" and arguments[1] in ("mallopt", "malloc_trim")
    if event in ("os.putenv", "os.unsetenv") or is_allocator_call:
        frame = sys._getframe(1)
        while frame.f_globals["__name__"] in ("os", "collections.abc", "ctypes"):
            frame = frame.f_back
        callers.add(frame.f_globals["__name__"].partition(".")[0])

callers, settings = set(), (gc.get_threshold(), warnings.formatwarning)
sys.addaudithook(record_change)
import muralinpaint as mi

mi.restore(*sys.argv[1:3]).save(sys.argv[3])
assert "muralinpaint" not in callers
assert "muralinpaint.cli.process_tuning" not in sys.modules
assert (gc.get_threshold(), warnings.formatwarning) == settings

from muralinpaint.cli.process_tuning import limit_kernel_caches

limit_kernel_caches()
assert "muralinpaint" in callers, "the hook must detect the command's changes"
"""


def test_library_calls_change_neither_the_allocator_nor_the_environment(
    input_paths, tmp_path, monkeypatch
):
    monkeypatch.delenv("LRU_CACHE_CAPACITY", raising=False)
    command = [sys.executable, "-c", PROCESS_AUDIT, *input_paths, tmp_path / "out.png"]
    subprocess.run(command, check=True)


def test_the_callers_torch_settings_change_nothing(image, mask):
    expected = mi.restore(image, mask, precision="float32", device="cpu").image
    with torch.device("meta"):
        assert np.array_equal(
            mi.restore(image, mask, precision="float32", device="cpu").image, expected
        )
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert np.array_equal(mi.load()(image, mask, precision="float32").image, expected)
    finally:
        torch.set_default_dtype(torch.float32)


def test_untrained_weights_are_an_error_even_after_saving(image, mask, tmp_path):
    mi.DCADifPipeline(**TINY_CONFIG).save_pretrained(tmp_path)
    for model in ("dcadif", mi.DCADifPipeline(**TINY_CONFIG), tmp_path):
        with pytest.raises(mi.ModelError, match="untrained"):
            mi.restore(image, mask, model)


@pytest.mark.parametrize(
    ("fill_function", "cause"),
    [
        (lambda scene: scene.picture * torch.nan, "NaN"),
        (lambda scene: scene.picture + scene.mask * torch.inf, "NaN"),
        (lambda scene: torch.zeros_like(scene.picture), "blank"),
        (lambda scene: torch.ones_like(scene.picture), "blank"),
        (lambda scene: scene.picture * (1 - scene.mask), "blank"),
        (lambda scene: scene.picture[..., 1:], "shape"),
    ],
)
def test_an_invalid_model_output_is_an_error(image, mask, fill_function, cause):
    with pytest.raises(mi.ModelError, match=cause):
        make_stub_pipeline(fill_function)[0](image, mask)


def test_a_network_that_gives_nan_is_an_error(image, mask):
    pipeline = mi.load()
    pipeline.model.unet.head.bias.data.fill_(torch.nan)
    with pytest.raises(mi.ModelError, match="NaN"):
        pipeline(image, mask)


@pytest.mark.parametrize("gray_value", [0, 128, 255])
@pytest.mark.parametrize("name", ["dcadif-small", "biharmonic"])
def test_a_constant_image_stays_constant(name, gray_value, mask):
    flat_image = np.full((*mask.shape, 3), gray_value, np.uint8)
    assert compute_hole_rmse(mi.restore(flat_image, mask, name).image, flat_image, mask) < 2


def test_no_input_is_overwritten_by_any_name(model, input_paths, tmp_path, monkeypatch):
    image, mask = input_paths
    original = image.read_bytes()
    (tmp_path / "soft.png").symlink_to(image)
    (tmp_path / "hard.png").hardlink_to(image)
    monkeypatch.chdir(tmp_path)
    for result in (model("wall.png", mask), model(Image.open(image), mask)):
        for target in (image, mask, "./wall.png", "soft.png", "hard.png", "new/../wall.png"):
            with pytest.raises(mi.OutputError, match="never overwritten"):
                result.save(target)
    assert image.read_bytes() == original


def test_a_failed_write_leaves_only_the_previous_file(input_paths, tmp_path, monkeypatch):
    result = mi.restore(*input_paths, "biharmonic")
    (tmp_path / "out.png").write_bytes(b"earlier")
    before = set(Path(tmp_path).iterdir())

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(mi.OutputError, match="No space left"):
        result.save(tmp_path / "out.png")
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / "out.png").read_bytes() == b"earlier"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_agrees_with_the_cpu(image, mask):
    results = [mi.restore(image, mask, device=d, texture=0).image for d in ("cpu", "cuda")]
    assert compute_hole_rmse(*results, mask) < 1
