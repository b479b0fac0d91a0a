"""What every kind of policy needs of a batch: its indices, and its samples as arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vla_ros.errors import ConfigError
from vla_ros.training.loader.dataset import FrameSkipDataset

# The share of samples whose history is hidden and, independently, whose sensors are. This keeps the
# network from just continuing its own motion.
_HIDE_SHARE = 0.25

BatchIndices = tuple[tuple[int, ...] | None, Sequence[Any]]
"""The seed of a batch's augmentation, or None for none, and its indices into the dataset."""


class TrainingBatch(NamedTuple):
    """A batch, and the chunks that are wanted for it."""

    batch: Any  # as the kind of policy lays it out, with `state`, (B, H, joints), in it
    actions: Tensor  # (B, steps, dimensions)
    valid: Tensor  # (B, steps)


def training_indices(
    dataset: FrameSkipDataset, size: int, seed: int, rank: int = 0, processes: int = 1
) -> Iterator[BatchIndices]:
    """Yield a process's batch indices for every training step, without end.

    They depend on nothing that training changes, so a resumed run only has to skip those that it
    has done.

    Args:
        dataset: The training set.
        size: Samples in the process's part of a batch.
        seed: The run's seed, from which each step's augmentation is seeded.
        rank, processes: Which of how many it is. Each gets its own part of every epoch.
    """
    indices = _epochs(dataset, rank, processes)
    for step in count():
        # The last term keeps this random stream apart from the dataset's own.
        yield (seed, step, rank, 3), list(islice(indices, size))


def _epochs(dataset: FrameSkipDataset, rank: int, processes: int) -> Iterator[Any]:
    sampler = dataset.sampler(rank=rank, world_size=processes)
    for epoch in count():
        sampler.set_epoch(epoch)
        indices = list(sampler)
        if not indices:
            raise ConfigError(
                f"An epoch of these {len(dataset)} samples leaves a process none. "
                "Record more, or skip less."
            )
        yield from indices


def draw_hidden(rng: np.random.Generator | None, samples: int) -> NDArray[np.bool_]:
    """Return (2, samples): whose history is hidden, and whose sensors. With no `rng`, nobody's."""
    return (
        np.zeros((2, samples), np.bool_) if rng is None else rng.random((2, samples)) < _HIDE_SHARE
    )


@dataclass(frozen=True, eq=False)
class Stacked:
    """B samples of H slots, as float32 arrays. Their images and instructions stay in `samples`."""

    samples: list[dict[str, Any]]
    shown: NDArray[np.bool_]  # (B, H), false where a slot is hidden, and repeats the newest
    state: NDArray[np.float32]  # (B, H, joints)
    sensors: NDArray[np.float32]  # (B, H, values), as `flat_sensors` lays them out
    mask: NDArray[np.float32]  # (B, H)
    actions: NDArray[np.float32]  # (B, steps, dimensions)
    valid: NDArray[np.float32]  # (B, steps)

    @classmethod
    def read(
        cls, dataset: FrameSkipDataset, indices: Sequence[Any], hidden: NDArray[np.bool_]
    ) -> "Stacked":
        """Read the samples, and hide in them what `draw_hidden` chose."""
        samples = [dataset[index] for index in indices]
        state, mask, actions, valid = (
            torch.stack([sample[key] for sample in samples]).float().numpy()
            for key in ("state", "mask", "actions", "valid")
        )
        sensors = torch.stack([_flat_sensors(sample) for sample in samples]).numpy()
        shown, (no_history, no_sensors) = np.ones(mask.shape, np.bool_), hidden
        shown[no_history, :-1] = False
        state[no_history] = state[no_history, -1:]
        # A hidden sensor reads zero if it is a tared force, and otherwise its mean in training.
        sensors[no_sensors] = [
            0.0 if sensor.tared else mean
            for sensor in dataset.contract.all_sensors
            for mean in dataset.contract.statistics[sensor.key].mean
        ]
        return cls(samples, shown, state, sensors, mask * shown, actions, valid)


def _flat_sensors(sample: Mapping[str, Any]) -> Tensor:
    parts = [sample["force"], *sample["sensors"].values()]
    return torch.cat([part.flatten(1) for part in parts], dim=1)
