"""Device selection and MPS errors, with mocked devices."""

from types import SimpleNamespace
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from support import make_mural, make_stub_pipeline

import muralinpaint as mi
from muralinpaint.runtime.pooling import adaptive_average_pool


@pytest.fixture
def unsupported_gpu(monkeypatch):
    """A CUDA device that allocates and has no kernels, as with a torch build that is too new."""
    zeros = torch.zeros

    class UnsupportedTensor:
        def add(self, _):
            raise RuntimeError("CUDA error: no kernel image is available for execution\nMore.")

    def allocate(*shape, device=None, **options):
        is_cuda = str(device).startswith("cuda")
        return UnsupportedTensor() if is_cuda else zeros(*shape, device=device, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "zeros", allocate)


def test_default_device_falls_back_to_the_cpu(unsupported_gpu, stub_pipeline, image, mask):
    with pytest.warns(RuntimeWarning, match="no kernel image .* Running on the CPU"):
        assert stub_pipeline(image, mask).record["device"] == "cpu"


def test_requested_device_does_not_fall_back(unsupported_gpu, stub_pipeline, image, mask):
    with pytest.raises(mi.InputError, match="'cuda': CUDA error: no kernel image"):
        stub_pipeline(image, mask, device="cuda")


def test_mps_out_of_memory_shrinks_the_tile():
    def inpaint(scene):
        if scene.mask.numel() > 320**2:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GiB)")
        return scene.picture

    mask = np.zeros((400, 400), bool)
    mask[::8] = True
    assert (
        make_stub_pipeline(inpaint)[0](make_mural(400, 400), mask).record["settings"]["tile"] == 320
    )


@pytest.mark.parametrize("problem", ["missing", "changed"])
def test_int8_falls_back_to_float32_without_its_operators(
    problem, tiny_pipeline, image, mask, monkeypatch
):
    def reject_arguments(*_, **__):
        raise RuntimeError("Unknown keyword argument 'groups' for operator 'onednn::qconv_prepack'")

    operators = {} if problem == "missing" else {"qconv_prepack": reject_arguments}
    monkeypatch.setattr(torch.ops, "onednn", SimpleNamespace(**operators))
    expected = tiny_pipeline(image, mask, device="cpu", precision="float32").record
    assert tiny_pipeline(image, mask, device="cpu").record["settings"]["precision"] != "int8"
    with pytest.warns(RuntimeWarning, match="running in float32"):
        assert tiny_pipeline(image, mask, device="cpu", precision="int8").record == expected


def test_adaptive_pooling_leaves_mps_for_sizes_that_do_not_divide():
    planes = torch.rand(1, 1, 10, 10)
    on_mps = SimpleNamespace(device=Mock(type="mps"), shape=planes.shape, cpu=lambda: planes)
    with patch.object(torch.Tensor, "to") as move:
        assert adaptive_average_pool(on_mps, (3, 5)) is move.return_value
    move.assert_called_once_with(on_mps.device)
