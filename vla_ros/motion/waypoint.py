"""One target for the arm, and the error for a step that has none."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vla_ros.errors import VlaRosError

Array = NDArray[np.float64]


class UnreachableError(VlaRosError):
    """An action asks for something that the arm cannot do. The arm holds."""


@dataclass(frozen=True, eq=False)
class Pose:
    """The tool in the base frame: `position_m` is (3,), and `rotation` a (3, 3) matrix."""

    position_m: Array
    rotation: Array


@dataclass(frozen=True, eq=False)
class Waypoint:
    """The arm's joints, and the pose that they were solved for, if any.

    Deltas accumulate on that pose, so the solver's small misses do not add up.
    """

    joints: Array
    pose: Pose | None = None
