"""Training beside the caller's Accelerator, and on devices with no foreach kernels."""

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState

import muralinpaint as mi


@pytest.fixture
def reset_accelerate():
    AcceleratorState._reset_state(True)
    yield
    AcceleratorState._reset_state(True)


def test_adapt_ignores_the_callers_accelerator(tiny_pipeline, image, mask, reset_accelerate):
    expected = mi.adapt(image, mask, tiny_pipeline, images=1).adaptation["gain"]
    accelerator = Accelerator(mixed_precision="bf16", gradient_accumulation_steps=4)
    assert mi.adapt(image, mask, tiny_pipeline, images=1).adaptation["gain"] == expected
    assert accelerator.mixed_precision == "bf16"


def test_gradients_are_clipped_without_foreach_support(tiny_pipeline, image, mask, monkeypatch):
    """On MPS, torch raises if `foreach=True` is requested."""
    for name in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_: False)
    assert mi.adapt(image, mask, tiny_pipeline, images=1).adaptation["images"] > 0
