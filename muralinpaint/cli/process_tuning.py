"""Process-wide settings. The command owns its process; library calls change none of these."""

import gc
import os
import warnings

_KERNEL_CACHE_VARIABLES = ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY")


def tune_process() -> None:
    """Tunes the garbage collector and glibc's allocator, and prints warnings as one line."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    # torch and timm create a million long-lived objects, and scanning them is slow.
    gc.set_threshold(200_000)
    # Freeing a block raises glibc's mmap threshold to its size, so that smaller tensors reuse the
    # heap and cause no page faults. `bytes` uses calloc, so these pages are never touched.
    bytes(31 << 20)


def limit_kernel_caches() -> None:
    """Limits oneDNN's caches, which otherwise reach 1 GiB over a large image's many tile sizes.

    oneDNN reads these variables once, at the process's first convolution.
    """
    for name in _KERNEL_CACHE_VARIABLES:
        os.environ.setdefault(name, "96")
