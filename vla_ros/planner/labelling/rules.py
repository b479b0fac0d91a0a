"""The answer at each moment of an episode: True, False, or None where it is in doubt."""

from collections.abc import Sequence
from math import inf

import numpy as np
from numpy.typing import NDArray

from vla_ros.arrays import Array
from vla_ros.planner.labelling.moments import Episode
from vla_ros.recordings.outcomes import outcome_of

Answers = list[bool | None]

# The shares below are of a gripper's travel.
# Fingers that stand this far short of their command are blocked.
_BLOCKED_SHARE = 0.1
# Fingers this near to their command are not pressing on anything.
_ARRIVED_SHARE = 0.05
# Fingers that stay within this stand still.
_STILL_SHARE = 0.02
# Fingers this near to an end of their travel are at it.
_END_SHARE = 0.1
# Fingers this much wider than they were on an object cannot be holding it.
_CLEAR_SHARE = 0.1
# A shorter stop may be a gripper that is slow to start.
_STALL_NS = 300_000_000
# How far back to look for the closing that a stop on an object ends.
_CLOSING_NS = 1_000_000_000
# Outcomes that say that the task was not done. After a fault or a cancellation it may have been.
_NOT_DONE = ("failed", "timed_out")


def held(episode: Episode) -> Answers:
    """Return whether any gripper holds something."""
    times_ns = np.array([moment.stamp_ns for moment in episode.moments])
    closures = np.array([moment.closures for moment in episode.moments])
    commanded = np.array([moment.commanded for moment in episode.moments])
    grippers = [
        gripper_holds(times_ns, *columns) for columns in zip(closures.T, commanded.T, strict=True)
    ]
    return [_any(answers) for answers in zip(*grippers, strict=True)]


def gripper_holds(times_ns: NDArray[np.int64], closures: Array, commanded: Array) -> Answers:
    """Return whether one gripper holds something. All three arrays are (moments,).

    It does where its fingers have closed, and then stand still short of their command. It does not
    where they are at their command and too wide for what the episode grasps. Shut fingers count as
    empty only if that object is thick, since they look the same on a sheet of paper.
    """
    short_by = commanded - closures
    blocked = (short_by > _BLOCKED_SHARE) & (closures < 1 - _END_SHARE)
    holding = np.zeros(len(closures), np.bool_)
    for first, last in _standstills(closures, blocked):
        before = closures[np.searchsorted(times_ns, times_ns[first] - _CLOSING_NS) : first]
        closed_in = np.any(before < closures[first] - _STILL_SHARE)
        from_the_start = first == 0 and closures[first] > _END_SHARE
        if (closed_in or from_the_start) and times_ns[last] - times_ns[first] >= _STALL_NS:
            holding[first : last + 1] = True
    widest = closures[holding].min() if holding.any() else -inf
    too_wide = closures < max(_END_SHARE, widest - _CLEAR_SHARE)
    narrowest = closures[holding].max() if holding.any() else inf
    shut = closures > max(1 - _END_SHARE, narrowest + _CLEAR_SHARE)
    empty = (too_wide & (short_by < _ARRIVED_SHARE)) | shut
    return [True if yes else False if no else None for yes, no in zip(holding, empty, strict=True)]


def contact(episode: Episode, threshold_n: float) -> Answers:
    """Return whether any force is over the threshold. From half of it up, that is in doubt."""
    largest_n = [moment.forces_n.max() for moment in episode.moments]
    return [True if n > threshold_n else False if n < threshold_n / 2 else None for n in largest_n]


def done(episode: Episode) -> Answers:
    """Return whether the task is done: not at the start, and at the end as the outcome says."""
    answers: Answers = [None] * len(episode.moments)
    outcome = outcome_of(episode.outcome)
    if len(answers) > 1 and outcome in ("succeeded", *_NOT_DONE):
        answers[0], answers[-1] = False, outcome == "succeeded"
    return answers


def _standstills(closures: Array, blocked: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return the first and last index of each run of blocked moments with the same closure."""
    runs: list[tuple[int, int]] = []
    for index in np.flatnonzero(blocked).tolist():
        follows = runs and runs[-1][1] == index - 1
        if follows and abs(closures[index] - closures[runs[-1][0]]) <= _STILL_SHARE:
            runs[-1] = (runs[-1][0], index)
        else:
            runs.append((index, index))
    return runs


def _any(answers: Sequence[bool | None]) -> bool | None:
    return True if any(answers) else None if None in answers else False
