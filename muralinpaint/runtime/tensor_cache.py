"""Per-device caching of constant tensors, and detection of changes to weights."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor


def cache_per_device(factory: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Wraps `factory(*arguments)` as a memoized function of `(device, *arguments)`.

    Copying a constant to a GPU on every call would force a host-device synchronization.
    """

    @cache
    def get_tensor(device: torch.device, *arguments: Any) -> Tensor:
        with torch.inference_mode(False):  # autograd cannot use a cached inference tensor
            return factory(*arguments).to(device)

    return get_tensor


def get_tensor_version(weight: Tensor) -> int:
    """Returns the counter of in-place changes to `weight`. It misses writes through `.data`."""
    return 0 if weight.is_inference() else weight._version
