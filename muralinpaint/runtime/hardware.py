"""Device selection and capability detection."""

import platform
import warnings
from dataclasses import dataclass, replace
from functools import cache

import torch

from muralinpaint.errors import InputError, summarize_error
from muralinpaint.runtime.quantization import has_int8_operators


@dataclass(frozen=True)
class Hardware:
    """The device properties that the policy depends on, so that tests need no real device."""

    device: torch.device
    name: str
    """The GPU's name, or the CPU's architecture and instruction set. Rounding depends on it."""
    bfloat16: bool
    """Whether it has instructions for bfloat16. A GPU that does has TF32 and flash attention."""
    int8: bool = False
    """Whether it is a CPU for which torch has fast 8-bit convolutions."""


@cache
def _detect_hardware(device: torch.device) -> Hardware:
    if device.type == "cuda":
        properties = torch.cuda.get_device_properties(device)
        return Hardware(device, properties.name, properties.major >= 8)
    instruction_set, is_cpu = torch.backends.cpu.get_cpu_capability(), device.type == "cpu"
    return Hardware(
        device,
        f"{platform.machine()} {instruction_set}",
        bfloat16=is_cpu and torch.cpu._is_avx512_bf16_supported(),
        int8=is_cpu
        and instruction_set in ("AVX2", "AVX512")
        and torch.backends.mkldnn.is_available(),
    )


def detect_hardware(device: torch.device) -> Hardware:
    """Returns the capabilities of `device` with the installed torch."""
    hardware = _detect_hardware(device)
    return replace(hardware, int8=hardware.int8 and has_int8_operators())


def get_free_memory(device: torch.device) -> int:
    """Returns a CUDA device's free bytes, including those in torch's allocator cache."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def _probe_device(device: str | torch.device) -> torch.device:
    """Runs a kernel on `device`, and returns it with its index."""
    try:
        # `zeros` alone is a memset, which succeeds on a GPU that torch has no kernels for.
        probe = torch.zeros(1, device=device).add(1)
        probe.cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = summarize_error(error).split(". ")[0]
        raise InputError(f"Cannot use the device {str(device)!r}: {reason}.") from error
    return probe.device


def get_accelerator_type() -> str | None:
    """Returns "cuda" or "mps" if torch finds such a device, even one that it cannot use."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else None


def choose_device(
    requested: str | torch.device | None = None, accelerator: str | None = None
) -> torch.device:
    """Returns a device that can run kernels.

    Args:
        requested: The device to use. With None it is the accelerator, or else the CPU. An
            accelerator that fails is reported with a `RuntimeWarning`.
        accelerator: The accelerator to try. Default: CUDA's current device, or else MPS.

    Raises:
        InputError: `requested` is invalid or cannot run kernels.
    """
    if requested is not None:
        return _probe_device(requested)
    try:
        return _probe_device(accelerator or get_accelerator_type() or "cpu")
    except InputError as error:
        message = f"{error} Running on the CPU; pass device='cpu' to skip this check."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return torch.device("cpu")
