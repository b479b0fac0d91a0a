"""A JointTrajectory as arrays: the form of both action chunks and controller commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vla_ros.errors import MessageError
from vla_ros.messages import cdr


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
    def from_bytes(cls, data: bytes) -> "Trajectory":
        """Read the positions of a serialised trajectory_msgs/JointTrajectory."""
        return cls.from_points(*cdr.read_trajectory(data))

    @classmethod
    def from_points(
        cls, stamp_ns: int, joints: tuple[str, ...], points: Sequence[tuple[int, Sequence[float]]]
    ) -> "Trajectory":
        """`points` are each one's time from the stamp in nanoseconds, and its positions."""
        if not points or any(len(positions) != len(joints) for _, positions in points):
            raise MessageError("it has no points, or one without a position for each joint name")
        times_ns, rows = zip(*points, strict=True)
        return cls(stamp_ns, joints, np.array(times_ns), np.array(rows, dtype=np.float64))

    def columns(self, joints: tuple[str, ...]) -> NDArray[np.float64]:
        """Return (points, joints) in the order of `joints`. Raises MessageError if it lacks one."""
        return self.positions.take(_places(joints, self.joints), axis=1)


@lru_cache(maxsize=16)
def _places(wanted: tuple[str, ...], joints: tuple[str, ...]) -> NDArray[np.intp]:
    for name in wanted:
        if joints.count(name) != 1:
            raise MessageError(f"it must name '{name}' once, but has {', '.join(joints)}")
    return np.array([joints.index(name) for name in wanted], np.intp)
