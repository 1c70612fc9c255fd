"""The runtime policy: precision, batch size, attention backend and compilation for a device."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from muralinpaint.errors import InputError, make_unknown_name_error
from muralinpaint.runtime.float32_precision import (
    is_cpu_precision_reduced,
    override_float32_precision,
)
from muralinpaint.runtime.global_state import (
    compile_networks,
    global_state_lock,
    override_attribute,
)
from muralinpaint.runtime.hardware import Hardware, detect_hardware, get_free_memory
from muralinpaint.runtime.quantization import enable_int8, has_int8_operators

FLOAT_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
PRECISIONS = (*FLOAT_DTYPES, "int8")
_CPU_BATCH_PIXELS, _MAX_GPU_BATCH_PIXELS = 384**2, 2048**2
_ATTENTION_BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "memory-efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}


@contextmanager
def _convert_mps_memory_error() -> Iterator[None]:
    """Raises `torch.OutOfMemoryError`, as CUDA does, where MPS raises a plain `RuntimeError`."""
    try:
        yield
    except RuntimeError as error:
        if type(error) is RuntimeError and "MPS backend out of memory" in str(error):
            raise torch.OutOfMemoryError(str(error)) from error
        raise


@dataclass(frozen=True)
class Runtime:
    """A device, and the precision inside the networks. Everything outside them is float32."""

    hardware: Hardware
    precision: str
    compile: bool = False

    @property
    def device(self) -> torch.device:
        """The device on which the model runs."""
        return self.hardware.device

    @property
    def is_cuda(self) -> bool:
        """Whether the device is a CUDA device."""
        return self.device.type == "cuda"

    @property
    def uses_tf32(self) -> bool:
        """Whether float32 matrix products and convolutions use TF32."""
        return self.is_cuda and self.hardware.bfloat16 and self.precision != "float32"

    @property
    def attention_backends(self) -> tuple[str, ...]:
        """The CUDA attention backends, by priority. cuDNN's recompiles for each size: omitted."""
        return tuple(_ATTENTION_BACKENDS)[0 if self.uses_tf32 else 1 :]

    def get_batch_pixels(self, bytes_per_pixel: int) -> int:
        """Returns the maximum number of pixels in a batch of tiles."""
        if not self.is_cuda:
            return _CPU_BATCH_PIXELS
        # A power of two, so that small changes in free memory alter neither batches nor outputs.
        max_pixels = max(1, get_free_memory(self.device) // (2 * bytes_per_pixel))
        return min(1 << max_pixels.bit_length() - 1, _MAX_GPU_BATCH_PIXELS)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Runs networks in this precision, overriding the caller's autocast."""
        is_half = self.precision in ("bfloat16", "float16")
        with (
            torch.autocast(
                self.device.type, FLOAT_DTYPES[self.precision] if is_half else None, is_half
            ),
            enable_int8(self.precision == "int8"),
            _convert_mps_memory_error(),
        ):
            yield

    def override_float32_precision(self) -> AbstractContextManager[None]:
        """A context in which `uses_tf32`, not the caller's flags, sets the float32 precision."""
        is_needed = self.is_cuda or is_cpu_precision_reduced()
        return override_float32_precision(self.uses_tf32) if is_needed else nullcontext()

    @contextmanager
    def apply_settings(self, networks: Sequence[nn.Module] = ()) -> Iterator[None]:
        """Applies the TF32, cuDNN and attention settings, and compiles `networks` if requested."""
        with _convert_mps_memory_error(), self.override_float32_precision(), ExitStack() as stack:
            if self.is_cuda or self.compile:
                stack.enter_context(global_state_lock)
            if self.compile:
                stack.enter_context(compile_networks(networks))
            if self.is_cuda:
                # cuDNN's autotuner would make the result depend on timing.
                stack.enter_context(override_attribute(torch.backends.cudnn, "benchmark", False))
                backends = [_ATTENTION_BACKENDS[name] for name in self.attention_backends]
                stack.enter_context(sdpa_kernel(backends))
            yield


def choose_fastest_precision(hardware: Hardware, supported: Sequence[str]) -> str:
    """Returns the fastest of the `supported` precisions that `hardware` runs natively."""
    preferred = ["bfloat16"] * hardware.bfloat16 + ["float16"] * (hardware.device.type == "cuda")
    preferred += ["int8"] * hardware.int8
    return next((precision for precision in preferred if precision in supported), "float32")


def choose_runtime(
    device: torch.device,
    precision: str | None = None,
    supported: Sequence[str] = tuple(FLOAT_DTYPES),
    compile: bool = False,
) -> Runtime:
    """Builds the runtime for a device.

    Args:
        device: The device on which the model runs.
        precision: One of `supported`. Default: the fastest on `device`.
        supported: The precisions that the model supports.
        compile: Whether to run the networks through `torch.compile`.

    Raises:
        InputError: `precision` is not supported by the model or the device, or is "int8" together
            with `compile`.
    """
    if precision is not None and precision not in supported:
        raise make_unknown_name_error("precision for this model", precision, supported)
    hardware = detect_hardware(device)
    if precision == "int8" and device.type == "cpu" and not has_int8_operators():
        message = "This build of torch lacks oneDNN's int8 operators: running in float32."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        precision = "float32"
    if precision == "int8" and (compile or not hardware.int8):
        raise InputError(
            "precision='int8' needs an x86 CPU with AVX2 and compile=False; "
            f"got {device} ({hardware.name}) and compile={compile}."
        )
    supported = [name for name in supported if name in FLOAT_DTYPES or not compile]
    return Runtime(hardware, precision or choose_fastest_precision(hardware, supported), compile)
