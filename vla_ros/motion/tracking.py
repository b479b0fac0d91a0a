"""The tracking rule: an arm must stay near its command."""

from collections.abc import Callable

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import to_ns
from vla_ros.config.arm import Arm
from vla_ros.motion.problems import Kind, Problem, Severity
from vla_ros.motion.sensors import ArmSensors


class TrackingWatch:
    """Compares each reading with what was commanded when it was taken, less the arm's latency.

    Args:
        arm: Has the limits.
        sensors: The arm's.
        commanded_ago: Gives the commanded position, (joints,), so many nanoseconds ago.
    """

    def __init__(
        self, arm: Arm, sensors: ArmSensors, commanded_ago: Callable[[int], Array]
    ) -> None:
        self._arm, self._sensors, self._commanded_ago = arm, sensors, commanded_ago
        self._latency_ns = to_ns(arm.latency_s)
        self._passed_ns: list[int] = []

    def problem(self, now_ns: int) -> Problem | None:
        """Needs the joint states to be usable."""
        sensors = self._sensors
        newest_ns = [series.times[-1] for series in sensors.joints.series.values()]
        if newest_ns == self._passed_ns:  # so that a force stop does not wait for it again
            return None
        limits = self._arm.limit("max_tracking_error")
        errors = self._errors(now_ns - sensors.position_ns)
        if (errors > limits).any():
            # A fresh reading that is stamped on another clock only seems to be off the plan.
            errors = np.minimum(errors, self._errors(now_ns - sensors.position_arrived_ns))
        for index in np.flatnonzero(errors > limits):
            return Problem(
                Kind.TRACKING,
                f"{self._arm.joints[index]} is {errors[index]:.2f} from its command, over "
                "arm.max_tracking_error. Is the controller active, and the arm free and unpaused?",
                Severity.URGENT,
            )
        self._passed_ns = newest_ns
        return None

    def _errors(self, age_ns: int) -> Array:
        return np.abs(self._sensors.position - self._commanded_ago(age_ns + self._latency_ns))
