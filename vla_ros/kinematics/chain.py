"""The chain from `arm.base_link` to `arm.tool_link`, read from a URDF by Pinocchio."""

import re
from itertools import accumulate

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config.arm import Arm
from vla_ros.errors import ConfigError, suggest
from vla_ros.kinematics.pinocchio_import import pinocchio
from vla_ros.kinematics.pose import Pose

# The solver divides by the length, and a chain that is only a wrist has next to none.
_MIN_LENGTH_M = 0.2


class Chain:
    """Joint vectors are in the order of `joints`. The URDF's other joints stay at zero.

    Args:
        urdf: The robot's description, as text.
        arm: Names the base and the tool, and has the config's limits.
        joints: The arm's joints, in any order.

    Attributes:
        low, high: The tighter of the URDF's and the config's position limits.
        length_m: The sum of the distances from joint to joint, and on to the tool.
    """

    def __init__(self, urdf: str, arm: Arm, joints: tuple[str, ...]) -> None:
        self.joints = joints
        self._model = model = _parse(urdf)
        self._data = model.createData()
        self._neutral = pinocchio.neutral(model)
        self._tool = _link(model, "tool_link", arm.tool_link)
        base = _link(model, "base_link", arm.base_link) if arm.base_link else 0

        to_tool, to_base = (model.supports[model.frames[f].parentJoint] for f in (self._tool, base))
        chain = [index for index in to_tool if index not in list(to_base)]
        moving = [_joint(model, name, chain, arm) for name in joints]
        self._columns = [joint.idx_v for joint in moving]

        pinocchio.framesForwardKinematics(model, self._data, self._neutral)
        self._from_root = self._data.oMf[base].inverse()
        points = [self._data.oMi[index].translation for index in chain]
        points.append(self._data.oMf[self._tool].translation)
        length_m = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
        self.length_m = max(float(length_m), _MIN_LENGTH_M)

        # For `origins`: each place at zero, and the twist of each joint of the chain.
        places = np.array([*points[2:-1], points[-1]])
        self._places = np.c_[places, np.ones(len(places))] @ self._from_root.homogeneous.T
        self._order = [
            joints.index(model.names[i]) if model.names[i] in joints else 0 for i in chain
        ]
        twists = np.zeros((len(chain), 4, 4))
        columns = self.jacobian(np.zeros(len(joints))).T
        for name, (linear, angular) in zip(joints, columns.reshape(-1, 2, 3), strict=True):
            twist = twists[chain.index(model.getJointId(name))]
            twist[:3] = np.c_[
                pinocchio.skew(angular), linear - np.cross(angular, self._places[-1, :3])
            ]
        turns = twists[:, :3, :3].any(axis=(1, 2), keepdims=True)
        # A joint's move is the sum of these, times 1, its value, that value's sine and its cosine.
        squares = twists @ twists
        terms = [np.eye(4) + squares, twists * ~turns, twists * turns, -squares]
        self._terms = np.stack(terms, axis=1).reshape(len(chain), 4, 16)

        order = [arm.joints.index(name) for name in joints]
        self.low = np.array(arm.limit("min_position"))[order]
        self.high = np.array(arm.limit("max_position"))[order]
        for index, joint in enumerate(moving):
            # A continuous joint is stored as a cosine and a sine, and has no limits.
            if joint.nq == 1:
                limits = (model.lowerPositionLimit, model.upperPositionLimit)
                self._tighten(index, *(float(limit[joint.idx_q]) for limit in limits))

    def pose(self, positions: Array) -> Pose:
        """Return the tool's pose in the base frame, for `positions`, (joints,)."""
        pinocchio.forwardKinematics(self._model, self._data, self._configuration(positions))
        tool = self._from_root * pinocchio.updateFramePlacement(self._model, self._data, self._tool)
        return Pose(np.array(tool.translation), np.array(tool.rotation))

    def origins(self, path: Array) -> Array:
        """Return where the joints from the third on are, and then the tool.

        Args:
            path: Joint positions, (points, joints).

        Returns:
            Positions in metres in the base frame, (points, places, 3).
        """
        # A product of exponentials over all the points at once. Every plan waits for this, and
        # Pinocchio would take them one by one.
        values = path.take(self._order, axis=1)
        factors = np.array([values**0, values, np.sin(values), np.cos(values)])
        moves = (factors.T @ self._terms).reshape(len(self._terms), -1, 4, 4)
        poses = list(accumulate(moves, np.matmul))
        places = np.array([*poses[2:], poses[-1]]) @ self._places[:, None, :, None]
        return np.asarray(places[:, :, :3, 0].swapaxes(0, 1))

    def jacobian(self, positions: Array) -> Array:
        """(6, joints): the tool's linear, then angular velocity, in the base's axes."""
        in_root = pinocchio.computeFrameJacobian(
            self._model,
            self._data,
            self._configuration(positions),
            self._tool,
            pinocchio.LOCAL_WORLD_ALIGNED,
        ).reshape(2, 3, -1)
        return np.asarray(self._from_root.rotation @ in_root).reshape(6, -1)[:, self._columns]

    def _configuration(self, positions: Array) -> Array:
        offset = np.zeros(self._model.nv)
        offset[self._columns] = positions
        return np.asarray(pinocchio.integrate(self._model, self._neutral, offset))

    def _tighten(self, index: int, low: float, high: float) -> None:
        if max(low, self.low[index]) >= min(high, self.high[index]):
            raise ConfigError(
                f"The URDF limits {self.joints[index]} to between {low:g} and {high:g}, and the "
                f"config to {self.low[index]:g} and {self.high[index]:g}. The two must overlap."
            )
        self.low[index], self.high[index] = max(low, self.low[index]), min(high, self.high[index])


def _parse(urdf: str) -> pinocchio.Model:
    # The parser skips macros without a word, which would leave part of the robot out.
    if "<xacro:" in re.sub(r"<!--.*?-->", "", urdf, flags=re.DOTALL):
        raise ConfigError(
            "The robot's description is xacro, not URDF. Expand it (xacro FILE > robot.urdf) and "
            "set arm.urdf to the result."
        )
    try:
        return pinocchio.buildModelFromXML(urdf)
    except (ValueError, RuntimeError) as error:
        raise ConfigError(
            "The robot's description (arm.urdf or /robot_description) is not a valid URDF. The "
            "parser gave its reason on standard error."
        ) from error


def _link(model: pinocchio.Model, key: str, name: str) -> int:
    frames = enumerate(model.frames)
    links = {frame.name: index for index, frame in frames if frame.type == pinocchio.BODY}
    if name not in links:
        found = f"is '{name}', which is no link of the URDF" if name else "must name a URDF link"
        raise ConfigError(f"arm.{key} {found}. {suggest(name, links)}")
    return links[name]


def _joint(model: pinocchio.Model, name: str, chain: list[int], arm: Arm) -> pinocchio.JointModel:
    joints = {joint: index for index, joint in enumerate(model.names) if index}
    if name not in joints:
        raise ConfigError(
            f"arm.joints has '{name}', which is no moving joint of the URDF. "
            f"{suggest(name, joints)}"
        )
    if joints[name] not in chain:
        between = ", ".join(model.names[index] for index in chain) or "no joint"
        raise ConfigError(
            f"arm.joints has '{name}', but the chain from {arm.base_link or 'the root'} to "
            f"{arm.tool_link} has {between}. Check arm.base_link and arm.tool_link."
        )
    joint = model.joints[joints[name]]
    if joint.nv != 1:
        raise ConfigError(f"The joint '{name}' must be revolute, continuous or prismatic.")
    return joint
