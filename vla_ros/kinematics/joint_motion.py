"""The joints' velocities and accelerations, from their positions alone."""

from collections import deque
from dataclasses import dataclass
from math import tau

import numpy as np

from vla_ros.arrays import Array, within
from vla_ros.config.arm import Arm
from vla_ros.timeline.joints import JointHistory

# A parabola through fewer readings would turn their noise into acceleration.
_FEWEST_READINGS = 5
# In rad or m. A reading that is further than this from the parabola is no smooth motion.
_MAX_MISS = 0.004
# The joints' acceleration is fitted over this long: less would be noisy, and more would be late.
_FIT_NS = 44_000_000
# Slower joint states get this long. Below about 50 Hz, nothing is predicted.
_SLOW_FIT_NS = 105_000_000
# Of max_acceleration: more is an impact or a wrong reading, and is not predicted to last.
_MAX_ACCELERATION_SHARE = 1.5
# A fitted acceleration is that of the fit's middle, so its trend is carried on for this long.
_TREND_NS = 28_000_000
# That trend is the change since an earlier fit, of an age between these.
_TREND_AGES_NS = (15_000_000, 45_000_000)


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


class JointPredictor:
    """Says how an arm's joints will be moving just after their newest readings."""

    def __init__(self, joints: JointHistory, arm: Arm) -> None:
        self._joints = joints
        self._max_acceleration = _MAX_ACCELERATION_SHARE * np.array(arm.limit("max_acceleration"))
        # The last fits: when each ended, and its acceleration.
        self._fits: deque[tuple[int, Array]] = deque(maxlen=5)

    def at(self, time_ns: int) -> JointMotion | None:
        """Return None if the readings are too few or too rough. Each joint must have one."""
        end_ns = min(series.times[-1] for series in self._joints.series.values())
        time_ns = min(max(time_ns, end_ns - _FIT_NS), end_ns + _FIT_NS)
        fitted = fitted_motion(self._joints, end_ns - _FIT_NS, end_ns, time_ns)
        fitted = fitted or fitted_motion(self._joints, end_ns - _SLOW_FIT_NS, end_ns, time_ns)
        if fitted is None:
            return None
        acceleration = fitted.acceleration
        for earlier_ns, earlier in reversed(self._fits):
            if _TREND_AGES_NS[0] <= (age_ns := end_ns - earlier_ns) <= _TREND_AGES_NS[1]:
                acceleration = acceleration + (acceleration - earlier) * (_TREND_NS / age_ns)
                break
        self._fits.append((end_ns, fitted.acceleration))
        acceleration = within(acceleration, -self._max_acceleration, self._max_acceleration)
        return JointMotion(fitted.position, fitted.velocity, acceleration)
