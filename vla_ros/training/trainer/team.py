"""The processes that train one network: several under `accelerate launch`, and else one."""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from torch import Tensor, distributed, nn

from vla_ros.errors import VlaRosError
from vla_ros.policies.device import choose_device

T = TypeVar("T")


class Team:
    """Every process must make the same calls, in the same order."""

    def __init__(self, device: str) -> None:
        self.device = choose_device(device)
        self.rank, self.size, self._first_on_machine = 0, 1, True
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            from accelerate import PartialState

            # The others wait while one reads the recordings, which may take hours.
            state = PartialState(self.device.type == "cpu", timeout=timedelta(days=1))
            self.rank, self.size = state.process_index, state.num_processes
            self._first_on_machine = state.is_local_main_process
            if self.device.type == "cuda":
                self.device = state.device

    def gather(self, own: T) -> list[T]:
        if self.size == 1:
            return [own]
        from accelerate.utils import gather_object

        return list(gather_object([own]))

    def on_main(self, work: Callable[[], T]) -> T:
        """Do `work` in the first process. All get its result, or its error."""
        return self.gather(self._attempt(work, self.rank == 0))[0][0]

    def in_turn(self, work: Callable[[], T]) -> T:
        """Do `work` everywhere, but first once on each machine, which fills its caches."""
        first = self._attempt(work, self._first_on_machine)
        return (first + self._attempt(work, not self._first_on_machine))[0]

    def _attempt(self, work: Callable[[], T], here: bool) -> list[T]:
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

    def share(self, network: nn.Module) -> nn.Module:
        """Return `network` as one whose gradients are the mean over the processes."""
        if self.size == 1:
            return network
        return nn.parallel.DistributedDataParallel(network)

    def disband(self) -> None:
        if self.size > 1:
            distributed.barrier()
            distributed.destroy_process_group()
