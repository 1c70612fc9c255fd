"""This process's device and rank in a training run, which may have only one process.

It creates no `Accelerator`. That class keeps its precision in a process-wide singleton, so a
second one conflicts with the caller's.
"""

import os
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, distributed, nn

from muralinpaint.runtime.hardware import choose_device

_WORLD_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


def is_launched_distributed() -> bool:
    """Returns whether torchrun, `accelerate launch` or mpirun started several processes."""
    return any(int(os.environ.get(name, 1)) > 1 for name in _WORLD_SIZE_VARIABLES)


@dataclass(frozen=True)
class TrainingProcess:
    """The process of index `rank` among `world_size`."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @classmethod
    def from_environment(cls, requested_device: str | torch.device | None) -> Self:
        """Joins the launcher's process group, if any. The launcher then sets the GPU's index."""
        device = choose_device(requested_device)
        if not is_launched_distributed():
            return cls(device)
        from accelerate import PartialState

        state = PartialState(cpu=device.type == "cpu")
        return cls(state.device, state.process_index, state.num_processes)

    def wrap_model(self, model: nn.Module) -> nn.Module:
        """Returns a module that calls `model` and averages its gradients over the processes."""
        if self.world_size == 1:
            return model
        # A guide's encoder has no gradient in a batch that lacks the guide.
        return nn.parallel.DistributedDataParallel(
            model,
            device_ids=None if self.device.type == "cpu" else [self.device],
            find_unused_parameters=True,
        )

    def compute_mean(self, values: Tensor) -> Tensor:
        """Returns the elementwise mean of every process's `values`."""
        total = values.detach().clone()
        if self.world_size > 1:
            distributed.all_reduce(total)
        return total / self.world_size

    def wait_for_all(self) -> None:
        """Blocks until every process has called it."""
        if self.world_size > 1:
            distributed.barrier()
