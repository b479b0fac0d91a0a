"""Real-time chunking: the part of the last chunk that the next one is steered to agree with."""

from dataclasses import dataclass

import numpy as np

from vla_ros.errors import InputError
from vla_ros.policies.lerobot.statistics import Array
from vla_ros.timeline.observation import Underway

_BLEND_STEPS = 10


@dataclass(frozen=True, eq=False)
class Prefix:
    """Rows before `delay` bind the new chunk fully, and those up to `horizon` ever less."""

    actions: Array
    delay: int
    horizon: int


def choose_prefix(underway: Underway, steps: int, width: int) -> Prefix | None:
    """Return a prefix of `steps` rows, or None if all of the new chunk will be overdue."""
    left, delay = np.asarray(underway.actions, dtype=np.float64), underway.delay_steps
    if left.ndim != 2 or not len(left) or left.shape[1] != width or not np.isfinite(left).all():
        raise InputError(
            f"The chunk underway has the shape {list(left.shape)}; expected one or more rows of "
            f"{width} finite values."
        )
    if delay < 0:
        raise InputError(f"The chunk underway has a delay of {delay} steps; expected 0 or more.")
    if delay >= steps:
        return None
    # The arm stays at the last target. Zeros would pull it to the mean of the dataset.
    rows = np.minimum(np.arange(steps), len(left) - 1)
    # LeRobot's horizon is an index, so a fixed one would leave a long delay nothing to blend in.
    horizon = min(delay + _BLEND_STEPS, max(len(left), delay), steps)
    return Prefix(left[rows], delay, horizon)
