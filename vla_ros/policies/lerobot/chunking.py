"""Real-time chunking: the part of the last chunk that the next one is steered to agree with."""

from dataclasses import dataclass

import numpy as np

from vla_ros.errors import InputError
from vla_ros.policies.lerobot.statistics import Array
from vla_ros.timeline.observation import Underway

# After the steps that inference overlaps, the old chunk's pull fades out over this many more.
_BLEND_STEPS = 10


@dataclass(frozen=True, eq=False)
class Prefix:
    """The rest of the last chunk, as the guidance of LeRobot's real-time chunking.

    Attributes:
        actions: (steps, dimensions), aligned with the new chunk.
        delay: The new chunk must match this many rows, which pass while it is computed.
        horizon: The row at which the guidance has faded to nothing.
    """

    actions: Array
    delay: int
    horizon: int


def choose_prefix(underway: Underway, steps: int, width: int) -> Prefix | None:
    """Return a prefix of `steps` rows, or None if all of the new chunk will be overdue."""
    remaining, delay = np.asarray(underway.actions, dtype=np.float64), underway.delay_steps
    if (
        remaining.ndim != 2
        or not len(remaining)
        or remaining.shape[1] != width
        or not np.isfinite(remaining).all()
    ):
        raise InputError(
            f"The chunk underway has the shape {list(remaining.shape)}; expected one or more "
            f"rows of {width} finite values."
        )
    if delay < 0:
        raise InputError(f"The chunk underway has a delay of {delay} steps; expected 0 or more.")
    if delay >= steps:
        return None
    # Pad with the last target, where the arm will stay. Zeros would pull it to the dataset's mean.
    rows = np.minimum(np.arange(steps), len(remaining) - 1)
    # LeRobot counts the horizon from the chunk's start, so it must grow with the delay.
    horizon = min(delay + _BLEND_STEPS, max(len(remaining), delay), steps)
    return Prefix(remaining[rows], delay, horizon)
