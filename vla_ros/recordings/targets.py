"""Where a recorded arm was meant to be: its commands, or else its later joint states."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Config, to_ns
from vla_ros.errors import InputError, MessageError
from vla_ros.messages import cdr, standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.timeline import Timeline
from vla_ros.timeline.joints import JointHistory

Array = NDArray[np.float64]
# When a command was sent, in ns; its points' times in ns after that; and their positions.
_Command = tuple[int, NDArray[np.int64], Array]

FLOAT = "std_msgs/msg/Float64"
COMMAND_TYPES = (standard.JOINT_TRAJECTORY, standard.FLOAT_ARRAY, FLOAT)
# A stamp further than this from its arrival is zero, or on another clock.
_SAME_CLOCK_NS = 60_000_000_000
# The times of a command that has a single point, due as it is sent.
_AT_ONCE = np.zeros(1, np.int64)


class Targets:
    """Looks up the recorded target of each joint at a given time, while a bag is being read.

    A joint follows its last command, with trajectories interpolated linearly. One that has had no
    command is where it was measured. Only a little more than one chunk's horizon is remembered, so
    look a time up soon after `ready` allows it.

    Args:
        timeline: Its joint history is shared if it has all of `joints`. Otherwise the caller must
            pass joint states to `add_joints`.
        config: The robot.
        joints: The joints to follow, in the order of every result's columns.
    """

    def __init__(self, timeline: Timeline, config: Config, joints: Sequence[str]) -> None:
        contract = timeline.contract
        self.names = tuple(joints)
        self._period_ns = contract.frame_period_ns
        self._tolerance_ns = contract.frame_tolerance_ns
        self._wait_ns = to_ns(config.sampling.max_wait_s)
        horizon_ns = contract.action.chunk_length * contract.step_period_ns
        self._span_ns = horizon_ns + 2 * self._wait_ns + 2_000_000_000
        self.joints = timeline.joints
        if not self.joints.series.keys() >= set(joints):
            self.joints = JointHistory(config, joints, 0)
        for series in self.joints.series.values():
            series.keep(self._span_ns + series.stale_ns)
        self._commands: dict[str, list[_Command]] = {name: [] for name in joints}

    def add_joints(
        self,
        topic: str,
        stamp_ns: int,
        names: Sequence[str],
        positions: Sequence[float],
        arrival_ns: int,
    ) -> None:
        self.joints.add(topic, stamp_ns, names, positions, arrival_ns)

    def add_command(self, message: standard.Message, unnamed: Sequence[str]) -> None:
        """Add a JointTrajectory, Float64MultiArray or Float64 that was sent to a controller.

        `unnamed` are the joints that a message without names is for, in its order.
        """
        sent_ns = message.time_ns
        if message.type != standard.JOINT_TRAJECTORY:
            values = np.array(message.deserialise().data, dtype=np.float64).reshape(-1, 1)
            if len(values) < len(unnamed):
                raise MessageError(
                    f"a command on {message.topic} has {len(values)} values, for the joints "
                    f"{', '.join(unnamed)}"
                )
            for name, value in zip(unnamed, values, strict=False):
                self._add(name, sent_ns, _AT_ONCE, value)
            return
        stamp_ns, joints, points = cdr.read_trajectory(message.data)
        if points:
            trajectory = Trajectory.from_points(stamp_ns, joints, points)
            start_ns = trajectory.stamp_ns - sent_ns
            times_ns = trajectory.times_ns + (start_ns if abs(start_ns) < _SAME_CLOCK_NS else 0)
            for name, values in zip(trajectory.joints, trajectory.positions.T, strict=True):
                self._add(name, sent_ns, times_ns, values)

    def commanded(self, name: str) -> bool:
        return bool(self._commands[name])

    def ready(self, time_ns: int, now_ns: int) -> bool:
        """Whether all that bears on `time_ns` has been added by `now_ns`."""
        return now_ns >= time_ns + self._wait_ns

    def measured(self, time_ns: int) -> list[float]:
        """Return each joint's position, or NaN where the recording has none."""
        return [self._measured(name, time_ns) for name in self.names]

    def at(self, time_ns: int) -> list[float]:
        """Return each joint's target at `time_ns`, or NaN where the recording has none."""
        return [self._value(name, time_ns, time_ns) for name in self.names]

    def steps(self, due_ns: NDArray[np.int64]) -> Array:
        """Return the targets, (steps, joints), for steps due at `due_ns`. NaN where unrecorded."""
        # A command is sent one period before it is due, so each step takes the last one that was
        # sent half a period before. That allows for jitter either way.
        margin_ns = self._period_ns // 2
        return np.array(
            [[self._value(n, due, due - margin_ns) for n in self.names] for due in due_ns.tolist()]
        )

    def _add(self, name: str, sent_ns: int, times_ns: NDArray[np.int64], values: Array) -> None:
        commands = self._commands.get(name)
        if commands is None:
            return
        # A first point that is due within about a period is the target at once. The controller
        # approaches a later one gradually, so the path starts from where the joint was.
        if times_ns[0] > 1.5 * self._period_ns:
            history = self.joints.series[name].values
            start = self._value(name, sent_ns, sent_ns) if commands or not history else history[-1]
            if np.isfinite(start):
                times_ns, values = np.append(0, times_ns), np.append(start, values)
        commands.append((sent_ns, times_ns, values))
        if sent_ns - commands[0][0] > 2 * self._span_ns:
            in_force = bisect_right(commands, sent_ns - self._span_ns, key=itemgetter(0)) - 1
            del commands[:in_force]

    def _value(self, name: str, time_ns: int, sent_by_ns: int) -> float:
        commands = self._commands[name]
        index = bisect_right(commands, sent_by_ns, key=itemgetter(0)) - 1
        if index < 0:
            return self._measured(name, time_ns)
        sent_ns, times_ns, values = commands[index]
        if len(values) == 1:
            return float(values[0])
        return float(np.interp(time_ns - sent_ns, times_ns, values))

    def _measured(self, name: str, time_ns: int) -> float:
        try:
            return self.joints.position(name, time_ns, self._tolerance_ns)
        except InputError:
            return float("nan")
