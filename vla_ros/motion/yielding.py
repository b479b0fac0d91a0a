"""An arm that yields: an admittance controller adds an offset to each command.

That controller publishes its offset, so the rules that compare the arm with its command take it
out, and stay as strict as for a stiff arm. The fence and the collision checks see only the command.
So the offset has a bound of its own, for which they leave room.
"""

from typing import TYPE_CHECKING

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config.arm import Arm
from vla_ros.config.robot_files import read_urdf
from vla_ros.errors import ConfigError
from vla_ros.motion.problems import Kind, Problem, Severity

if TYPE_CHECKING:
    from vla_ros.kinematics.chain import Chain

# A tool that tilts moves its outline, which is taken to reach this far from the tool link.
_TOOL_REACH_M = 0.2
# An arm that backs off from beyond the bound may first yield this much further.
_BACKING_OFF_SLACK_M = 0.003


class Yielding:
    """For a stiff arm the offset stays zero, and there is never a problem.

    Attributes:
        offset: What the admittance controller last said that it adds, (joints,).
    """

    def __init__(self, arm: Arm) -> None:
        self.offset: Array = np.zeros(len(arm.joints))
        self._arm = arm
        self._chain: Chain | None = None
        self._urdf_error = ""
        self._allowed_m = arm.max_yield_m
        if arm.yields and arm.urdf:
            self._load(read_urdf(arm.urdf))

    def on_urdf(self, urdf: str) -> None:
        """Take a published description. The first that has the arm is kept."""
        if self._arm.yields and self._chain is None:
            try:
                self._load(urdf)
            except ConfigError as error:  # a gripper's driver may publish its own
                self._urdf_error = f". The one that came does not fit: {error}"

    def on_offset(self, offset: tuple[float, ...] | None) -> None:
        """Take the admittance controller's newest word. With None, the last one stands."""
        if offset is not None and self._arm.yields:
            self.offset = np.array(offset)

    def why_not_ready(self, position: Array, manual: bool) -> Problem | None:
        """Say why the arm, at `position`, cannot be taken over.

        A `manual` move may start beyond the bound, since it is the way out.
        """
        if not self._arm.yields:
            return None
        if self._chain is None:
            text = "arm.max_yield_m needs a URDF. Set arm.urdf, or publish /robot_description"
            return Problem(Kind.TRACKING, text + self._urdf_error)
        if manual or (distance_m := self.distance_m(position)) <= self._arm.max_yield_m:
            return None
        return Problem(
            Kind.TRACKING,
            f"{self._too_far(distance_m)}. Call vla/back_off or, if the tool is free, zero the "
            "sensor in its driver and check the payload",
        )

    def allow_present(self, position: Array) -> None:
        """Let an arm that is taken over beyond the bound come back, but go no further."""
        present_m, bound_m = self.distance_m(position), self._arm.max_yield_m
        self._allowed_m = present_m + _BACKING_OFF_SLACK_M if present_m > bound_m else bound_m

    def problem(self, position: Array) -> Problem | None:
        """Say if the arm, measured at `position`, has yielded too far."""
        distance_m = self.distance_m(position)
        if distance_m > self._allowed_m:
            return Problem(Kind.TRACKING, self._too_far(distance_m), Severity.URGENT)
        nearer_m = min(self._allowed_m, distance_m + _BACKING_OFF_SLACK_M)
        self._allowed_m = max(nearer_m, self._arm.max_yield_m)
        return None

    def distance_m(self, position: Array) -> float:
        """Return the most by which the offset has moved a joint, or the tool's outline."""
        if self._chain is None:
            return 0.0
        commanded = position - self.offset
        places = self._chain.origins(np.array([commanded, position]))
        distances_m = np.linalg.norm(places[1] - places[0], axis=1)
        turn = self._chain.pose(position).rotation @ self._chain.pose(commanded).rotation.T
        distances_m[-1] += _TOOL_REACH_M * np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1))
        return float(distances_m.max())

    def _too_far(self, distance_m: float) -> str:
        return (
            f"the arm has yielded by {distance_m:.3f} m, over arm.max_yield_m "
            f"({self._arm.max_yield_m:g})"
        )

    def _load(self, urdf: str) -> None:
        from vla_ros.kinematics.chain import Chain  # only this loads Pinocchio

        self._chain = Chain(urdf, self._arm, self._arm.joints)
