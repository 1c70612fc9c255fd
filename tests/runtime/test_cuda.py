"""Tests that need a GPU. test_policy.py tests the choice of settings without one."""

import numpy as np
import pytest
import torch
from detection_stubs import CENTERS, assert_covers, install_stubs, make_wall
from device_support import TransferRecorder, build_random_backbone
from support import compute_hole_rmse, make_fractal_image, make_mural, make_recipe

import muralinpaint as mi
from muralinpaint.detection import backbones
from muralinpaint.diffusion.noise import Noise
from muralinpaint.restoration import texture_stage

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")]


def make_hole_mask(side, hole_side):
    return np.pad(np.ones((hole_side, hole_side), bool), (side - hole_side) // 2)


def compute_detail(image, mask):
    return np.abs(np.diff(image.astype(float), axis=1))[mask[:, 1:]].mean()


def test_noise_equals_that_of_the_cpu():
    noise, like = Noise.from_seeds([3], [(40, 8)]), torch.empty(1, 3, 64, 64)
    actual = noise.sample_normal(like.to("cuda")).cpu()
    torch.testing.assert_close(actual, noise.sample_normal(like))


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("name", ["dcadif-small", "fedr-small"])
def test_the_estimate_agrees_with_the_cpu(name, precision, image, mask):
    # Without texture, because rounding can change which patch is nearest.
    expected = mi.restore(image, mask, name, device="cpu", precision="float32", texture=0).image
    result = mi.restore(image, mask, name, device="cuda", precision=precision, texture=0)
    assert np.array_equal(result.image[~mask], image[~mask])
    assert compute_hole_rmse(result.image, expected, mask) < (1 if precision == "float32" else 3)


def test_the_default_is_half_precision_on_the_gpu_and_reproducible(image, mask):
    first, second = (mi.restore(image, mask) for _ in range(2))
    assert first.record["device"].startswith("cuda")
    assert first.record["settings"]["precision"] in ("bfloat16", "float16")
    assert np.array_equal(first.image, second.image)


@pytest.mark.parametrize(("side", "hole_side"), [(128, 48), (512, 320)])
def test_exemplar_synthesis_runs_on_the_gpu(side, hole_side, monkeypatch):
    image, mask = make_fractal_image(side), make_hole_mask(side, hole_side)
    expected = mi.restore(image, mask, device="cpu", precision="float32").image
    synthesize, device_types = texture_stage.synthesize, set()

    def record_device(*arguments):
        result = synthesize(*arguments)
        device_types.add(result.image.device.type)
        return result

    monkeypatch.setattr(texture_stage, "synthesize", record_device)
    actual = mi.restore(image, mask, device="cuda").image
    assert device_types == {"cuda"}
    assert np.array_equal(actual[~mask], image[~mask])
    assert np.array_equal(actual, mi.restore(image, mask, device="cuda").image)
    assert compute_detail(actual, mask) == pytest.approx(compute_detail(expected, mask), rel=0.2)
    assert compute_hole_rmse(actual, image, mask) < 1.2 * compute_hole_rmse(expected, image, mask)


@pytest.mark.parametrize("option", ["lines", "colors", "reference", "style", "prompt", "samples"])
def test_each_guide_and_several_candidates_agree_with_the_cpu(option):
    image, mask = make_mural(128, 128), make_hole_mask(128, 48)
    options = {
        "lines": {"lines": image.max(2) > 80},
        "colors": {"colors": np.dstack([image, make_hole_mask(128, 12) * np.uint8(255)])},
        "reference": {
            "reference": image[..., 1],
            "reference_points": [(point, point) for point in [(8, 8), (120, 8), (8, 120)]],
        },
        "style": {"style": make_mural(96, 96, seed=1)},
        "prompt": {"prompt": "red ochre", "model": "fedr-small"},
        "samples": {"samples": 2},
    }[option]
    expected, actual = (
        mi.restore(image, mask, device=device, precision="float32", **options).image
        for device in ("cpu", "cuda")
    )
    assert compute_hole_rmse(actual, expected, mask) < 8


def test_a_tile_is_transferred_once_each_way():
    image, mask = make_mural(256, 256), make_hole_mask(256, 64)
    mask[::16] = True
    pipeline = mi.load().to("cuda")
    pipeline(image, mask)  # uploads the weights and the constants
    with TransferRecorder() as recorder:
        pipeline(image, mask)
    plane_bytes = 4 * mask.size
    assert [size for size in recorder.uploads if size >= plane_bytes] == [
        3 * plane_bytes,  # the image
        plane_bytes,  # the mask
    ]
    # The fill and the source's channels, at the damaged pixels alone. The device probe is 4 bytes.
    assert [size for size in recorder.downloads if size > 4] == [6 * 4 * mask.sum()]


def test_damage_detection_finds_the_losses(monkeypatch, tmp_path):
    install_stubs(monkeypatch, tmp_path)
    image, losses = make_wall()
    detector = mi.DamageDetector(image, device="cuda")
    for method, expected in (
        (detector.select_loss, losses[0]),
        (detector.find_similar, losses.any(0)),
    ):
        selection, mask = method(CENTERS[:1]), np.zeros_like(expected)
        mask[selection.box.slices] = selection.mask
        assert_covers(mask, expected)


def test_the_detection_backbones_agree_with_the_cpu(monkeypatch, tmp_path):
    monkeypatch.setattr(backbones, "_load_model", build_random_backbone)
    image, outputs = make_wall()[0], {}
    for device in ("cpu", "cuda"):
        monkeypatch.setattr("platformdirs.user_cache_path", lambda _, name=device: tmp_path / name)
        networks = backbones.Backbones(torch.device(device))
        logits, _ = networks.predict_masks(image, np.array([[0.3, 0.4]]), [1])
        outputs[device] = logits, networks.embed_patches(image, (8, 11))
    for expected, actual in zip(outputs["cpu"], outputs["cuda"], strict=True):
        assert actual.device.type == "cuda"
        assert (actual.cpu() - expected).norm() < 0.05 * expected.norm()


def test_global_torch_state_is_unchanged(image, mask):
    def get_state():
        backends = torch.backends
        return (
            backends.cuda.matmul.allow_tf32,
            backends.cudnn.allow_tf32,
            backends.cuda.cudnn_sdp_enabled(),
            backends.cuda.flash_sdp_enabled(),
            torch.cuda.get_rng_state().tolist(),
        )

    expected = get_state()
    for precision in ("float32", "bfloat16"):
        mi.restore(image, mask, precision=precision)
    assert get_state() == expected


def test_the_batch_is_halved_when_memory_runs_out():
    image, mask = make_mural(1536, 1536), np.zeros((1536, 1536), bool)
    mask[::40] = True
    pipeline = mi.load()
    expected = pipeline(image, mask).image
    torch.cuda.empty_cache()
    limit_bytes = torch.cuda.memory_reserved() + 250 * 2**20
    torch.cuda.set_per_process_memory_fraction(limit_bytes / torch.cuda.mem_get_info()[1])
    try:
        result = pipeline(image, mask)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert result.record["batches_halved_for_memory"] >= 1
    assert compute_hole_rmse(result.image, expected, mask) < 5


def test_compile_agrees_with_eager_mode_and_does_not_persist(image, mask):
    pipeline = mi.load()
    expected = pipeline(image, mask, texture=0).image
    for _ in range(4):  # the CUDA graph is warmed up, recorded, and then replayed
        actual = pipeline(image, mask, texture=0, compile=True).image
        assert compute_hole_rmse(actual, expected, mask) < 3
    assert np.array_equal(pipeline(image, mask, texture=0).image, expected)


def test_a_model_trains_in_bfloat16(image_directory, tmp_path, image, mask):
    recipe = make_recipe({"precision": "bfloat16", "workers": 2})
    result = mi.train(image_directory, recipe, tmp_path / "run", progress=False)(image, mask)
    assert result.record["device"].startswith("cuda")
