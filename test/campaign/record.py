"""All that the checker gets: what crossed the wires, and what truly happened. Times are true."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Sent:
    """A message to an arm's controller. `points` is (points, 3, joints), due at `offsets_s`.

    A forward controller's has one point and no offsets. `arrivals` holds, for each copy that came,
    the time and how far the stamp was then behind the controller's clock (None for no stamp).
    """

    t: float
    points: np.ndarray
    offsets_s: np.ndarray | None = None
    arrivals: list[tuple[float, float | None]] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sample:
    """A sensor's message as it arrived. `lead_s` is its stamp less the receiver's clock.

    `value` is the joints as reported, the scaling, or the true contact as a share of its limit.
    """

    t: float
    sampled: float
    stamp_ns: int
    lead_s: float
    value: object


@dataclass(frozen=True)
class Chunk:
    """An action chunk as it arrived at motion. `first` is each arm's first target."""

    t: float
    serial: int
    stamp_ns: int
    lead_s: float
    malformed: bool
    first: np.ndarray


@dataclass
class ArmRecord:
    """`cycles` holds the time, the controller's trajectory time, its reference and the arm."""

    sent: list[Sent] = field(default_factory=list)
    grips: list[tuple[float, float]] = field(default_factory=list)
    cycles: list[tuple[float, float, np.ndarray, np.ndarray]] = field(default_factory=list)
    fingers: list[float] = field(default_factory=list)


@dataclass
class Record:
    """`calls` are those that were granted, each with the time and motion's clock.

    `heartbeats` has when each arrived and when it was sent, and `outages` the spans in which the
    model was failing or overdue. `states` is /vla/state, and serves only to show that a benign
    scenario never stopped.
    """

    arms: list[ArmRecord]
    samples: dict[str, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    chunks: list[Chunk] = field(default_factory=list)
    heartbeats: list[tuple[float, float]] = field(default_factory=list)
    outages: list[list[float]] = field(default_factory=list)
    calls: list[tuple[float, str, int]] = field(default_factory=list)
    states: list[tuple[float, str]] = field(default_factory=list)
    end: float = 0.0


# Each chunk signs its gripper targets, so a gripper command tells which chunk is being followed.
OPEN_M, CLOSED_M = 0.001, 0.04


def signed(grips_m, serial):
    return grips_m + serial * 1e-7


def signer(grip_m):
    return round(grip_m * 1e7) % 10_000
