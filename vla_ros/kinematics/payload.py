"""What a tool's mass makes a force sensor read, as the arm tilts and accelerates it.

With f the gravity less the sensor's acceleration, w and dw its angular velocity and acceleration,
and h the mass m times its centre, the tool exerts on the sensor

    force = m f - dw x h - w x (w x h)        torque = h x f

The tool's own moment of inertia is left out.
"""

from dataclasses import dataclass

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config.arm import Arm
from vla_ros.config.streams import Payload
from vla_ros.errors import ConfigError, suggest
from vla_ros.kinematics.joint_motion import JointMotion
from vla_ros.kinematics.pinocchio_import import pinocchio

GRAVITY_M_S2 = 9.81
# A vector times this is, row by row, the matrix of its cross product.
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)


@dataclass(frozen=True, eq=False)
class LinkMotion:
    """How a link moves, at one time or, with a leading axis, at many.

    Attributes:
        rotation: (3, 3), from the link's axes to those of `arm.base_link`.
        rates: (3, 3), in the link's axes: its origin's acceleration, its angular velocity, and its
            angular acceleration.
    """

    rotation: Array
    rates: Array

    def turned(self, rotation: Array) -> "LinkMotion":
        """Return the motion of axes that are fixed to the link, and turned by `rotation`."""
        return LinkMotion(self.rotation @ rotation, self.rates @ rotation)

    def wrench_per_mass(self, down: Array) -> Array:
        """Return (6, 4): times (m, h), it is the wrench on the sensor, in the link's axes.

        Args:
            down: Gravity's direction in `arm.base_link`, (3,).
        """
        felt = GRAVITY_M_S2 * down @ self.rotation - self.rates[..., 0, :]
        spin = _cross(self.rates[..., 1, :])
        matrix = np.zeros((*felt.shape[:-1], 6, 4))
        matrix[..., :3, 0] = felt
        matrix[..., :3, 1:] = -_cross(self.rates[..., 2, :]) - spin @ spin
        matrix[..., 3:, 1:] = -_cross(felt)
        return matrix


class SensorFrames:
    """The links of a URDF, as frames in which an arm's wrench may be given.

    Raises ConfigError if the text does not describe the arm.

    Attributes:
        flange: The link that the arm's last joint moves.
        base: `arm.base_link`, or else the URDF's root.
        down: Gravity's direction in `base`, if the URDF's root is level. (3,)
    """

    def __init__(self, urdf: str, arm: Arm) -> None:
        try:
            self._model = model = pinocchio.buildModelFromXML(urdf)
        except (ValueError, RuntimeError) as error:
            raise ConfigError("The robot's description is not a valid URDF.") from error
        for name in arm.joints:
            if not model.existJointName(name) or model.joints[model.getJointId(name)].nv != 1:
                raise ConfigError(f"arm.joints has '{name}', which is no moving joint of the URDF.")
        self._data, self._neutral = model.createData(), pinocchio.neutral(model)
        self._joints = {model.getJointId(name) for name in arm.joints}
        self._columns = [model.joints[model.getJointId(name)].idx_v for name in arm.joints]
        frames = [(i, f) for i, f in enumerate(model.frames) if f.type == pinocchio.BODY]
        self._links = {frame.name: index for index, frame in frames}
        last = max(self._joints)
        self.flange: str = next(f.name for _, f in frames if f.parentJoint == last)
        self.base: str = arm.base_link if arm.base_link in self._links else frames[0][1].name
        pinocchio.framesForwardKinematics(model, self._data, self._neutral)
        self._at_zero = {
            name: self._data.oMf[index].homogeneous.copy() for name, index in self._links.items()
        }
        self._to_base = self._at_zero[self.base][:3, :3].T
        self.down: Array = -self._to_base[:, 2]

    def is_carried(self, link: str) -> bool:
        """Whether it is a link at or beyond the flange."""
        return link in self._links and max(self._joints) in self._joints_before(link)

    def is_fixed(self, link: str) -> bool:
        """Whether it is a link that none of the arm's joints moves."""
        return link in self._links and not self._joints & self._joints_before(link)

    def check(self, link: str) -> None:
        """Raise ConfigError unless a wrench can be given in this link's axes."""
        if not (self.is_carried(link) or self.is_fixed(link)):
            usable = [name for name in self._links if self.is_carried(name) or self.is_fixed(name)]
            raise ConfigError(
                f"'{link}' is no link of the URDF at the arm's flange or base. "
                f"{suggest(link, usable)}"
            )

    def placement(self, link: str, frame: str) -> Array:
        """Return (4, 4): the pose of `link` in `frame`, with every joint at zero."""
        return np.asarray(np.linalg.solve(self._at_zero[frame], self._at_zero[link]))

    def motion(self, link: str, joints: JointMotion) -> LinkMotion:
        model, data, frame = self._model, self._data, self._links[link]
        state = np.zeros((3, model.nv))
        state[:, self._columns] = joints.position, joints.velocity, joints.acceleration
        position = pinocchio.integrate(model, self._neutral, state[0])
        pinocchio.forwardKinematics(model, data, position, state[1], state[2])
        rotation = pinocchio.updateFramePlacement(model, data, frame).rotation
        velocity = pinocchio.getFrameVelocity(model, data, frame, pinocchio.LOCAL)
        change = pinocchio.getFrameClassicalAcceleration(model, data, frame, pinocchio.LOCAL)
        rates = np.array([change.linear, velocity.angular, change.angular])
        return LinkMotion(self._to_base @ rotation, rates)

    def _joints_before(self, link: str) -> set[int]:
        return set(self._model.supports[self._model.frames[self._links[link]].parentJoint])


class PayloadModel:
    """Predicts a free tool's readings, but for the sensor's constant bias.

    Args:
        frames: The arm's.
        payload: With its `frame` set. One that `frames.check` refuses raises ConfigError.
        acts_on_robot: Whether the driver publishes what the tool exerts on the sensor.
    """

    def __init__(self, frames: SensorFrames, payload: Payload, acts_on_robot: bool) -> None:
        frames.check(payload.frame)
        self._frames, fixed = frames, frames.is_fixed(payload.frame)
        self._link = frames.flange if fixed else payload.frame
        self._to_fixed = frames.placement(frames.base, payload.frame)[:3, :3] if fixed else None
        self._turn = np.array(pinocchio.rpy.rpyToMatrix(*payload.rpy))
        down = np.array(payload.down or frames.down)
        self._down = down / np.linalg.norm(down)
        sign = 1 if acts_on_robot != payload.reversed else -1
        self._moments = sign * payload.mass_kg * np.array([1.0, *payload.center_m])
        self._turning_bias = np.array(payload.turning_bias or [0.0] * 6)

    def predict(self, joints: JointMotion) -> tuple[Array, Array, Array]:
        """Return the reading (6,), the sensor's rotation (3, 3), and gravity's direction in it."""
        motion = self._frames.motion(self._link, joints).turned(self._turn)
        wrench = motion.wrench_per_mass(self._down) @ self._moments
        if self._to_fixed is not None:
            in_sensor = (wrench + self._turning_bias).reshape(2, 3)
            wrench = (in_sensor @ (self._to_fixed @ motion.rotation).T).ravel()
        return wrench, motion.rotation, self._down @ motion.rotation


def _cross(vectors: Array) -> Array:
    return np.asarray((vectors @ _CROSS).reshape(*vectors.shape, 3))
