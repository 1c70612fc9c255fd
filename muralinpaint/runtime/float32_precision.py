"""Overrides the precision that torch uses inside float32 operations (TF32, bfloat16).

Its `fp32_precision` switches form a tree. One that is "none" inherits from its parent, and reading
it gives the inherited value, so writing back what was read would stop the inheritance.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from muralinpaint.runtime.global_state import global_state_lock, override_attribute

_backends: Any = torch.backends
_active_overrides: list[bool] = []


def _get_cpu_switches() -> list[Any]:
    return [_backends.mkldnn.matmul, _backends.mkldnn.conv, _backends.mkldnn.rnn]


def is_cpu_precision_reduced() -> bool:
    """Returns whether the caller's switches may round float32 on the CPU.

    During an override in any thread they cannot be read, and the answer is True.
    """
    reduced = any(switch.fp32_precision not in ("none", "ieee") for switch in _get_cpu_switches())
    return reduced or any(_active_overrides)


@contextmanager
def override_float32_precision(allow_tf32: bool) -> Iterator[None]:
    """Runs float32 in TF32 on CUDA if `allow_tf32`, and otherwise in full precision."""
    precision = "tf32" if allow_tf32 else "ieee"
    with global_state_lock, ExitStack() as stack:

        def set_switch(switch: Any, value: str) -> None:
            stack.enter_context(override_attribute(switch, "fp32_precision", value))

        _active_overrides.append(is_cpu_precision_reduced())
        stack.callback(_active_overrides.pop)
        # From the root down, so that each switch is read while it inherits nothing.
        set_switch(_backends, "none")
        set_switch(_backends.cudnn, "none")  # the parent of every CUDA switch
        for switch in (_backends.cuda.matmul, *_get_cpu_switches()):
            set_switch(switch, "ieee")
        # The legacy matmul switch raises on reading if it disagrees with the new one.
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        _backends.cuda.matmul.allow_tf32 = allow_tf32
        _backends.cudnn.fp32_precision = precision
        # cuDNN's switches start in a state that cannot be written back, so those are left alone.
        for switch in (_backends.cudnn.conv, _backends.cudnn.rnn):
            if switch.fp32_precision != precision:
                set_switch(switch, precision)
        yield
