"""From Cartesian actions to the tool's poses, and from those to joints."""

import numpy as np
from scipy.spatial.transform import Rotation

from vla_ros.actions.waypoint import Waypoint
from vla_ros.arrays import Array
from vla_ros.contract import Action
from vla_ros.errors import UnreachableError
from vla_ros.kinematics.chain import Chain
from vla_ros.kinematics.inverse_kinematics import Solver
from vla_ros.kinematics.pose import Pose

# A target counts as unreachable if the nearest solution leaves the tool further from it than this,
MAX_MISS_M = 0.005
# or turned from it by more than this.
MAX_MISS_RAD = 0.05
# Radians or metres. A joint that rests on its limit may be measured a little beyond it.
_LIMIT_SLACK = 0.02


class CartesianActions:
    """Solves one arm's Cartesian steps in turn, each from the solution of the step before."""

    def __init__(self, action: Action, chain: Chain) -> None:
        self._action, self._chain, self._solver = action, chain, Solver(chain)

    def waypoints(self, values: Array, start: Waypoint) -> list[Waypoint]:
        """Return a waypoint for each step, or raise UnreachableError.

        Args:
            values: (steps, 6), three of translation and three of rotation, not yet scaled.
            start: What deltas count from, and where the search for the first solution begins.
        """
        self._check_within_limits(start.joints)
        joints, waypoints = start.joints, []
        for step, pose in enumerate(self._poses(values, start.pose or self._chain.pose(joints))):
            solution = self._solver.solve(pose, joints)
            joints = solution.joints
            if not (solution.miss_m <= MAX_MISS_M and solution.miss_rad <= MAX_MISS_RAD):
                place = ", ".join(f"{value:.3f}" for value in pose.position_m)
                raise UnreachableError(
                    f"step {step + 1} of {len(values)}, with the tool at ({place}) m, is "
                    f"unreachable: it is missed by {1e3 * solution.miss_m:.0f} mm and "
                    f"{solution.miss_rad:.2f} rad, {self._why_unreachable(joints)}"
                )
            waypoints.append(Waypoint(joints, pose))
        return waypoints

    def _poses(self, values: Array, origin: Pose) -> list[Pose]:
        action = self._action
        shifts, angles = values[:, :3] * action.scale, values[:, 3:] * action.rotation_scale
        euler = action.rotation == "euler"
        turns = Rotation.from_euler("xyz", angles) if euler else Rotation.from_rotvec(angles)
        absolute = action.space == "cartesian_absolute"
        poses = []
        for shift, turn in zip(shifts, turns.as_matrix(), strict=True):
            if action.frame == "tool":
                pose = Pose(origin.position_m + origin.rotation @ shift, origin.rotation @ turn)
            elif absolute:
                pose = Pose(shift, turn)
            else:
                pose = Pose(origin.position_m + shift, turn @ origin.rotation)
            poses.append(pose)
            if not absolute and action.delta_from != "observation":
                origin = pose
        return poses

    def _check_within_limits(self, joints: Array) -> None:
        chain = self._chain
        inside = (joints >= chain.low - _LIMIT_SLACK) & (joints <= chain.high + _LIMIT_SLACK)
        for index in np.flatnonzero(~inside):
            raise UnreachableError(
                f"{chain.joints[index]} is at {joints[index]:.2f}, outside the {chain.low[index]:g}"
                f" to {chain.high[index]:g} that the URDF and the config allow"
            )

    def _why_unreachable(self, joints: Array) -> str:
        chain = self._chain
        for index in np.flatnonzero(np.minimum(joints - chain.low, chain.high - joints) < 1e-6):
            return f"with {chain.joints[index]} at its limit"
        if len(joints) < 6:
            return f"and an arm with {len(joints)} joints cannot take every pose"
        return "being out of reach or too near a singularity"
