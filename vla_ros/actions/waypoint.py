"""One target for the arm."""

from dataclasses import dataclass

from vla_ros.arrays import Array
from vla_ros.kinematics.pose import Pose


@dataclass(frozen=True, eq=False)
class Waypoint:
    """The arm's joints, and the pose that they were solved for, if any.

    Deltas accumulate on that pose, so the solver's small misses do not add up.
    """

    joints: Array
    pose: Pose | None = None
