"""Explains the runtime policy's decisions, for `muralinpaint doctor`."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch

from muralinpaint.runtime.hardware import get_accelerator_type, get_free_memory
from muralinpaint.runtime.policy import PRECISIONS, Runtime, choose_fastest_precision


class Decision(NamedTuple):
    """One row of the table that `muralinpaint doctor` prints."""

    setting: str
    value: str
    reason: str


def _explain_device(runtime: Runtime) -> str:
    if runtime.device.type != "cpu":
        return "a GPU is faster than the CPU"
    if accelerator := get_accelerator_type():
        return f"this build of torch cannot run kernels on the {accelerator} device"
    has_cuda = torch.backends.cuda.is_built()
    return "torch finds no GPU" if has_cuda else "this build of torch has no CUDA, and finds no MPS"


def _explain_precision(runtime: Runtime, supported: Sequence[str]) -> str:
    if (fastest := choose_fastest_precision(runtime.hardware, PRECISIONS)) not in supported:
        return f"the model cannot run in {fastest}"
    if runtime.hardware.bfloat16:
        return "the device has native instructions for it"
    reason = "the device has no instructions for bfloat16"
    if runtime.hardware.int8:
        return f"{reason}, " + (
            "and int8 cannot be compiled" if runtime.compile else "but has them for int8"
        )
    return reason


def _explain_cuda_settings(runtime: Runtime, bytes_per_pixel: int) -> list[Decision]:
    is_float32 = runtime.precision == "float32"
    reason = "float32 uses full precision" if is_float32 else "the GPU is older than Ampere"
    free_gib = get_free_memory(runtime.device) / 2**30
    return [
        Decision(
            "TF32",
            "on" if runtime.uses_tf32 else "off",
            "it is at least as precise as the network's dtype" if runtime.uses_tf32 else reason,
        ),
        Decision(
            "attention",
            runtime.attention_backends[0],
            "the fastest backend that supports any tile size" if runtime.uses_tf32 else reason,
        ),
        Decision(
            "batch",
            f"{runtime.get_batch_pixels(bytes_per_pixel) / 1e6:.2g} MP",
            f"at most half of the {free_gib:.1f} GiB that are free",
        ),
    ]


def explain_runtime(
    runtime: Runtime, user_options: Collection[str], supported: Sequence[str], bytes_per_pixel: int
) -> list[Decision]:
    """Lists each runtime setting with its value and the reason for it.

    Args:
        runtime: The runtime to explain.
        user_options: The names of the options that the user set.
        supported: The precisions that the model supports.
        bytes_per_pixel: The model's peak memory per input pixel.
    """
    general = [
        Decision("device", f"{runtime.device} ({runtime.hardware.name})", _explain_device(runtime)),
        Decision("precision", runtime.precision, _explain_precision(runtime, supported)),
        Decision("compile", "on" if runtime.compile else "off", "only long jobs amortize it"),
        Decision("threads", str(torch.get_num_threads()), "torch's default, or OMP_NUM_THREADS"),
    ]
    batch_pixels = runtime.get_batch_pixels(bytes_per_pixel)
    batch = Decision("batch", f"{batch_pixels / 1e6:.2g} MP", "more would exceed the CPU cache")
    return [
        *(
            decision._replace(reason="set by the user")
            if decision.setting in user_options
            else decision
            for decision in general
        ),
        *(_explain_cuda_settings(runtime, bytes_per_pixel) if runtime.is_cuda else [batch]),
    ]
