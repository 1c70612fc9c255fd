import os

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from PIL import Image
from safetensors.torch import save_file
from support import (
    CLIP_CONFIG,
    to_tokens,
)

import muralinpaint as mi
from muralinpaint.registry import build

pytestmark = pytest.mark.usefixtures("seed_torch", "no_grad")


def test_eq_1_clip_gives_the_frozen_patch_tokens_of_the_saved_tower(tmp_path):
    import open_clip

    text = {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
    clip = open_clip.CLIP(
        512, {**CLIP_CONFIG["vision"], "patch_size": 16, "output_tokens": True}, text
    )
    save_file(clip.state_dict(), tmp_path / "clip.safetensors")
    encoder = build(
        "encoders", {**CLIP_CONFIG, "pretrained": str(tmp_path / "clip.safetensors")}
    ).train()
    encoder.fetch_pretrained()
    drawing = torch.rand(1, 3, 48, 48)
    mean = torch.tensor([0.48145466, 0.4578275, 0.40821073])[:, None, None]
    std = torch.tensor([0.26862954, 0.26130258, 0.27577711])[:, None, None]
    expected = clip.eval().visual((drawing - mean) / std)[1][0]
    np.testing.assert_allclose(to_tokens(encoder(drawing)), expected, atol=1e-4)
    assert encoder(torch.rand(2, 3, 256, 80)).shape == (2, 16, 3, 3)
    assert not encoder.tower.training
    assert not any(weight.requires_grad for weight in encoder.parameters())


@pytest.mark.skipif(
    not os.environ.get("MURALINPAINT_TEST_LARGE_DOWNLOADS"),
    reason="downloads 600 MB: set MURALINPAINT_TEST_LARGE_DOWNLOADS=1",
)
def test_the_pretrained_weights_give_open_clips_tokens():
    import open_clip

    spec = mi.load("dcadif").manifest.config["conditioners"][0]["sketch"]
    try:
        path = hf_hub_download(spec["pretrained"], "open_clip_model.safetensors")
    except LocalEntryNotFoundError:
        pytest.skip("the Hub is unreachable")
    encoder = build("encoders", spec)
    encoder.fetch_pretrained()
    clip, _, preprocess = open_clip.create_model_and_transforms(spec["architecture"], path)
    clip.eval().visual.output_tokens = True
    drawing = np.full((224, 224, 3), 255, np.uint8)
    drawing[40:180, 100:103] = drawing[60:63, 20:200] = 0
    expected = clip.visual(preprocess(Image.fromarray(drawing))[None])[1][0]
    features = encoder(torch.from_numpy(drawing).permute(2, 0, 1)[None] / 255)
    assert features.shape == (1, 768, 14, 14)
    np.testing.assert_allclose(to_tokens(features), expected, atol=1e-3)
