"""The training loop: learns, validates, logs and saves."""

import ctypes
import math
import platform
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

import torch
from pydantic import Field
from rich.progress import Progress
from torch.utils.data import DataLoader

from vla_ros.contract import Contract
from vla_ros.errors import VlaRosError
from vla_ros.policies.compact.language import SentenceEncoder
from vla_ros.policies.compact.network import Architecture, CompactNetwork
from vla_ros.policies.compact.vision import VisionEncoder
from vla_ros.schema import Schema
from vla_ros.training.loader.dataset import FrameSkipDataset
from vla_ros.training.trainer.batches import (
    BatchIndices,
    TrainingBatch,
    TrainingBatches,
    Uploader,
    orders,
)
from vla_ros.training.trainer.curves import Curves
from vla_ros.training.trainer.distributed import TrainingGroup
from vla_ros.training.trainer.learner import Learner
from vla_ros.training.trainer.losses import validate, validation_orders
from vla_ros.training.trainer.run_folder import RunFolder, Saved

_LOG_EVERY = 100
_VALIDATE_EVERY = 500
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


class Plan(Schema):
    """How long and in what portions to train. `batch_size` is that of all processes together."""

    steps: int = Field(ge=1, le=100_000_000)
    seed: int = Field(ge=0)
    batch_size: int = Field(ge=1, le=65_536)
    workers: int = Field(ge=0, le=256)
    save_every: int = Field(ge=1)


class Fitting:
    """One network and its lessons. Making one may download encoders, and involves no group-mate."""

    def __init__(
        self,
        training: FrameSkipDataset,
        validation: FrameSkipDataset | None,
        contract: Contract,
        plan: Plan,
        group: TrainingGroup,
    ) -> None:
        self._training, self._validation = training, validation
        self._contract, self._plan, self._group = contract, plan, group
        vision = None
        if "vision" in contract.encoders:
            vision = VisionEncoder(contract.encoders["vision"], group.device)
        camera = contract.cameras[0]
        self._upload = Uploader(group.device, vision, (camera.height or 0, camera.width or 0))

        taught = sorted(training.instructions)
        texts = list(dict.fromkeys([*taught, *(validation.instructions if validation else ())]))
        sentences = SentenceEncoder(contract.encoders["text"], group.device)(texts).cpu()
        self._sentences = dict(zip(texts, sentences.numpy(), strict=True))
        mean = sentences[: len(taught)].mean(dim=0)
        self._spread = max(float((sentences[: len(taught)] - mean).std()), 0.01)

        architecture = Architecture(
            version=3 if contract.sensors else 2,
            sentence_width=len(mean),
            vision_width=vision.width if vision else None,
        )
        torch.manual_seed(plan.seed)
        self.network = CompactNetwork(contract, architecture).to(group.device)
        self.network.sentence_mean.copy_(mean)
        self.network.sentence_scale.fill_(self._spread)

    def run(self, saved: Saved, folder: RunFolder, progress: Progress) -> dict[str, float | None]:
        """Train from `saved` to the last step, and return that step's figures."""
        plan, group, start = self._plan, self._group, saved.record.step
        _keep_freed_memory()
        learner = Learner(self.network, plan.steps, group)
        if start:
            learner.restore(saved.tensors, start)
        size = plan.batch_size // group.size
        remaining = islice(orders(self._training, group, size, plan.seed), start, plan.steps)
        logs = folder.path / "logs" if group.rank == 0 else None
        figures: dict[str, float | None] = {}
        with closing(Curves(logs, start, plan.steps, progress)) as curves:
            began_s = time.perf_counter()
            for step, lesson in enumerate(self._load(self._training, remaining), start + 1):
                learner.learn(lesson)
                curves.advance()
                last = step == plan.steps
                if last or step % _LOG_EVERY == 0:
                    figures = {
                        "loss": _finite(learner.loss),
                        "learning_rate": learner.learning_rate,
                    }
                    paused_s = time.perf_counter()
                    if last or step % _VALIDATE_EVERY == 0:
                        figures |= self._validate(size)
                    samples_per_s = (step - start) * plan.batch_size / (paused_s - began_s)
                    curves.add(step, figures := figures | {"samples_per_s": samples_per_s})
                    began_s += time.perf_counter() - paused_s
                if not last and step % plan.save_every == 0 and group.rank == 0:
                    folder.save(saved.record.model_copy(update={"step": step}), learner.state())
        return figures

    def _validate(self, size: int) -> dict[str, float | None]:
        if self._validation is None:
            return {}
        own = validation_orders(len(self._validation), self._group, size)
        lessons = self._load(self._validation, own)
        loss, still = validate(self.network, lessons, self._contract, self._group)
        return {"validation_loss": loss, "hold_still_loss": still}

    def _load(
        self, dataset: FrameSkipDataset, wanted: Iterable[BatchIndices]
    ) -> Iterator[TrainingBatch]:
        loader = DataLoader(
            TrainingBatches(
                dataset, self._sentences, self._spread, "vision" not in self._contract.encoders
            ),
            batch_size=None,
            sampler=wanted,
            num_workers=self._plan.workers,
            pin_memory=self._group.device.type == "cuda",
        )
        return map(self._upload, loader)


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise VlaRosError(f"The loss is {loss}. Look for wild values with `vla-ros inspect`.")
    return loss


def _keep_freed_memory() -> None:
    """Or glibc hands a step's tensors back to the kernel, and the next step faults them in."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
