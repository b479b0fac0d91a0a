"""What the evaluation of one bag leaves behind, for the figures, the report and the MCAP."""

from array import array
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Event:
    """Something that would have happened `time_s` after the bag's start."""

    time_s: float
    text: str


@dataclass(frozen=True)
class Moment:
    """One decision, with a PNG of each camera's history slots as the model saw them."""

    decision: int
    error: float
    instruction: str
    images: dict[str, list[bytes]]


@dataclass(frozen=True, eq=False)
class Decisions:
    """N decisions of S steps for the J joints that the policy moves, in the config's order.

    Attributes:
        stamp_ns, episode, model_ms: (N,).
        measured: (N, J), at the observation.
        predicted, recorded: (N, S, J) absolute targets. `recorded` is NaN past the episode's end.
        influence: For each input, how far every target moved without it: (some of N, J).
    """

    stamp_ns: NDArray[np.int64]
    episode: NDArray[np.int64]
    model_ms: Array
    measured: Array
    predicted: Array
    recorded: Array
    influence: dict[str, Array]


@dataclass(frozen=True, eq=False)
class Trace:
    """T regular instants of the episodes.

    Attributes:
        time_s, episode: (T,).
        commanded: (T, J), what motion would have sent. NaN while it was stopped.
        recorded: (T, J).
        force_n: (T,), the largest tared force on any arm since the instant before, or NaN.
    """

    time_s: Array
    episode: Array
    commanded: Array
    recorded: Array
    force_n: Array

    def episodes(self) -> list[slice]:
        """Return the rows of each episode."""
        edges = [0, *(np.flatnonzero(np.diff(self.episode)) + 1).tolist(), len(self.episode)]
        return [slice(*pair) for pair in pairwise(edges)]


@dataclass(frozen=True, eq=False)
class BagResult:
    """One checkpoint's evaluation on one bag.

    Attributes:
        start_ns: The bag's start, from which every `time_s` counts.
        truth: Says what the predictions were compared with.
        joints: The J joints that the policy moves.
        arm: The columns of `joints` that are not grippers.
        steps_ns: (S,), how long after its observation each step of a chunk is due.
        states: Motion's changes of state.
        lost: How many frames and decisions were lost, by reason.
        moments: The worst decisions, worst first.
    """

    path: str
    start_ns: int
    duration_s: float
    instruction: str
    truth: str
    joints: tuple[str, ...]
    arm: list[int]
    steps_ns: NDArray[np.int64]
    decisions: Decisions
    trace: Trace
    states: list[Event]
    lost: dict[str, int]
    moments: list[Moment]
    warnings: list[str]

    @property
    def time_s(self) -> Array:
        return (self.decisions.stamp_ns - self.start_ns) / 1e9


class Rows:
    """A table of floats that grows by rows, at eight bytes a value."""

    def __init__(self, *shape: int) -> None:
        self._shape = shape
        self._values = array("d")

    def append(self, row: ArrayLike) -> None:
        self._values.frombytes(np.asarray(row, np.float64).tobytes())

    def array(self) -> Array:
        return np.array(self._values).reshape(-1, *self._shape)
