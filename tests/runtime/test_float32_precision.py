"""`precision="float32"` overrides the caller's switches, and restores their inheritance."""

import pytest
import torch

from muralinpaint.runtime.hardware import Hardware
from muralinpaint.runtime.policy import Runtime

BACKENDS = torch.backends
CUDA_SWITCHES = (BACKENDS.cuda.matmul, BACKENDS.cudnn.conv, BACKENDS.cudnn.rnn)
CPU_SWITCHES = (BACKENDS.mkldnn.matmul, BACKENDS.mkldnn.conv)
GPU = Hardware(torch.device("cuda:0"), "GPU", True)


@pytest.fixture(autouse=True)
def reset_switches():
    yield
    torch.set_float32_matmul_precision("highest")
    for switch in (BACKENDS, BACKENDS.cudnn, BACKENDS.cuda.matmul, BACKENDS.mkldnn.matmul):
        switch.fp32_precision = "none"


def read_switches(switches):
    return [switch.fp32_precision for switch in switches]


def probe_inheritance():
    """Returns the switches under each value of the root."""
    previous, readings = BACKENDS.fp32_precision, []
    for value in ("none", "ieee", "tf32"):
        BACKENDS.fp32_precision = value
        readings.append(read_switches((*CUDA_SWITCHES, *CPU_SWITCHES)))
    BACKENDS.fp32_precision = previous
    return previous, readings


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("value", ["none", "tf32", "ieee"])
@pytest.mark.parametrize("owner", [BACKENDS, BACKENDS.cudnn, BACKENDS.cuda.matmul])
def test_switches_are_overridden_and_still_inherit(owner, value, precision):
    owner.fp32_precision = value
    expected = probe_inheritance()
    with Runtime(GPU, precision).apply_settings():
        assert set(read_switches(CUDA_SWITCHES)) == {"ieee" if precision == "float32" else "tf32"}
    assert probe_inheritance() == expected


def test_the_legacy_matmul_level_is_restored():
    torch.set_float32_matmul_precision("medium")
    with Runtime(GPU, "float32").apply_settings():
        assert torch.get_float32_matmul_precision() == "highest"
    assert torch.get_float32_matmul_precision() == "medium"


def test_the_cpu_does_not_round_float32_to_bfloat16():
    BACKENDS.fp32_precision = "bf16"
    with Runtime(Hardware(torch.device("cpu"), "CPU", True), "float32").apply_settings():
        assert set(read_switches(CPU_SWITCHES)) == {"ieee"}
    assert set(read_switches(CPU_SWITCHES)) == {"bf16"}
