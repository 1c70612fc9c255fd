"""FEDR's networks and equations. The full-size model runs on tiny components."""

import json
import shutil

import diffusers
import numpy as np
import pytest
import torch
from support import (
    make_fractal_image,
    make_prompt_guide,
    make_random_scene,
    make_recipe,
    make_reference_guide,
    simulate_photograph,
)

import muralinpaint as mi
from muralinpaint.conditioners.control import ControlPath
from muralinpaint.diffusion.noise import Noise
from muralinpaint.features.smooth_fill import make_erased_scene
from muralinpaint.models.fedr_latent import ControlledUNet
from muralinpaint.registry import build

pytestmark = pytest.mark.usefixtures("seed_torch")


def test_eq_4_has_a_zero_convolution_and_skips_samples_without_a_reference():
    path, guide = ControlPath(8), make_reference_guide(2)
    guide.valid[0] = 0
    assert not path.prepare(torch.rand(1, 12, 8, 8)).any()
    maps = path(make_random_scene(guides={"reference": guide})[0])
    assert {site: feature.shape[-1] for site, feature in maps.items()} == {
        "stem": 16,
        "level1": 8,
        "level2": 4,
    }
    assert all(feature[1].any() and not feature[0].any() for feature in maps.values())
    assert path(make_random_scene()[0]) == {}


@torch.no_grad()
def test_the_untrained_denoiser_equals_the_base_pipelines(
    stable_diffusion_directory, tiny_fedr_pipeline
):
    base = diffusers.StableDiffusionInpaintPipeline.from_pretrained(stable_diffusion_directory)
    truth, mask = torch.rand(1, 3, 32, 32), torch.zeros(1, 1, 32, 32)
    mask[..., 8:24, 16:] = 1
    base._encode_vae_image = lambda image, generator: (
        base.vae.encode(image).latent_dist.mode() * 0.18215
    )
    calls = []
    base.unet.register_forward_hook(lambda _, inputs, output: calls.append((*inputs, output[0])))
    base(
        "red ochre",
        truth,
        mask,
        height=32,
        width=32,
        num_inference_steps=2,
        guidance_scale=1,
        output_type="latent",
    )
    inputs, timestep, expected = calls[0]
    scene = make_erased_scene(
        truth, mask, {"prompt": make_prompt_guide("red ochre"), "reference": make_reference_guide()}
    )
    actual = tiny_fedr_pipeline.model.make_denoiser(scene)(inputs[:, :4], timestep[None])
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(
        tiny_fedr_pipeline.model.schedule.alpha_bar.float(), base.scheduler.alphas_cumprod
    )


@pytest.mark.parametrize("column", range(8, 16))
def test_a_two_pixel_crack_reaches_latent_space(tiny_fedr_pipeline, column):
    mask = torch.zeros(1, 1, 32, 32)
    mask[..., column : column + 2] = 1
    model, calls = tiny_fedr_pipeline.model, []
    denoise = model.make_denoiser(make_erased_scene(torch.rand(1, 3, 32, 32), mask))
    with model.network.register_forward_pre_hook(lambda _, inputs: calls.append(inputs[0])):
        denoise(torch.zeros(1, 4, 4, 4), torch.tensor([999]))
    assert calls[0][0, 4].tolist() == [[0, 1, column == 15, 0]] * 4


def test_the_base_model_takes_prompts_but_no_reference(stable_diffusion_directory, image, mask):
    pipeline = mi.load(stable_diffusion_directory)
    assert isinstance(pipeline, mi.FEDRPipeline)
    fills = [
        pipeline(image, mask, steps=2, **options).image.tobytes()
        for options in ({}, {"prompt": "red"}, {"prompt": "blue"}, {"prompt": "red", "guidance": 1})
    ]
    assert len(set(fills)) == 4
    with pytest.raises(mi.InputError, match="limit is 77"):
        pipeline(image, mask, prompt="a" * 200)
    for model in (pipeline, "fedr"):
        with pytest.raises(
            mi.InputError, match=r"not been trained.*these can: dcadif-small, fedr-small"
        ):
            mi.restore(image, mask, model, reference=image)


