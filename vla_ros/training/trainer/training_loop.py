"""The training loop: learns, validates, logs and saves."""

import ctypes
import math
import platform
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

from pydantic import Field
from rich.progress import Progress
from torch.utils.data import DataLoader

from vla_ros.contract import Contract
from vla_ros.errors import VlaRosError
from vla_ros.schema import Schema
from vla_ros.training.loader.dataset import FrameSkipDataset
from vla_ros.training.trainer.batches import BatchIndices, TrainingBatch
from vla_ros.training.trainer.distributed import TrainingGroup
from vla_ros.training.trainer.learner import Learner
from vla_ros.training.trainer.losses import validate, validation_indices
from vla_ros.training.trainer.run_folder import RunFolder, RunRecord
from vla_ros.training.trainer.trainee import Trainee
from vla_ros.training.trainer.training_log import TrainingLog

# Reading the loss makes the CPU wait for the GPU, so it is not done at every step.
_LOG_EVERY_STEPS = 100
# A multiple of _LOG_EVERY_STEPS, because validation runs only at a step that is logged.
_VALIDATE_EVERY_STEPS = 500
# mallopt's parameter numbers, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


class TrainingPlan(Schema):
    """How long and in what portions to train. `batch_size` is that of all processes together."""

    steps: int = Field(ge=0, le=100_000_000)
    seed: int = Field(ge=0)
    batch_size: int = Field(ge=1, le=65_536)
    workers: int = Field(ge=0, le=256)
    save_every: int = Field(ge=1)
    learning_rate: float | None = Field(default=None, gt=0, le=1)


class TrainingLoop:
    """Trains a network on the datasets.

    Args:
        trainee: The network, and how it learns.
        training: The samples to learn from.
        validation: The held-out samples, if there are any.
        contract: What the network reads and predicts, with its statistics and encoders.
        plan: The number of steps, the batch size and the seed.
        group: The processes that train together.
    """

    def __init__(
        self,
        trainee: Trainee,
        training: FrameSkipDataset,
        validation: FrameSkipDataset | None,
        contract: Contract,
        plan: TrainingPlan,
        group: TrainingGroup,
    ) -> None:
        self._training, self._validation = training, validation
        self._contract, self._plan, self._group = contract, plan, group
        self.trainee = trainee

    def run(
        self, saved: RunRecord, folder: RunFolder, progress: Progress
    ) -> dict[str, float | None]:
        """Train from the step in `saved` to the last one, saving into `folder` on the way.

        Returns:
            The last step's loss, learning rate and samples a second, and the validation losses if
                episodes were held out.
        """
        plan, group, start = self._plan, self._group, saved.step
        _keep_freed_memory()
        size = plan.batch_size // group.size
        if not plan.steps:
            return {"loss": None, "samples_per_s": 0.0, **self._validate(size)}
        learner = Learner(
            self.trainee, plan.steps, plan.learning_rate or self.trainee.learning_rate
        )
        if start:
            learner.restore(group.tensors_from_main(folder.read_tensors), start)
        indices = self.trainee.indices(self._training, plan.batch_size, plan.seed)
        remaining = islice(indices, start, plan.steps)
        logs = folder.path / "logs" if group.rank == 0 else None
        figures: dict[str, float | None] = {}
        with closing(TrainingLog(logs, start, plan.steps, progress)) as log:
            began_s = time.perf_counter()
            for step, example in enumerate(self._load(self._training, remaining), start + 1):
                learner.learn(example)
                log.advance()
                last = step == plan.steps
                if last or step % _LOG_EVERY_STEPS == 0:
                    figures = {
                        "loss": _finite(learner.loss),
                        "learning_rate": learner.learning_rate,
                    }
                    paused_s = time.perf_counter()
                    if last or step % _VALIDATE_EVERY_STEPS == 0:
                        figures |= self._validate(size)
                    samples_per_s = (step - start) * plan.batch_size / (paused_s - began_s)
                    log.add(step, figures := figures | {"samples_per_s": samples_per_s})
                    began_s += time.perf_counter() - paused_s
                if not last and step % plan.save_every == 0 and group.rank == 0:
                    folder.save(saved.model_copy(update={"step": step}), learner.state())
        return figures

    def _validate(self, size: int) -> dict[str, float | None]:
        if self._validation is None:
            return {}
        own = validation_indices(len(self._validation), self._group, size)
        examples = self._load(self._validation, own)
        loss, still = validate(self.trainee, examples, self._contract, self._group)
        return {"validation_loss": loss, "hold_still_loss": still}

    def _load(
        self, dataset: FrameSkipDataset, wanted: Iterable[BatchIndices]
    ) -> Iterator[TrainingBatch]:
        loader = DataLoader(
            self.trainee.batches(dataset),
            batch_size=None,
            sampler=wanted,
            num_workers=self._plan.workers,
            pin_memory=self._group.device.type == "cuda",
        )
        return map(self.trainee.upload, loader)


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise VlaRosError(f"The loss is {loss}. Look for wild values with `vla-ros inspect`.")
    return loss


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's memory to the kernel, which costs page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
