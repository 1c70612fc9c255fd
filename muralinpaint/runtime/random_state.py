"""Seeded randomness that leaves the caller's generators unchanged, in every thread."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FACTORIES = frozenset(
    ("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like")
)
_SAMPLERS = frozenset(("normal", "bernoulli", "multinomial", "poisson"))
_IN_PLACE_SAMPLERS = frozenset(
    f"{distribution}_"
    for distribution in (
        "uniform",
        "normal",
        "log_normal",
        "bernoulli",
        "random",
        "exponential",
        "cauchy",
        "geometric",
    )
)
_RANDOM_FUNCTIONS = _FACTORIES | _SAMPLERS | _IN_PLACE_SAMPLERS

_construction_lock = threading.RLock()
"""Concurrent first imports of torchvision deadlock, and transformers patches torch as it loads."""


class _PrivateGeneratorMode(TorchFunctionMode):
    """Passes a private generator to the sampling functions that this thread calls."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        # The functions of `torch.nn.init` pass `generator=None` and `tensor` by keyword.
        is_random = "generator" in kwargs or getattr(func, "__name__", "") in _RANDOM_FUNCTIONS
        if is_random and kwargs.get("generator") is None:
            devices = (v.device for v in (*args, *kwargs.values()) if isinstance(v, torch.Tensor))
            device = torch.device(kwargs.get("device") or next(devices, torch.get_default_device()))
            if device.type != "meta":
                if device not in self._generators:
                    self._generators[device] = torch.Generator(device).manual_seed(self._seed)
                kwargs = {**kwargs, "generator": self._generators[device]}
        return func(*args, **kwargs)


@contextmanager
def isolate_construction(seed: int = 0) -> Iterator[None]:
    """A context for constructing or loading a trainable network, one thread at a time.

    Initial weights equal those after `torch.manual_seed(seed)`, but the global generator, which
    other threads may be using, is neither read nor written.
    """
    with _construction_lock, torch.inference_mode(False), _PrivateGeneratorMode(seed):
        yield
