"""An imitation of ros2_control's joint_trajectory_controller, on a position interface.

It shares no code with vla_ros.motion, so that it can judge its output. The tests hold it to
recorded traces of Jazzy's controller. The other variants follow their branches' source.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vla_ros.messages.inputs import nanoseconds
from vla_ros.sim.scene import Vector

Variant = Literal["humble", "jazzy", "master"]
"""Kilted behaves as Jazzy does, and so does master without `allow_trajectory_replacement`."""

# In rad/s. The real controller's test for a last point that is at rest.
_END_VELOCITY_LIMIT = float(np.finfo(np.float32).eps)


def rejection(message: Any, joints: Sequence[str], now_ns: int, variant: Variant) -> str | None:
    """Return why the real controller would refuse a JointTrajectory, if it would."""
    names, points = list(message.joint_names), message.points
    if len(names) != len(joints):
        return f"{len(names)} joint names for a controller of {len(joints)} joints"
    if not points:
        return "no points"
    if unknown := [name for name in names if name not in joints]:
        return f"the controller has no joint '{unknown[0]}'"
    ends_moving = any(abs(velocity) > _END_VELOCITY_LIMIT for velocity in points[-1].velocities)
    if ends_moving and variant != "humble":
        return "the last point's velocity is not zero"
    times = [nanoseconds(point.time_from_start) for point in points]
    stamp_ns = nanoseconds(message.header.stamp)
    if stamp_ns and stamp_ns + times[-1] < now_ns:
        return "it ends in the past"
    if any(later <= earlier for earlier, later in pairwise(times)):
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
    derivatives: NDArray[np.float64]  # position, then velocity and acceleration where given

    def filled(self) -> NDArray[np.float64]:
        """Return (3, joints), with zeros for what is not given."""
        missing = np.zeros((3 - len(self.derivatives), self.derivatives.shape[1]))
        return np.concatenate([self.derivatives, missing])


def _monomials(share: float) -> NDArray[np.float64]:
    """Return (3, 6): the powers of `share`, and their first and second derivatives."""
    s, s2, s3 = share, share * share, share**3
    return np.array(
        [
            [1, s, s2, s3, s2 * s2, s2 * s3],
            [0, 1, 2 * s, 3 * s2, 4 * s3, 5 * s2 * s2],
            [0, 0, 2, 6 * s, 12 * s2, 20 * s3],
        ]
    )


# Matrices from a segment's end values to its coefficients, by how many derivatives both ends
# give: positions make a line, velocities a cubic, and accelerations a quintic.
_FITS = {
    given: np.linalg.inv(np.vstack([_monomials(end)[:given, : 2 * given] for end in (0, 1)]))
    for given in (1, 2, 3)
}


class _Segment:
    """The polynomial between two knots."""

    def __init__(self, start: _Knot, end: _Knot) -> None:
        self.start_ns, self.end_ns = start.time_ns, end.time_ns
        given = min(len(start.derivatives), len(end.derivatives))
        self._scales = ((end.time_ns - start.time_ns) / 1e9) ** np.arange(3.0)[:, None]
        ends = np.concatenate([k.derivatives[:given] * self._scales[:given] for k in (start, end)])
        self._origin = start.derivatives[0]
        ends[[0, given]] -= self._origin  # so that an arm that stands gets exactly its position
        self._coefficients = np.zeros((6, len(self._origin)))
        self._coefficients[: 2 * given] = _FITS[given] @ ends

    def at(self, time_ns: int) -> NDArray[np.float64]:
        share = (time_ns - self.start_ns) / (self.end_ns - self.start_ns)
        state = _monomials(share) @ self._coefficients / self._scales
        state[0] += self._origin
        return state


class _Trajectory:
    """Until its first point is due, the controller blends towards that from `before`."""

    def __init__(self, before: _Knot, points: list[_Knot]) -> None:
        self.before, self.points = before, points
        self._times_ns = [point.time_ns for point in points]
        self._segment: _Segment | None = None

    def sample(self, time_ns: int) -> NDArray[np.float64] | None:
        """Return (3, joints), or None for a time before the trajectory was taken up."""
        if time_ns < self.before.time_ns:
            return None
        segment = self._segment
        if segment is None or not segment.start_ns <= time_ns < segment.end_ns:
            after = bisect_right(self._times_ns, time_ns)
            if after == len(self.points):
                return self.points[-1].filled()
            start = self.points[after - 1] if after else self.before
            segment = self._segment = _Segment(start, self.points[after])
        return segment.at(time_ns)


class TrajectoryController:
    """Turns trajectory messages into positions for the hardware, one control cycle at a time.

    Args:
        joints: The controller's joints, in the order of every vector here.
        position: Where it holds the arm at first.
        period_ns: One over its `update_rate`.
        variant: Whose branch of ros2_controllers it follows.
        from_desired_state: Its `interpolate_from_desired_state`, or Humble's `open_loop_control`.

    Attributes:
        scaling: The speed scaling factor. Humble's controller has none.
        reference: (3, joints), as `controller_state` gives it.
        took_up: Whether the last cycle took up a new message.
        rejections: The reason for each message that was refused.
    """

    def __init__(
        self,
        joints: Sequence[str],
        position: Vector,
        period_ns: int,
        variant: Variant = "jazzy",
        from_desired_state: bool = True,
    ) -> None:
        self.joints, self.period_ns = list(joints), period_ns
        self.scaling, self.active, self.took_up = 1.0, True, False
        self.rejections: list[str] = []
        self.reference = self._commanded = _Knot(0, np.array([position], float)).filled()
        self._variant, self._from_desired_state = variant, from_desired_state
        self._pending: Any = None
        self._trajectory: _Trajectory | None = None
        self._commanded_ns = self._trajectory_ns = 0

    def receive(self, message: Any, now_ns: int) -> str | None:
        """Take a JointTrajectory for the next cycle. Of two within one cycle, the later wins.

        Returns:
            Why it is rejected, in which case the old trajectory goes on; or None.
        """
        if reason := rejection(message, self.joints, now_ns, self._variant):
            self.rejections.append(reason)
        elif self.active:
            self._pending = message
        return reason

    def set_active(self, active: bool) -> None:
        """An inactive controller leaves its last position in force, and comes back holding it."""
        if active != self.active:
            self.active, self._pending, self._trajectory = active, None, None
            self.reference = self._commanded = _Knot(0, self._commanded[:1]).filled()

    def update(self, now_ns: int, position: Vector, velocity: Vector) -> Vector:
        """Run one control cycle.

        Args:
            now_ns: When the cycle starts.
            position: The measured positions in rad, (joints,).
            velocity: The measured velocities in rad/s, (joints,).

        Returns:
            The positions for the hardware in rad, (joints,).
        """
        self.took_up = self._pending is not None
        if self.took_up:
            before = self._start_of_blend(now_ns, position, velocity)
            self._trajectory = _Trajectory(before, self._points(self._pending, now_ns))
            self._pending, self._trajectory_ns = None, now_ns
        elif self._variant == "humble":
            self._trajectory_ns = now_ns
        else:
            self._trajectory_ns += round(self.period_ns * self.scaling)

        if self._trajectory is None:
            self._commanded_ns = now_ns
            return np.asarray(self._commanded[0])
        if (reference := self._trajectory.sample(self._trajectory_ns)) is not None:
            self.reference = reference
        ahead_ns = 0 if self._variant == "humble" else self.period_ns
        if (command := self._trajectory.sample(self._trajectory_ns + ahead_ns)) is not None:
            self._commanded, self._commanded_ns = command, now_ns
        return np.asarray(self._commanded[0])

    def _start_of_blend(self, now_ns: int, position: Vector, velocity: Vector) -> _Knot:
        """Return the state from which the controller blends towards a new trajectory.

        Like the real one, it dates its last command wrongly by a period: too early on Jazzy, and
        too late on Humble.
        """
        if not self._from_desired_state:
            return _Knot(now_ns, np.array([position, velocity, 0 * velocity]))
        undated = self._variant == "humble" or not self._commanded_ns
        return _Knot(now_ns if undated else self._commanded_ns, self._commanded)

    def _points(self, message: Any, now_ns: int) -> list[_Knot]:
        start_ns = nanoseconds(message.header.stamp) or now_ns
        order = [list(message.joint_names).index(name) for name in self.joints]
        points = []
        for point in message.points:
            given = [point.positions, point.velocities, point.accelerations]
            count = next((index for index, values in enumerate(given) if not len(values)), 3)
            due_ns = start_ns + nanoseconds(point.time_from_start)
            points.append(_Knot(due_ns, np.array(given[:count], float)[:, order]))
        if self._variant == "master" and self._trajectory and len(self._trajectory.points) > 1:
            return self._spliced(self._trajectory, points, start_ns, now_ns)
        return points

    def _spliced(
        self, old: _Trajectory, points: list[_Knot], start_ns: int, now_ns: int
    ) -> list[_Knot]:
        """Join new points to the old trajectory, as the master branch does.

        It follows the old path until the new stamp, and treats a stamp in the past as now.
        """
        cursor_ns = self._trajectory_ns
        join_ns = cursor_ns + round(max(start_ns - now_ns, 0) * self.scaling)
        new = [replace(point, time_ns=point.time_ns - start_ns + join_ns) for point in points]
        kept = [point for point in old.points if cursor_ns < point.time_ns < join_ns]
        if (bridge := old.sample(join_ns)) is not None and join_ns < new[0].time_ns:
            kept.append(_Knot(join_ns, bridge))
        return [replace(point, time_ns=point.time_ns - cursor_ns + now_ns) for point in kept + new]
