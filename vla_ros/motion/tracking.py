"""An arm must stay near its command, and must move when it is pushed."""

from bisect import bisect_right
from collections.abc import Callable

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import to_ns
from vla_ros.config.arm import Arm
from vla_ros.motion.problems import Kind, Problem, Severity
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.splicer import Steps
from vla_ros.motion.stalls import StallWatch
from vla_ros.motion.yielding import Yielding

# The period of the slowest joint states that are of any use.
_LONGEST_STEP_NS = 100_000_000


class TrackingWatch:
    """Compares each reading with what was commanded when it was taken, less the arm's latency.

    Args:
        arm: Has the limits.
        sensors: The arm's.
        commanded_ago: Gives the commanded position, (joints,), so many nanoseconds ago.
        yielding: Has the offset that is taken out of each reading, and bounds it.

    Attributes:
        steps: The last that the arm was given to follow, in trajectory time.
        offsets: Whether those come from a policy whose actions count from the measured state.
    """

    def __init__(
        self,
        arm: Arm,
        sensors: ArmSensors,
        commanded_ago: Callable[[int], Array],
        yielding: Yielding,
    ) -> None:
        self._yielding = yielding
        self._arm, self._sensors, self._commanded_ago = arm, sensors, commanded_ago
        self._latency_ns = to_ns(arm.latency_s)
        self._passed_ns: list[int] = []
        self._stalls = StallWatch(arm)
        self.reset()

    def reset(self) -> None:
        """Call it when the arm is taken over."""
        self.steps: Steps | None = None
        self.offsets = False
        self._looked_ns: tuple[int, int] | None = None
        self._stalls.reset()

    def problem(self, now_ns: int, trajectory_ns: int) -> Problem | None:
        """Needs the joint states to be usable. Both times are the present, on their clocks."""
        sensors = self._sensors
        newest_ns = [series.times[-1] for series in sensors.joints.series.values()]
        if newest_ns == self._passed_ns:  # so that a force stop does not wait for it again
            return None
        limits = self._arm.limit("max_tracking_error")
        measured = sensors.position
        if problem := self._yielding.problem(measured):
            return problem
        position = measured - self._yielding.offset
        signed = self._command_ago(now_ns - sensors.position_ns) - position
        errors = np.abs(signed)
        if (errors > limits).any():
            # A fresh reading that is stamped on another clock only seems to be off the plan.
            by_arrival = self._command_ago(now_ns - sensors.position_arrived_ns) - position
            errors = np.minimum(errors, np.abs(by_arrival))
        for index in np.flatnonzero(errors > limits):
            return Problem(
                Kind.TRACKING,
                f"{self._arm.joints[index]} is {errors[index]:.2f} from its command, over "
                "arm.max_tracking_error. Is the controller active, and the arm free and unpaused?",
                Severity.URGENT,
            )
        self._passed_ns = newest_ns
        return self._stall(position, signed, now_ns, trajectory_ns)

    def _stall(
        self, position: Array, errors: Array, now_ns: int, trajectory_ns: int
    ) -> Problem | None:
        looked_ns, self._looked_ns = self._looked_ns, (now_ns, trajectory_ns)
        if looked_ns is None or self.steps is None:
            return None
        # A gap in the readings, or a jump of the clock, says nothing about the arm.
        elapsed_ns = min(max(now_ns - looked_ns[0], 0), _LONGEST_STEP_NS)
        played_ns = min(trajectory_ns - looked_ns[1], elapsed_ns)
        return self._stalls.problem(
            position.tolist(),
            errors.tolist(),
            _asked(self.steps, trajectory_ns, played_ns),
            elapsed_ns / 1e9,
            offsets=self.offsets,
            touching=self._sensors.touching,
        )

    def _command_ago(self, age_ns: int) -> Array:
        return self._commanded_ago(age_ns + self._latency_ns)


def _asked(steps: Steps, time_ns: int, duration_ns: int) -> list[float]:
    """Return how far each joint goes in so long, at the pace that the steps have at that time.

    Before the first step that is their first pace, since the next chunk may come before it is due.
    """
    due_ns = steps.due_ns.tolist()
    after = max(bisect_right(due_ns, time_ns), 1)
    if after == len(due_ns):
        return [0.0] * steps.arm.shape[1]
    share = duration_ns / (due_ns[after] - due_ns[after - 1])
    starts, ends = steps.arm[after - 1 : after + 1].tolist()
    return [share * (end - start) for start, end in zip(starts, ends, strict=True)]
