import json
import os
import shutil
import string
import sys
import threading

import numpy as np
import platformdirs
import pytest
import torch
from huggingface_hub import constants as hub_constants
from hypothesis import HealthCheck, settings
from mock_hub import MockHub
from PIL import Image
from safetensors.torch import save_file
from support import TINY_CONFIG, TINY_PAPER_CONFIG, make_mural, make_recipe, make_stub_pipeline

import muralinpaint as mi
from muralinpaint import registry
from muralinpaint.cli import main
from muralinpaint.io import rasters

# The HTTP client overflows on a very large timeout. Child processes inherit the variable.
hub_constants.HF_HUB_ETAG_TIMEOUT = min(hub_constants.HF_HUB_ETAG_TIMEOUT, 600)
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(hub_constants.HF_HUB_ETAG_TIMEOUT)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already use every core
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    for seed in range(4):
        Image.fromarray(make_mural(96, 128, seed)).save(directory / f"{seed}.png")
    return directory


@pytest.fixture(scope="session")
def vgg_file(tmp_path_factory):
    """Random weights in VGG-16's layout, so that no test downloads half a gigabyte."""
    from torchvision.models.vgg import cfgs, make_layers

    torch.manual_seed(0)
    layers = make_layers(cfgs["D"])
    for layer in layers:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    path = tmp_path_factory.mktemp("vgg") / "vgg.safetensors"
    save_file({f"features.{name}": value for name, value in layers.state_dict().items()}, path)
    return str(path)


@pytest.fixture(scope="session")
def tiny_pipeline(image_directory, tmp_path_factory):
    """The shipped model's architecture at a tiny size, after a few steps of training."""
    return mi.train(
        image_directory,
        make_recipe(model=TINY_CONFIG),
        tmp_path_factory.mktemp("tiny"),
        progress=False,
    )


@pytest.fixture(scope="session")
def tiny_paper_pipeline(image_directory, tmp_path_factory):
    """The paper's architecture (CLIP, attention, noise prediction, several steps), but tiny."""
    recipe = make_recipe(model=TINY_PAPER_CONFIG, losses=[{"name": "noise-mse"}])
    return mi.train(image_directory, recipe, tmp_path_factory.mktemp("paper"), progress=False)


@pytest.fixture(scope="session", autouse=True)
def cache_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(platformdirs, "user_cache_path", lambda _: directory)
        yield directory


@pytest.fixture(scope="session")
def stable_diffusion_directory(tmp_path_factory):
    """Tiny random components, saved by diffusers in the layout of its inpainting model."""
    import diffusers
    import transformers

    torch.manual_seed(0)
    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase + "-"]
    vocabulary = {
        token: i for i, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])
    }
    directory = tmp_path_factory.mktemp("stable-diffusion")
    (directory / "vocab.json").write_text(json.dumps(vocabulary))
    (directory / "merges.txt").write_text("#version: 0.2\n")
    text = transformers.CLIPTextConfig(
        vocab_size=len(vocabulary),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        bos_token_id=0,
        eos_token_id=1,
    )
    diffusers.StableDiffusionInpaintPipeline(
        vae=diffusers.AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            block_out_channels=(4, 4, 4, 4),
            norm_num_groups=2,
        ),
        text_encoder=transformers.CLIPTextModel(text),
        tokenizer=transformers.CLIPTokenizer.from_pretrained(directory, model_max_length=77),
        unet=diffusers.UNet2DConditionModel(
            sample_size=64,
            in_channels=9,
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            block_out_channels=(16, 16),
            layers_per_block=1,
            norm_num_groups=4,
            cross_attention_dim=16,
            attention_head_dim=2,
        ),
        scheduler=diffusers.DDIMScheduler(
            1000, 0.00085, 0.012, "scaled_linear", clip_sample=False, steps_offset=1
        ),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(directory / "model")
    return directory / "model"


@pytest.fixture(scope="session")
def tiny_fedr_pipeline(stable_diffusion_directory):
    return mi.FEDRPipeline(base=str(stable_diffusion_directory), steps=2)


@pytest.fixture(scope="session", params=[*mi.list_models()])
def model(request):
    """Every model of the zoo; a tiny configuration replaces each full-size one."""
    fixture_name = {"dcadif": "tiny_paper_pipeline", "fedr": "tiny_fedr_pipeline"}.get(
        request.param
    )
    return request.getfixturevalue(fixture_name) if fixture_name else mi.load(request.param)


@pytest.fixture
def image():
    return make_mural(72, 88)


@pytest.fixture
def mask():
    hole = np.zeros((72, 88), bool)
    hole[20:36, 30:52] = hole[50, 4:80] = hole[:6, -5:] = True
    return hole


@pytest.fixture
def input_paths(tmp_path, image, mask):
    Image.fromarray(image).save(tmp_path / "wall.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")
    return tmp_path / "wall.png", tmp_path / "mask.png"


@pytest.fixture
def run_cli(monkeypatch, tmp_path, capsys):
    """Runs the CLI in this process, and returns its exit status and stdout."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["muralinpaint", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A mock Hub, which this process and its children use in place of the real one."""
    from huggingface_hub import hf_api

    with MockHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, value in server.get_environment(tmp_path / "hf").items():
            monkeypatch.setenv(name, value)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(hub_constants, "ENDPOINT", server.url)
        monkeypatch.setattr(hub_constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
        monkeypatch.setattr(hub_constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(hub_constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(hf_api.api, "endpoint", server.url)
        yield server
        server.shutdown()


@pytest.fixture
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


@pytest.fixture(autouse=True)
def reset_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture
def enable_streaming(monkeypatch):
    """Returns a function that lowers the size above which rasters are lazy."""

    def enable(band=1):
        monkeypatch.setattr(rasters, "LAZY_THRESHOLD_PIXELS", 1000)
        monkeypatch.setattr(rasters, "BAND_PIXELS", band)

    return enable


@pytest.fixture(params=["in_memory", "streamed"])
def raster_mode(request, enable_streaming):
    if request.param == "streamed":
        enable_streaming()


@pytest.fixture
def stub_pipeline():
    return make_stub_pipeline(lambda scene: scene.picture)[0]


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, which `.ci/run` installs."""
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
