"""The robot's state as LIBERO records it: the tool's pose and two finger positions."""

import numpy as np
from scipy.spatial.transform import Rotation

from vla_ros.arrays import Array
from vla_ros.errors import InputError
from vla_ros.kinematics.chain import Chain

# How far each finger of LIBERO's Panda is from the middle when it is open.
_FINGER_OPEN_M = 0.04
# A quaternion's x component beyond this is far enough from zero to choose its sign by.
_CLEAR_SIGN = 0.25
# LIBERO's episodes begin with the tool's z axis within 0.3 rad of straight down. A link with
# another axis along the fingers is a quarter or half a turn from that.
_MAX_FIRST_TILT_RAD = 0.8


class ToolState:
    """Remembers the last orientation, so that the rotation vector does not flip between calls.

    Args:
        chain: The arm.
        base_position_m: Where the base stood in the model's world frame, if it has one. The links'
            axes must then be that robot's too, so the first pose has to point down as its did.
    """

    def __init__(self, chain: Chain, base_position_m: tuple[float, float, float] | None) -> None:
        self._chain = chain
        self._base_m = np.array(base_position_m or (0, 0, 0))
        self._axes_in_doubt = base_position_m is not None
        self._last_quaternion = np.array([0.0, 1, 0, 1])

    def __call__(self, joints: Array, closure: float) -> Array:
        """Return (8,): the position in metres, the rotation vector in radians, and two fingers.

        Args:
            joints: The arm's positions, in the chain's order.
            closure: Of the gripper: 0 when it is open, and 1 when it is closed.
        """
        pose = self._chain.pose(joints)
        if self._axes_in_doubt:
            _check_points_down(pose.rotation)
            self._axes_in_doubt = False
        finger_m = _FINGER_OPEN_M * (1 - np.clip(closure, 0, 1))
        turn = self._rotation_vector(pose.rotation)
        return np.concatenate([self._base_m + pose.position_m, turn, [finger_m, -finger_m]])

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


def _check_points_down(rotation: Array) -> None:
    tilt_rad = np.arccos(np.clip(-rotation[2, 2], -1, 1))
    if tilt_rad > _MAX_FIRST_TILT_RAD:
        raise InputError(
            f"the z axis of arm.tool_link is {np.degrees(tilt_rad):.0f} degrees from straight "
            "down, but the model's episodes began pointing down. Move the arm there or, if the "
            "gripper does point down, choose a tool_link whose z axis runs along the fingers"
        )
