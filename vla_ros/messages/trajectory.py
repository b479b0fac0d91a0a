"""A JointTrajectory as arrays: the form of both action chunks and controller commands."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.errors import MessageError
from vla_ros.messages.inputs import nanoseconds


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Point i is due at `stamp_ns + times_ns[i]`. Value arrays are (points, joints)."""

    stamp_ns: int
    joints: tuple[str, ...]
    times_ns: NDArray[np.int64]
    positions: NDArray[np.float64]
    velocities: NDArray[np.float64] | None = None
    accelerations: NDArray[np.float64] | None = None

    @classmethod
    def from_message(cls, message: Any) -> "Trajectory":
        """Read the positions of a trajectory_msgs/JointTrajectory."""
        joints, points = tuple(message.joint_names), message.points
        if not points or any(len(point.positions) != len(joints) for point in points):
            raise MessageError("it has no points, or one without a position for each joint name")
        return cls(
            stamp_ns=nanoseconds(message.header.stamp),
            joints=joints,
            times_ns=np.array([nanoseconds(point.time_from_start) for point in points]),
            positions=np.array([point.positions for point in points], dtype=np.float64),
        )

    def columns(self, joints: tuple[str, ...]) -> NDArray[np.float64]:
        """Return the positions of `joints`, in that order."""
        for name in joints:
            if self.joints.count(name) != 1:
                raise MessageError(f"it must name '{name}' once, but has {', '.join(self.joints)}")
        return self.positions[:, [self.joints.index(name) for name in joints]]
