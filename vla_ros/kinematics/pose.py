"""Where a tool is, and how it is turned."""

from dataclasses import dataclass

from vla_ros.arrays import Array


@dataclass(frozen=True, eq=False)
class Pose:
    """The tool in the base frame: `position_m` is (3,), and `rotation` a (3, 3) matrix."""

    position_m: Array
    rotation: Array
