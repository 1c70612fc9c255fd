import numpy as np
import pytest
import torch
from scipy.special import erf
from support import (
    SWIN_CONFIG,
    apply_linear,
    compute_multi_head_attention,
    compute_residual_attention,
    to_tokens,
)

import muralinpaint as mi
from muralinpaint.registry import build

pytestmark = pytest.mark.usefixtures("seed_torch", "no_grad")


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def test_eq_4_5_a_swin_block():
    block = build("encoders", SWIN_CONFIG).backbone.layers[0].blocks[0]
    block.attn.relative_position_bias_table.zero_()
    window = torch.randn(1, 4, 4, 8)
    z = window.reshape(16, 8).numpy()
    z = z + apply_linear(
        block.attn.proj,
        compute_multi_head_attention(
            *np.split(apply_linear(block.attn.qkv, layer_norm(z)), 3, 1), 1
        ),
    )
    hidden = apply_linear(block.mlp.fc1, layer_norm(z))
    z = z + apply_linear(block.mlp.fc2, hidden * (1 + erf(hidden / np.sqrt(2))) / 2)
    np.testing.assert_allclose(block(window).reshape(16, 8), z, atol=1e-5)


def test_eq_6_patch_merging():
    merge = build("encoders", SWIN_CONFIG).backbone.layers[1].downsample
    square = torch.randn(1, 2, 2, 8)
    joined = np.concatenate([square[0, row, column] for column in (0, 1) for row in (0, 1)])
    expected = apply_linear(merge.reduction, layer_norm(joined))
    np.testing.assert_allclose(merge(square).flatten(), expected, atol=1e-5)


def test_eq_7_8_9_style_is_the_backbone_refined_by_self_attention():
    encoder, picture = build("encoders", SWIN_CONFIG), torch.rand(1, 3, 48, 80)
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    backbone = encoder.backbone.forward_features((picture - mean) / spread).reshape(-1, 16).numpy()
    expected = compute_residual_attention(encoder.refine, backbone, backbone)
    np.testing.assert_allclose(to_tokens(encoder(picture)), expected, atol=1e-5)


def test_the_real_swin_backbone_downloads_and_loads():
    """114 MB."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    spec = mi.load("dcadif").manifest.config["conditioners"][0]["style"]
    encoder = build("encoders", spec)
    encoder.fetch_pretrained()
    stored = load_file(hf_hub_download(spec["pretrained"], "model.safetensors"))
    first = stored["patch_embed.proj.weight"]
    assert any(w.shape == first.shape and torch.equal(w, first) for w in encoder.parameters())
    assert encoder(torch.rand(1, 3, 64, 64)).isfinite().all()