def test_a_directory_with_fp16_files_loads_and_one_with_pickles_does_not(
    stable_diffusion_directory, tmp_path, image, mask
):
    shutil.copytree(stable_diffusion_directory, tmp_path / "model")
    for path in list(tmp_path.rglob("*.safetensors")):
        path.rename(path.with_suffix(".fp16.safetensors"))
    actual, expected = (
        mi.restore(image, mask, directory, steps=1).image
        for directory in (tmp_path / "model", stable_diffusion_directory)
    )
    assert np.array_equal(actual, expected)
    for path in list(tmp_path.rglob("*.safetensors")):
        path.rename(str(path).replace(".fp16.safetensors", ".bin"))
    with pytest.raises(mi.ModelError, match="safetensors"):
        mi.restore(image, mask, tmp_path / "model", steps=1)


@pytest.mark.parametrize("backbone", ["frozen", "trained"])
def test_fine_tuning_lowers_the_loss_and_survives_saving(
    stable_diffusion_directory, tiny_fedr_pipeline, image_directory, tmp_path, backbone
):
    recipe = make_recipe(
        {"images": 96, "learning_rate": 5e-3, "pure_noise": 0, "optimizer": "adamw"},
        pipeline="fedr",
        model={"backbone": backbone, "gradient_checkpointing": True, "steps": 2},
        losses=[{"name": "noise-mse"}],
        data={"crop": 32, "guides": {"reference": 0.8, "prompt": 0.5}},
    )
    tuned = mi.train(
        image_directory,
        recipe,
        tmp_path / "run",
        start_from=stable_diffusion_directory,
        progress=False,
    )
    scene, truth = make_random_scene(16, guides={"reference": make_reference_guide(16)})
    inputs = (scene, truth, Noise.from_seeds(range(16), [(0, 0)] * 16), torch.arange(16) * 60)
    with torch.no_grad():
        before, after = (
            build("losses", "noise-mse")(p.model(*inputs)).mean()
            for p in (tiny_fedr_pipeline, tuned)
        )
    assert after < 0.95 * before
    base, new = (p.model.network.unet.conv_in.weight for p in (tiny_fedr_pipeline, tuned))
    assert torch.allclose(base, new, atol=1e-3) == (backbone == "frozen")

    image, mask = make_fractal_image(96), np.zeros((96, 96), bool)
    mask[40:60, 40:60] = True
    tuned.save_pretrained(tmp_path / "saved")
    reloaded = mi.FEDRPipeline.from_pretrained(tmp_path / "saved")
    assert reloaded.model.network.unet.mid_block.resnets[0].conv1.merge.weight.any()
    guided_fills = [
        p(image, mask, reference=simulate_photograph(image)).image for p in (tuned, reloaded)
    ]
    assert np.array_equal(*guided_fills)
    assert not np.array_equal(guided_fills[0], reloaded(image, mask).image)
    assert json.loads((tmp_path / "saved/muralinpaint.json").read_text())["config"]["base"] == str(
        stable_diffusion_directory
    )


def test_the_full_size_model_builds_on_the_meta_device():
    def count_million_parameters(module):
        return round(sum(weight.numel() for weight in module.parameters()) / 1e6, 1)

    with torch.device("meta"):
        unet = diffusers.UNet2DConditionModel(in_channels=9, cross_attention_dim=768)
        base = count_million_parameters(unet)
        network = ControlledUNet(unet)
        inputs = (
            torch.empty(1, 9, 64, 64),
            torch.zeros(1),
            torch.empty(1, 77, 768),
            torch.empty(1, 2, 512, 512),
        )
        assert network(*inputs).shape == (1, 4, 64, 64)
    assert (base, count_million_parameters(network.control), count_million_parameters(network)) == (
        859.5,
        361.3,
        1283.1,
    )
