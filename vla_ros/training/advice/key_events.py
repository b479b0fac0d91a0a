"""How long the events that decide a task last, and how many a skip would pass over."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from vla_ros.training.advice.trace import Array, Demonstrations, Trace
from vla_ros.training.loader.events import force_events, gripper_transitions

# Gripper movements in one direction that are closer than this are one opening or closing.
_SAME_TRANSITION_S = 0.2
# Force samples that stand out, and are closer than this, are one pulse.
_SAME_PULSE_S = 0.01
# The running median that separates pulses from the steady force. It follows steps and ramps, and
# leaves out what lasts under half its length.
_MEDIAN_WINDOW_S = 0.2
# A steady force this far from the episode's first counts as contact.
_CONTACT_N = 5.0


@dataclass(frozen=True, eq=False)
class KeyEvents:
    """The seconds that each event lasts.

    Attributes:
        gripper_transitions: From the first frame of a closing or opening to its last.
        gripper_holds: From a transition to the next one that goes back.
        force_pulses: Clicks and knocks, at half their height.
        contacts: While the force is over 5 N from where the episode began.
    """

    gripper_transitions: Array
    gripper_holds: Array
    force_pulses: Array
    contacts: Array


def find_key_events(demonstrations: Demonstrations) -> KeyEvents:
    found: tuple[list[float], ...] = ([], [], [], [])
    for trace in demonstrations.traces:
        own = (*_gripper(trace, demonstrations), *_force(trace))
        for durations_s, more in zip(found, own, strict=True):
            durations_s += more
    return KeyEvents(*map(np.array, found))


def missed_share(durations_s: Array, spacing_s: float) -> float | None:
    """Return the share of events with no sample in them, over every phase of the sampling."""
    if not len(durations_s):
        return None
    return round(float(np.maximum(0, 1 - durations_s / spacing_s).mean()), 4)


def _gripper(trace: Trace, demonstrations: Demonstrations) -> tuple[list[float], list[float]]:
    """Return how long each of an episode's gripper transitions and holds lasts, in seconds."""
    rate_hz, transitions, holds = demonstrations.rate_hz, [], []
    for values, travel in zip(trace.grippers.T, demonstrations.gripper_travel, strict=True):
        marks = np.flatnonzero(gripper_transitions(values, travel))
        closing = np.diff(values[np.append(0, marks)]) > 0
        reversals = np.flatnonzero(np.diff(closing)) + 1
        for one_way in np.split(marks, reversals):
            transitions += [
                _length(run) / rate_hz for run in _runs(one_way, _SAME_TRANSITION_S * rate_hz)
            ]
        holds += ((marks[reversals] - marks[reversals - 1]) / rate_hz).tolist()
    return transitions, holds


def _force(trace: Trace) -> tuple[list[float], list[float]]:
    """Return how long each of an episode's force pulses and contacts lasts, in seconds."""
    if len(trace.force_times_s) < 2:
        return [], []
    # The mean, since a driver may stamp its samples in bursts.
    period_s = float(np.ptp(trace.force_times_s)) / (len(trace.force_times_s) - 1)
    size = 2 * int(np.clip(_MEDIAN_WINDOW_S / period_s / 2, 2, 500)) + 1
    level = np.column_stack([median_filter(axis, size, mode="mirror") for axis in trace.force_n.T])
    height = np.linalg.norm(trace.force_n - level, axis=1)
    pulses = []
    for run in _runs(np.flatnonzero(force_events(height)), _SAME_PULSE_S / period_s):
        pulses.append(int(np.sum(height[run] >= height[run].max() / 2)) * period_s)
    touching = np.flatnonzero(np.linalg.norm(level - level[0], axis=1) > _CONTACT_N)
    return pulses, [_length(run) * period_s for run in _runs(touching, size / 2)]


def _runs(rows: NDArray[np.intp], gap: float) -> list[NDArray[np.intp]]:
    """Split increasing row numbers wherever two are more than `gap` apart."""
    return np.split(rows, np.flatnonzero(np.diff(rows) > max(gap, 1)) + 1) if len(rows) else []


def _length(run: NDArray[np.intp]) -> int:
    return int(run[-1] - run[0]) + 1
