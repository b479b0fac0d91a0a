"""Which steps an epoch serves, in what order, and to which rank."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Sampler

from vla_ros.errors import ConfigError
from vla_ros.training.loader.importance import Importance
from vla_ros.training.loader.settings import Strategies


class Step(int):
    """An index that carries its epoch, since a worker's copy of the dataset cannot be told it."""

    epoch = 0


class FrameSkipSampler(Sampler[int]):
    """Yields one rank's share of an epoch's steps, shuffled. Call `set_epoch` before each epoch.

    An epoch is a function of the seed and its number, so ranks agree without communicating. Its
    length may differ a little from the next one's.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        importances: Sequence[Importance] | None,
        strategies: Strategies,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        """`lengths` counts each episode's steps. Without `importances`, every candidate is kept."""
        if not 0 <= rank < world_size:
            raise ConfigError(
                f"rank is {rank}, but must be from 0 to below world_size, {world_size}."
            )
        self._lengths, self._importances, self._strategies = lengths, importances, strategies
        self._rank, self._world_size = rank, world_size
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        if epoch < 0:
            raise ConfigError(f"The epoch is {epoch}, but must not be negative.")
        self.epoch = epoch
        rng = np.random.default_rng([self._strategies.seed, epoch])
        steps = self._divisible_among_ranks(rng.permutation(self._chosen(rng)), rng)
        self._steps = steps[self._rank :: self._world_size]

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[int]:
        steps, epoch = self._steps, self.epoch
        for number in steps:
            step = Step(number)
            step.epoch = epoch
            yield step if self._strategies.jitter else int(number)

    def _chosen(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """Return every `sample_skip`-th step from a random start, thinned by importance."""
        skip, start = self._strategies.sample_skip, 0
        chosen: list[NDArray[np.int64]] = [np.zeros(0, np.int64)]
        for episode, length in enumerate(self._lengths):
            steps: NDArray[np.int64] = np.arange(rng.integers(min(skip, length)), length, skip)
            if self._importances:
                steps = self._importances[episode].draw(steps, self._strategies.keep, rng)
            chosen.append(start + steps)
            start += length
        return np.concatenate(chosen)

    def _divisible_among_ranks(
        self, steps: NDArray[np.int64], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        """Return a number of steps that the ranks can share equally, with no key frame lost."""
        surplus = len(steps) % self._world_size
        if not surplus:
            return steps
        ordinary: NDArray[np.int64] = np.arange(len(steps))
        if self._importances:
            ordinary = ordinary[~np.concatenate([each.key for each in self._importances])[steps]]
        if surplus <= len(ordinary) and surplus < len(steps):
            return np.delete(steps, ordinary[-surplus:])
        spare = np.setdiff1d(np.arange(sum(self._lengths)), steps)
        lacking = self._world_size - surplus
        if len(spare) >= lacking:
            return np.append(steps, rng.choice(spare, lacking, replace=False))
        return steps[:-surplus]
