"""How OpenVLA-OFT is fine-tuned."""

import gc
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from vla_ros.contract import Contract
from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.policies.openvla.adapter import find_adapter
from vla_ros.policies.openvla.files import CheckpointFiles, find_folder, has_shards
from vla_ros.policies.openvla.finetuned.frozen_frames import FrozenFrames
from vla_ros.policies.openvla.finetuned.network import Standardiser
from vla_ros.policies.openvla.finetuned.trainable import (
    DEFAULT_LORA_RANK,
    SAMPLES_AT_A_TIME,
    TrainableModel,
)
from vla_ros.policies.openvla.layout import IMAGE_SIDE
from vla_ros.policies.openvla.network import StepInput
from vla_ros.policies.openvla.prompts import Prompter
from vla_ros.training.loader.dataset import FrameSkipDataset
from vla_ros.training.trainer.batches import (
    BatchIndices,
    Stacked,
    TrainingBatch,
    draw_hidden,
    training_indices,
)
from vla_ros.training.trainer.distributed import TrainingGroup
from vla_ros.training.trainer.losses import summed_error
from vla_ros.training.trainer.trainee import Recipe, Trainee

_log = logging.getLogger(__name__)
_MAX_LORA_RANK = 1024
# Each adds 256 tokens, and Llama was trained on 2048 in all.
_MAX_CAMERAS = 6


class OftRecipe(Recipe):
    image_size = IMAGE_SIDE

    def __init__(self, init: str | Path | None, lora_rank: int | None) -> None:
        if not init:
            raise ConfigError(
                "openvla-oft is fine-tuned from a pretrained model. Give one as --init, such as "
                "openvla/openvla-7b."
            )
        self._init, self._rank = init, DEFAULT_LORA_RANK if lora_rank is None else lora_rank
        if not 1 <= self._rank <= _MAX_LORA_RANK:
            raise ConfigError(f"lora_rank is {lora_rank}, but must be from 1 to {_MAX_LORA_RANK}.")
        self.settings = {"policy": "openvla-oft", "lora_rank": self._rank}

    def find_models(self) -> dict[str, Any]:
        folder = find_folder(self._init)
        if not has_shards(folder) and find_adapter(folder):
            raise CheckpointError(
                f"{folder} holds only an adapter. Give a whole model as --init, such as the one "
                "that it was trained from."
            )
        self._base = CheckpointFiles(folder)
        if self._base.layout.film:
            raise CheckpointError(
                f"{folder} has FiLM, under which a frame's encoding depends on the instruction. "
                "Give a model without it as --init, such as openvla/openvla-7b."
            )
        self._prompt = Prompter(folder)
        return {"init": self._base.fingerprint()}

    def complete(
        self, contract: Contract, instructions: list[str], stored: Contract | None
    ) -> Contract:
        if len(contract.cameras) > _MAX_CAMERAS:
            raise ConfigError(
                f"There are {len(contract.cameras)} cameras, but openvla-oft takes at most "
                f"{_MAX_CAMERAS}. Choose them with --camera."
            )
        self._prompt.batch(instructions)  # one that is too long is refused now, and not hours on
        return contract

    def reader(self, contract: Contract) -> str:
        return str(self._init)

    def trainee(
        self,
        contract: Contract,
        training: FrameSkipDataset,
        validation: FrameSkipDataset | None,
        seed: int,
        group: TrainingGroup,
    ) -> Trainee:
        model = TrainableModel(self._base, contract, group.device, self._rank, seed)
        return OftTrainee(model, self._prompt, contract, group)


class OftBatch(NamedTuple):
    """B observations of H slots, un-normalised."""

    frames: Tensor  # (B, H, views, height, width, 3), which stay on the host
    instructions: Sequence[str]
    state: Tensor  # (B, H, joints)
    sensors: Tensor  # (B, H, values)
    mask: Tensor  # (B, H)


