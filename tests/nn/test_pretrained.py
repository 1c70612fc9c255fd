"""Loading third-party models, from directories and from the mock Hub."""

import json
import shutil

import pytest
import torch
from mock_hub import OWNER, Repo
from safetensors.torch import load_file, save_file
from transformers import AutoModel, modeling_utils
from transformers.utils.hub import hf_api

import muralinpaint as mi
from muralinpaint.nn.pretrained import load_component, use_hub_options
from muralinpaint.nn.stable_diffusion import load_stable_diffusion
from muralinpaint.nn.text_encoder import load_text_encoder


@pytest.fixture
def encoder_directory(stable_diffusion_directory, tmp_path):
    for name in ("tokenizer", "text_encoder"):
        shutil.copytree(stable_diffusion_directory / name, tmp_path / "encoder", dirs_exist_ok=True)
    return tmp_path / "encoder"


@pytest.fixture
def conversions(hub, monkeypatch):
    """The calls to transformers' conversion service, which is mocked."""
    calls = []
    monkeypatch.setattr(hf_api(), "endpoint", hub.url)  # transformers caches its own client
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(
        modeling_utils, "auto_conversion", lambda *a, **_: calls.append(a) or (None, "main", False)
    )
    return calls


def publish_directory(hub, directory, name, subfolder=""):
    repository = hub.repos[f"{OWNER}/{name}"] = Repo(private=False)
    files = {f"{subfolder}/{p.name}".lstrip("/"): p.read_bytes() for p in directory.iterdir()}
    repository.commit("main", files)
    return f"{OWNER}/{name}"


def remove_one_weight(directory):
    (path,) = directory.glob("*.safetensors")
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    del tensors[max(name for name in tensors if name.endswith(".weight"))]
    save_file(tensors, path, {"format": "pt"})


def test_a_text_encoder_with_a_missing_weight_is_rejected(encoder_directory):
    remove_one_weight(encoder_directory)
    with pytest.raises(mi.ModelError, match="1 of its weights are missing"):
        load_text_encoder(str(encoder_directory))


@pytest.mark.parametrize("component", ["text_encoder", "unet", "vae"])
def test_a_stable_diffusion_component_with_a_missing_weight_is_rejected(
    component, stable_diffusion_directory, tmp_path
):
    shutil.copytree(stable_diffusion_directory, tmp_path / "model")
    remove_one_weight(tmp_path / "model" / component)
    with pytest.raises(mi.ModelError, match="missing"):
        load_stable_diffusion(str(tmp_path / "model"))


def test_a_configuration_cannot_select_a_pickle(encoder_directory):
    path = encoder_directory / "config.json"
    config = json.loads(path.read_text()) | {"transformers_weights": "adapter_model.bin"}
    path.write_text(json.dumps(config))
    with pytest.raises(mi.ModelError, match="names the pickle"):
        load_text_encoder(str(encoder_directory))


def test_a_repository_without_safetensors_is_not_sent_for_conversion(
    encoder_directory, hub, conversions
):
    (encoder_directory / "model.safetensors").rename(encoder_directory / "pytorch_model.bin")
    with pytest.raises(OSError, match=r"model\.safetensors"):
        load_component(AutoModel, publish_directory(hub, encoder_directory, "pickled"))
    assert conversions == []
    assert {method for method, _ in hub.requests} <= {"GET", "HEAD"}


@pytest.mark.parametrize("subfolder", ["", "text_encoder"])
def test_a_component_loads_from_the_hub_and_then_offline(
    subfolder, stable_diffusion_directory, hub, conversions
):
    directory = stable_diffusion_directory / "text_encoder"
    repository_id = publish_directory(hub, directory, "encoder", subfolder)
    expected = load_component(AutoModel, str(directory)).state_dict()
    for is_offline in (False, True):
        hub.requests.clear()
        with use_hub_options({"local_files_only": is_offline}):
            actual = load_component(AutoModel, repository_id, subfolder).state_dict()
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
        assert bool(hub.requests) != is_offline
