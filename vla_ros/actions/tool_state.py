"""The robot's state as LIBERO records it: the tool's pose and two finger positions."""

import numpy as np
from scipy.spatial.transform import Rotation

from vla_ros.arrays import Array
from vla_ros.kinematics.chain import Chain

# How far each finger of LIBERO's Panda is from the middle when it is open.
_FINGER_OPEN_M = 0.04
# A quaternion's x component beyond this is far enough from zero to choose its sign by.
_CLEAR_SIGN = 0.25


class ToolState:
    """Remembers the last orientation, so that the rotation vector does not flip between calls."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._last_quaternion = np.array([0.0, 1, 0, 1])

    def __call__(self, joints: Array, closure: float) -> Array:
        """Return (8,): the position in metres, the rotation vector in radians, and two fingers.

        Args:
            joints: The arm's positions, in the chain's order.
            closure: Of the gripper: 0 when it is open, and 1 when it is closed.
        """
        pose = self._chain.pose(joints)
        finger_m = _FINGER_OPEN_M * (1 - np.clip(closure, 0, 1))
        turn = self._rotation_vector(pose.rotation)
        return np.concatenate([pose.position_m, turn, [finger_m, -finger_m]])

    def _rotation_vector(self, rotation: Array) -> Array:
        """A downward tool is half a turn about x, just where the usual vector flips its sign.

        So the angle runs to 2π, and the x component is kept positive. Where that component is
        too small to go by, the sign is that of the last call.
        """
        quaternion = Rotation.from_matrix(rotation).as_quat()
        x = quaternion[0]
        if (x if abs(x) > _CLEAR_SIGN else quaternion @ self._last_quaternion) < 0:
            quaternion = -quaternion
        self._last_quaternion = quaternion
        sine = np.linalg.norm(quaternion[:3])
        return np.asarray(quaternion[:3] * 2 * np.arctan2(sine, quaternion[3]) / max(sine, 1e-12))
