"""The runtime policy's decisions, tested without a GPU."""

import pytest
import torch

import muralinpaint as mi
from muralinpaint.runtime import diagnostics, policy
from muralinpaint.runtime.hardware import Hardware
from muralinpaint.runtime.policy import PRECISIONS, Runtime, choose_fastest_precision

AMPERE = Hardware(torch.device("cuda:0"), "new GPU", True)
TURING = Hardware(torch.device("cuda:0"), "old GPU", False)
NEW_CPU = Hardware(torch.device("cpu"), "new CPU", True, int8=True)
OLD_CPU = Hardware(torch.device("cpu"), "old CPU", False)
AVX2_CPU = Hardware(torch.device("cpu"), "x86", False, int8=True)
APPLE = Hardware(torch.device("mps"), "arm64", False)
ALL_PRECISIONS = PRECISIONS


@pytest.fixture
def set_free_memory(monkeypatch):
    def set_gib(gib):
        for module in (policy, diagnostics):
            monkeypatch.setattr(module, "get_free_memory", lambda _: int(gib * 2**30))

    return set_gib


@pytest.mark.parametrize(
    ("hardware", "supported", "precision", "tf32", "attention", "reason"),
    [
        (AMPERE, ALL_PRECISIONS, "bfloat16", True, "flash", "has native instructions"),
        (AMPERE, ("float32", "float16"), "float16", True, "flash", "model cannot run in"),
        (AMPERE, ("float32",), "float32", False, "memory-efficient", "model cannot run in"),
        (TURING, ALL_PRECISIONS, "float16", False, "memory-efficient", "no instructions"),
        (NEW_CPU, ALL_PRECISIONS, "bfloat16", False, None, "has native instructions"),
        (AVX2_CPU, ALL_PRECISIONS, "int8", False, None, "no instructions for bfloat16"),
        (AVX2_CPU, ("float32", "bfloat16"), "float32", False, None, "model cannot run in"),
        (OLD_CPU, ALL_PRECISIONS, "float32", False, None, "no instructions"),
        (APPLE, ALL_PRECISIONS, "float32", False, None, "no instructions"),
    ],
)
def test_choices_follow_the_hardware(
    hardware, supported, precision, tf32, attention, reason, set_free_memory
):
    set_free_memory(8)
    runtime = Runtime(hardware, choose_fastest_precision(hardware, supported))
    decisions = {
        decision.setting: decision
        for decision in diagnostics.explain_runtime(runtime, (), supported, 2000)
    }
    assert (runtime.precision, runtime.uses_tf32) == (precision, tf32)
    assert reason in decisions["precision"].reason
    assert (decisions["attention"].value if "attention" in decisions else None) == attention


def test_a_compiled_network_is_not_quantized(monkeypatch):
    monkeypatch.setattr(policy, "detect_hardware", lambda _: AVX2_CPU)
    eager, compiled = (
        policy.choose_runtime(AVX2_CPU.device, None, ALL_PRECISIONS, c) for c in (False, True)
    )
    assert (eager.precision, compiled.precision) == ("int8", "float32")


def test_batch_size_follows_free_memory_in_powers_of_two(set_free_memory):
    runtime, sizes = Runtime(AMPERE, "bfloat16"), []
    for gib in (0, 0.5, 0.6, 4, 80, 140):
        set_free_memory(gib)
        sizes.append(runtime.get_batch_pixels(2000))
    assert sizes == [1, 2**17, 2**17, 2**20, 2**22, 2**22]


@pytest.mark.parametrize("precision", ["bfloat16", "float32"])
def test_flags_are_set_in_the_context_and_restored_after_an_error(precision, monkeypatch):
    def get_flags():
        cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
        precisions = cuda.matmul.fp32_precision, cudnn.conv.fp32_precision
        return (
            precisions,
            cuda.matmul.allow_tf32,
            cudnn.conv.fp32_precision == "tf32",
            cudnn.benchmark,
            cuda.cudnn_sdp_enabled(),
        )

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    before = get_flags()
    with pytest.raises(KeyError), Runtime(AMPERE, precision).apply_settings():
        inside = get_flags()
        raise KeyError
    tf32 = precision != "float32"
    assert inside[1:] == (tf32, tf32, False, False)
    assert get_flags() == before


def test_compiling_lasts_for_one_call(tiny_pipeline, image, mask, monkeypatch):
    calls = []
    monkeypatch.setattr(torch, "compile", lambda f: lambda *args: calls.append(1) or f(*args))
    assert tiny_pipeline(image, mask, compile=True).record["settings"]["compile"]
    tiny_pipeline(image, mask)
    assert len(calls) == 1
    with pytest.raises(mi.InputError, match="does not support the option 'compile'"):
        mi.restore(image, mask, "biharmonic", compile=True)
