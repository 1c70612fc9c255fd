"""Context managers that override process-wide state, and restore it on exit."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn

_MAX_THREADS = 512

global_state_lock = threading.RLock()
"""Held while torch's flags, its global generator or a shared network are overridden."""


@contextmanager
def override_attribute(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Sets `owner.name` to `value`, and restores the previous value on exit."""
    previous = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous)


def _compile_forward(network: nn.Module) -> Callable[..., Any]:
    if network.training or not next(network.parameters()).is_cuda:
        return torch.compile(network.forward)
    compiled = torch.compile(network.forward, mode="reduce-overhead")
    # The next replay of a CUDA graph overwrites its output.
    return lambda *args, **kwargs: compiled(*args, **kwargs).clone()


@contextmanager
def compile_networks(networks: Sequence[nn.Module]) -> Iterator[None]:
    """Runs `networks` through `torch.compile`, which caches its kernels for the next block.

    Inference on CUDA uses the mode "reduce-overhead". Each network must return one tensor.
    """
    for network in networks:
        network.forward = _compile_forward(network)
    try:
        yield
    finally:
        for network in networks:
            del network.forward


def use_cpu_default_device() -> AbstractContextManager[object]:
    """A context that creates tensors on the CPU. It slows every operation, so is often a no-op."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")


@contextmanager
def use_float32_inference() -> Iterator[None]:
    """Disables gradients and CPU autocast, regardless of the caller's context."""
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield


@contextmanager
def use_thread_count(count: int) -> Iterator[None]:
    """Sets torch's thread count, which determines the summation order and so the rounding."""
    previous = torch.get_num_threads()
    torch.set_num_threads(min(max(count, 1), _MAX_THREADS))
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@contextmanager
def fork_rng(seed: int = 0) -> Iterator[None]:
    """Seeds the global CPU generator for third-party code, and restores its state afterwards."""
    with global_state_lock, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
