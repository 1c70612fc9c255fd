"""The processes that `torchrun` or `accelerate launch` started together."""

import atexit
import json
import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from muralinpaint.runtime.hardware import choose_device

# One process may still be restoring a large wall long after the others have finished.
_TIMEOUT = timedelta(days=30)


@dataclass(frozen=True)
class ProcessGroup:
    """This process has index `rank` among `world_size` processes."""

    rank: int = 0
    world_size: int = 1
    group: Any = None

    @property
    def device(self) -> str | None:
        """This process's own GPU, if there are several processes and any GPUs."""
        if self.world_size == 1 or not torch.cuda.is_available():
            return None
        index = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        return str(choose_device(accelerator=f"cuda:{index}"))

    def all_gather(self, local_value: list[Any]) -> list[Any]:
        """Concatenates the JSON-serializable lists of all processes. It blocks for all."""
        if self.world_size == 1:
            return local_value
        texts = [""] * self.world_size
        distributed.all_gather_object(texts, json.dumps(local_value), self.group)
        return [each for text in texts for each in json.loads(text)]


def join_process_group() -> ProcessGroup:
    """Returns the group that this process was launched in, which may have size 1."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return ProcessGroup()
    if not distributed.is_initialized():
        # It stays open for later calls: a second rendezvous would read the first one's stale keys.
        distributed.init_process_group("gloo", timeout=_TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    group = distributed.new_group(backend="gloo", timeout=_TIMEOUT)
    return ProcessGroup(distributed.get_rank(), distributed.get_world_size(), group)
