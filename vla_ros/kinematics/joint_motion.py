"""The joints' velocities and accelerations, from their positions alone."""

from dataclasses import dataclass
from math import tau

import numpy as np

from vla_ros.arrays import Array
from vla_ros.timeline.joints import JointHistory

# A parabola through fewer readings would turn their noise into acceleration.
_FEWEST_READINGS = 5
# In rad or m. A reading that is further than this from the parabola is no smooth motion.
_MAX_MISS = 0.004


@dataclass(frozen=True, eq=False)
class JointMotion:
    """Each is (joints,), in radians or metres, and seconds."""

    position: Array
    velocity: Array
    acceleration: Array

    @classmethod
    def at_rest(cls, position: Array) -> "JointMotion":
        return cls(position, np.zeros(len(position)), np.zeros(len(position)))


def fitted_motion(
    joints: JointHistory, start_ns: int, end_ns: int, at_ns: int
) -> JointMotion | None:
    """Fit a parabola to each joint's readings in (start, end], and return its state at `at_ns`.

    Returns None where the readings are too few, or do not lie on a parabola.
    """
    first = next(iter(joints.series.values()))
    times = first.times[first.between(start_ns, end_ns)]
    if len(times) < _FEWEST_READINGS:
        return None
    seconds = (np.array(times) - at_ns) / 1e9
    rows = []
    for series in joints.series.values():
        span = series.between(start_ns, end_ns)
        own_times, values = series.times[span], series.values[span]
        if not values:
            return None
        if own_times != times:
            values = np.interp(seconds, (np.array(own_times) - at_ns) / 1e9, values).tolist()
        rows.append(values)
    positions = np.array(rows).T
    positions -= tau * np.rint((positions - positions[-1]) / tau)  # a joint may wrap
    powers = np.array([seconds**0, seconds, seconds * seconds / 2])
    try:
        state = np.linalg.solve(powers @ powers.T, powers @ positions)
    except np.linalg.LinAlgError:
        return None
    if np.abs(powers.T @ state - positions).max() > _MAX_MISS:
        return None
    return JointMotion(*state)