class OftBatches(Dataset[TrainingBatch]):
    """A training batch is drawn whole, and each process takes its share of it.

    So what a step learns does not depend on the number of processes.
    """

    def __init__(self, dataset: FrameSkipDataset, rank: int, processes: int) -> None:
        self._dataset, self._share = dataset, slice(rank, None, processes)

    def __getitem__(self, batch_indices: BatchIndices) -> TrainingBatch:
        seed, indices = batch_indices
        hidden = draw_hidden(None if seed is None else np.random.default_rng(seed), len(indices))
        if seed is not None:  # validation's indices are already this process's own
            indices, hidden = indices[self._share], hidden[:, self._share]
        stacked = Stacked.read(self._dataset, indices, hidden)
        names = [camera.name for camera in self._dataset.contract.cameras]
        frames = torch.stack(
            [torch.stack([s["images"][name] for name in names], dim=1) for s in stacked.samples]
        )
        for row, slot in zip(*np.nonzero(~stacked.shown), strict=True):
            frames[row, slot] = frames[row, -1]
        state, sensors, mask, actions, valid = map(
            torch.from_numpy,
            (stacked.state, stacked.sensors, stacked.mask, stacked.actions, stacked.valid),
        )
        texts = [sample["instruction"] for sample in stacked.samples]
        return TrainingBatch(OftBatch(frames, texts, state, sensors, mask), actions, valid)


class OftTrainee(Trainee):
    network: TrainableModel
    learning_rate, weight_decay = 5e-4, 0.01  # upstream's

    def __init__(
        self, model: TrainableModel, prompt: Prompter, contract: Contract, group: TrainingGroup
    ) -> None:
        self.network, self._prompt, self._group = model, prompt, group
        self._frames = FrozenFrames(model.network, group.device)
        self._standardiser = Standardiser(contract, group.device)
        self.action_scale = self._standardiser.action_scale
        self._at_a_time = SAMPLES_AT_A_TIME

    def indices(self, dataset: FrameSkipDataset, size: int, seed: int) -> Iterator[BatchIndices]:
        return training_indices(dataset, size, seed)

    def batches(self, dataset: FrameSkipDataset) -> OftBatches:
        return OftBatches(dataset, self._group.rank, self._group.size)

    def upload(self, example: TrainingBatch) -> TrainingBatch:
        frames, instructions, *readings = example.batch
        state, sensors, mask, actions, valid = (
            tensor.to(self._group.device, non_blocking=True)
            for tensor in (*readings, example.actions, example.valid)
        )
        return TrainingBatch(OftBatch(frames, instructions, state, sensors, mask), actions, valid)

    def backward(self, example: TrainingBatch) -> Tensor:
        steps = self._group.sum(example.valid.sum())
        while (loss := self._own_backward(example, steps)) is None:
            self._at_a_time //= 2
            if not self._at_a_time:
                raise ConfigError(
                    "The GPU has too little memory for even one sample. End what else is using "
                    "it, or start a new run with fewer cameras (--camera) or a lower --lora-rank."
                )
            _log.warning("The GPU is full, so it now takes %d samples at a time.", self._at_a_time)
            self.network.zero_grad()
            gc.collect()  # a reference cycle may still hold the failed pass's activations
        for parameter in self.network.parameters():
            assert parameter.grad is not None
            self._group.sum(parameter.grad)
        return self._group.sum(loss)

    def predict(self, example: TrainingBatch) -> Tensor:
        return torch.cat([self._actions(part.batch) for part in _parts(example, self._at_a_time)])

    def write(self, folder: Path) -> None:
        self.network.write(folder)

    def _own_backward(self, example: TrainingBatch, steps: Tensor) -> Tensor | None:
        """Add up this process's gradients. Return its loss, or None if the memory ran out."""
        loss = torch.zeros_like(steps)
        try:
            for part in _parts(example, self._at_a_time):
                share = summed_error(self._actions(part.batch), part, self.action_scale) / steps
                share.backward()  # type: ignore[no-untyped-call, unused-ignore]
                loss += share.detach()
        except torch.OutOfMemoryError:
            return None
        return loss

    def _actions(self, batch: OftBatch) -> Tensor:
        newest, summaries = self._frames(batch.frames.numpy())
        ids, lengths = (t.to(self._group.device) for t in self._prompt.batch(batch.instructions))
        readings = self._standardiser.readings(batch.state, batch.sensors, batch.mask)
        given = StepInput(newest, ids, lengths, summaries=summaries, readings=readings)
        return self._standardiser.actions(self.network(given).choices)


def _parts(example: TrainingBatch, size: int) -> Iterator[TrainingBatch]:
    for start in range(0, len(example.valid), size):
        rows = slice(start, start + size)
        batch = OftBatch(*(part[rows] for part in example.batch))
        yield TrainingBatch(batch, example.actions[rows], example.valid[rows])
