"""The moments that decide a task: gripper transitions and force events, found in plain arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

# A change of force is measured over this long, so that it does not depend on the sensor's rate.
FORCE_INTERVAL_NS = 20_000_000
# A gripper has moved once it is this share of its travel from the last transition.
_GRIPPER_SHARE = 0.1
# A smaller change is never an event, even from a sensor without noise.
_MIN_FORCE_CHANGE_N = 1.0
# An event exceeds the episode's median change by this many standard deviations of the noise.
_NOISE_DEVIATIONS = 6
# Turns a median absolute deviation into the standard deviation of Gaussian noise.
_DEVIATIONS_PER_MAD = 1.4826


def gripper_transitions(values: ArrayLike, travel: float) -> NDArray[np.bool_]:
    """Mark the rows at which a gripper opens or closes.

    A row is marked when it is a tenth of the travel from the last marked one. So a sudden switch
    marks one row, a slow closing up to ten, and a jittery command none.

    Args:
        values: The gripper's commands, (T,).
        travel: From open to closed, in the same units.
    """
    series = np.asarray(values, dtype=np.float64).tolist()
    marked, last = np.zeros(len(series), np.bool_), 0
    for row, value in enumerate(series):
        if abs(value - series[last]) > _GRIPPER_SHARE * abs(travel) > 0:
            marked[row], last = True, row
    return marked


def force_changes(
    times_ns: ArrayLike, wrenches: ArrayLike, frames_ns: ArrayLike
) -> NDArray[np.float64]:
    """Return for each frame the force's largest change over 20 ms since the frame before, in N.

    `wrenches` is (N, 3 or more), sampled at `times_ns`. Where samples are further apart than
    20 ms, the change is that between neighbours.
    """
    times, frames = np.asarray(times_ns, np.int64), np.asarray(frames_ns, np.int64)
    largest = np.zeros(len(frames) + 1)  # the last takes the samples that no frame follows
    if len(times):
        forces = np.asarray(wrenches, np.float64)[:, :3]
        before = np.searchsorted(times, times - FORCE_INTERVAL_NS, side="right") - 1
        changes = np.linalg.norm(forces - forces[np.maximum(before, 0)], axis=1)
        np.fmax.at(largest, np.searchsorted(frames, times), changes)
    return largest[:-1]


def feature_changes(features: ArrayLike, names: Sequence[str]) -> NDArray[np.float64]:
    """As `force_changes`, where each frame has only its window's (T, features, 6).

    A click stays in overlapping windows for several frames. It counts at the first of them,
    where the maximum rises or the minimum falls, and not again when it leaves.
    """
    forces = np.asarray(features, np.float64)[:, :, :3]
    steps = np.diff(forces, axis=0, prepend=forces[:1])
    for column, name in enumerate(names):
        low = 0 if name in ("maximum", "deviation") else -np.inf
        steps[:, column] = steps[:, column].clip(low, 0 if name == "minimum" else np.inf)
    return np.asarray(np.linalg.norm(steps, axis=2).max(axis=1, initial=0))


def force_events(changes_n: ArrayLike) -> NDArray[np.bool_]:
    """Mark, of one episode's (T,) changes, those that are over 1 N and stand out of its noise."""
    changes = np.asarray(changes_n, np.float64)
    if not len(changes):
        return np.zeros(0, np.bool_)
    usual = np.median(changes)
    noise = _DEVIATIONS_PER_MAD * np.median(np.abs(changes - usual))
    return changes > max(_MIN_FORCE_CHANGE_N, float(usual + _NOISE_DEVIATIONS * noise))
