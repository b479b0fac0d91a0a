"""The rules of ros2_control's joint_trajectory_controller, as on Jazzy and Kilted.

Written apart from vla_ros.motion and sharing no code with it, so that it can judge its output.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.messages.inputs import nanoseconds
from vla_ros.sim.scene import Vector

_END_VELOCITY_LIMIT = float(np.finfo(np.float32).eps)


def rejection(message: Any, joints: Sequence[str], now_ns: int) -> str | None:
    """Return why the real controller would refuse a JointTrajectory, if it would."""
    names, points = list(message.joint_names), message.points
    if len(names) != len(joints):
        return f"{len(names)} joint names for a controller of {len(joints)} joints"
    if not points:
        return "no points"
    if unknown := [name for name in names if name not in joints]:
        return f"the controller has no joint '{unknown[0]}'"
    if any(abs(velocity) > _END_VELOCITY_LIMIT for velocity in points[-1].velocities):
        return "the last point's velocity is not zero"
    times = [nanoseconds(point.time_from_start) for point in points]
    stamp_ns = nanoseconds(message.header.stamp)
    if stamp_ns and stamp_ns + times[-1] < now_ns:
        return "it ends in the past"
    if np.any(np.diff(times) <= 0):
        return "its times do not increase"
    for point in points:
        derivatives = {len(point.velocities), len(point.accelerations)}
        if len(point.positions) != len(names) or derivatives - {0, len(names)}:
            return "a point does not have one value for each joint"
        if len(point.effort):
            return "a point carries effort"
    return None


@dataclass(frozen=True, eq=False)
class _Knot:
    time_ns: int
    derivatives: list[Vector]  # position, then velocity and acceleration where given


def _polynomial(start: _Knot, end: _Knot) -> NDArray[np.float64]:
    """Return the coefficients of the line, cubic or quintic that meets what both knots give."""
    given = min(len(start.derivatives), len(end.derivatives))
    duration = (end.time_ns - start.time_ns) / 1e9
    conditions = [_monomials(time, 2 * given)[:given] for time in (0.0, duration)]
    values = start.derivatives[:given] + end.derivatives[:given]
    return np.asarray(np.linalg.solve(np.vstack(conditions), np.array(values)), dtype=np.float64)


def _monomials(t: float, count: int) -> NDArray[np.float64]:
    """Return (3, count): the powers of t, and their first and second derivatives."""
    rows = [
        [1, t, t**2, t**3, t**4, t**5],
        [0, 1, 2 * t, 3 * t**2, 4 * t**3, 5 * t**4],
        [0, 0, 2, 6 * t, 12 * t**2, 20 * t**3],
    ]
    return np.array(rows)[:, :count]


class TrajectoryController:
    """Turns trajectory messages into a position reference, one control cycle at a time.

    Attributes:
        rejections: The reason for each message that was refused.
        peak_acceleration: The largest velocity change of the reference over one cycle, per second.
        peak_seam_acceleration: The same, over the cycles in which a new trajectory took over.
    """

    def __init__(self, joints: Sequence[str], position: Vector, from_desired_state: bool) -> None:
        self.joints = list(joints)
        self.rejections: list[str] = []
        self.peak_acceleration = 0.0
        self.peak_seam_acceleration = 0.0
        self._from_desired_state = from_desired_state
        self._reference = [position, np.zeros_like(position), np.zeros_like(position)]
        self._slope = np.zeros_like(position)
        self._seam_cycles = 0
        self._pending: Any = None
        self._knots: list[_Knot] = []
        self._segment: tuple[_Knot, NDArray[np.float64]] | None = None

    def receive(self, message: Any, now_ns: int) -> str | None:
        """Of two messages within a cycle the later wins. After a rejection the old one goes on."""
        if reason := rejection(message, self.joints, now_ns):
            self.rejections.append(reason)
        else:
            self._pending = message
        return reason

    def postpone(self, delay_ns: int) -> None:
        self._knots = [_Knot(knot.time_ns + delay_ns, knot.derivatives) for knot in self._knots]

    def update(self, now_ns: int, period_ns: int, position: Vector, velocity: Vector) -> Vector:
        """Return the reference for the end of the cycle that starts at `now_ns`."""
        if self._pending is not None:
            start = self._reference if self._from_desired_state else [position, velocity]
            self._adopt(self._pending, _Knot(now_ns, start))
            self._pending = None
            # A jump in position shows in two successive velocity changes.
            self._seam_cycles = 2
        previous = self._reference[0]
        if self._knots:
            self._reference = self._sample(now_ns + period_ns)
        slope = (self._reference[0] - previous) * (1e9 / period_ns)
        acceleration = float(np.abs(slope - self._slope).max()) * (1e9 / period_ns)
        self._slope = slope
        self.peak_acceleration = max(self.peak_acceleration, acceleration)
        if self._seam_cycles:
            self._seam_cycles -= 1
            self.peak_seam_acceleration = max(self.peak_seam_acceleration, acceleration)
        return self._reference[0]

    def _adopt(self, message: Any, present: _Knot) -> None:
        start_ns = nanoseconds(message.header.stamp) or present.time_ns
        self._knots = []
        for point in message.points:
            derivatives = []
            for values in (point.positions, point.velocities, point.accelerations):
                if not len(values):
                    break
                by_name = dict(zip(message.joint_names, values, strict=True))
                derivatives.append(np.array([by_name.get(name, 0.0) for name in self.joints]))
            self._knots.append(_Knot(start_ns + nanoseconds(point.time_from_start), derivatives))
        # With its first point overdue a trajectory gets no approach: the reference jumps onto it.
        if self._knots[0].time_ns > present.time_ns:
            self._knots.insert(0, present)

    def _sample(self, time_ns: int) -> list[Vector]:
        after = bisect_right(self._knots, time_ns, key=lambda knot: knot.time_ns)
        if after == len(self._knots):
            last = self._knots[-1].derivatives
            return last + [np.zeros_like(last[0])] * (3 - len(last))
        start = self._knots[after - 1]
        if self._segment is None or self._segment[0] is not start:
            self._segment = (start, _polynomial(start, self._knots[after]))
        coefficients = self._segment[1]
        return list(_monomials((time_ns - start.time_ns) / 1e9, len(coefficients)) @ coefficients)
