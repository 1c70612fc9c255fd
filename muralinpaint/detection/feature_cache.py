"""A bounded cache of network features, in memory and in the user's cache directory."""

import hashlib
import os
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from muralinpaint.io.transaction import OutputTransaction

type Features = dict[str, Tensor]

FORMAT = 1
MAX_DISK_BYTES = 2**30
MAX_MEMORY_BYTES = 2**28


def _evict_files(directory: Path) -> None:
    """Deletes the least recently used entries beyond `MAX_DISK_BYTES`."""
    entries = [(path.stat(), path) for path in directory.glob("[!.]*.safetensors")]
    total_bytes = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        total_bytes += status.st_size
        if total_bytes > MAX_DISK_BYTES:
            path.unlink(missing_ok=True)


def _load_or_compute(key: str, compute: Callable[[], Features]) -> Features:
    directory = platformdirs.user_cache_path("muralinpaint") / "detection"
    path = directory / f"{key}.safetensors"
    with suppress(OSError, SafetensorError):
        features = load(path.read_bytes())
        with suppress(OSError):
            os.utime(path)
        return features
    # Rounded before first use, so that a cache hit and a miss give the same mask.
    features = {name: value.half().cpu().contiguous() for name, value in compute().items()}
    with suppress(OSError):  # detection works without its cache
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with OutputTransaction(path).begin() as transaction:
            transaction.stage(path, unchecked=True).write_bytes(save(features))
        _evict_files(directory)
    return features


class FeatureCache:
    """Features by the content of the pixels that they describe. Both tiers are LRU."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._entries: OrderedDict[str, Features] = OrderedDict()

    def get_features(
        self, model_key: str, rgb: np.ndarray, compute: Callable[[], Features]
    ) -> Features:
        """Returns float32 features on the device, calling `compute` on a cache miss.

        Args:
            model_key: Identifies the weights and the preprocessing.
            rgb: The pixels that `compute` encodes.
            compute: Runs the network.
        """
        digest = hashlib.sha256(f"{FORMAT} {model_key} {rgb.shape}".encode())
        digest.update(np.ascontiguousarray(rgb).data)
        key = digest.hexdigest()
        features = self._entries.pop(key, None) or _load_or_compute(key, compute)
        self._entries[key] = features
        while self._count_bytes() > MAX_MEMORY_BYTES:
            self._entries.popitem(last=False)
        return {name: value.to(self._device).float() for name, value in features.items()}

    def _count_bytes(self) -> int:
        return sum(value.nbytes for entry in self._entries.values() for value in entry.values())
