"""What the processes that train one network do together."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn

from vla_ros.distributed import ProcessGroup
from vla_ros.errors import VlaRosError
from vla_ros.policies.device import choose_device

T = TypeVar("T")


class TrainingGroup(ProcessGroup):
    """The processes that train one network, and the device of this one."""

    def __init__(self, device: str) -> None:
        chosen = choose_device(device)
        super().__init__(device)
        self.device = torch.device(self.gpu or chosen)

    def on_main(self, work: Callable[[], T]) -> T:
        """Do `work` in the first process. All get its result, which must be small, or its error.

        A gather puts a copy for each process on every GPU.
        """
        return self.gather(self._attempt(work, self.rank == 0))[0][0]

    def tensors_from_main(self, read: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """As `on_main`, for tensors on the host. They pass through a GPU one at a time."""
        tensors = (self._attempt(read, self.rank == 0) or [{}])[0]
        if self.size > 1:
            kinds = self.gather({name: (t.shape, t.dtype) for name, t in tensors.items()})[0]
            for name, (shape, dtype) in kinds.items():
                own = tensors[name] if self.rank == 0 else torch.empty(shape, dtype=dtype)
                distributed.broadcast(shared := own.to(self.device), src=0)
                tensors[name] = shared.cpu()
        return tensors

    def once_per_machine_first(self, work: Callable[[], T]) -> T:
        """Do `work` in one process on each machine, which fills the caches, then in the rest."""
        first = self._attempt(work, self.first_on_machine)
        return (first + self._attempt(work, not self.first_on_machine))[0]

    def _attempt(self, work: Callable[[], T], here: bool) -> list[T]:
        """Return [the result] if `here`, or else []. An error in any process is raised in all."""
        results, failure = [], None
        try:
            results = [work()] if here else []
        except (VlaRosError, OSError) as error:
            failure = error
        for other in filter(None, self.gather(failure)):
            raise failure or other
        return results

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def data_parallel(self, network: nn.Module) -> nn.Module:
        """Return `network` as one whose gradients are the mean over the processes."""
        if self.size == 1:
            return network
        return nn.parallel.DistributedDataParallel(network)

    def close(self) -> None:
        if self.size > 1:
            distributed.barrier()
            distributed.destroy_process_group()
