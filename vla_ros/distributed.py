"""The processes of one job: several under `accelerate launch`, and else one."""

import os
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

# One process may have hours more work than another, or read the recordings while the rest wait.
_PATIENCE = timedelta(days=7)


class ProcessGroup:
    """Every process must make the same calls, in the same order. One alone needs no torch.

    Attributes:
        gpu: This process's own, if there are several processes and `device` allows one.
    """

    def __init__(self, device: str) -> None:
        self.rank, self.size, self.first_on_machine = 0, 1, True
        self.gpu: str | None = None
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            import torch
            from accelerate import PartialState

            state = PartialState(
                device == "cpu" or not torch.cuda.is_available(), timeout=_PATIENCE
            )
            self.rank, self.size = state.process_index, state.num_processes
            self.first_on_machine = state.is_local_main_process
            if state.device.type == "cuda":
                self.gpu = str(state.device)

    def gather(self, own: T) -> list[T]:
        """Return what each process gives, by rank."""
        if self.size == 1:
            return [own]
        from accelerate.utils import gather_object

        return list(gather_object([own]))
