"""Finds out what is known of a tool's weight, and predicts the readings that it causes."""

from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from math import dist, sqrt
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import ArmSetup
from vla_ros.config.robot_files import read_urdf
from vla_ros.config.streams import Payload
from vla_ros.errors import ConfigError
from vla_ros.kinematics.joint_motion import JointMotion

if TYPE_CHECKING:
    from vla_ros.kinematics.payload import PayloadModel, SensorFrames

# Of the force limit: a change of weight that is large enough to be looked for in the readings.
_TELLING_SHARE = 0.08
# Of that change: readings that miss it by less bear the weight out...
_BORNE_OUT_SHARE = 0.07
# ...and the driver takes it off if they are near to no change, and far from the weight's.
_NEAR_SHARE = 0.3
_FAR_SHARE = 0.7
# So many updates must agree on either.
_AGREEING_UPDATES = 3


class Weight(Enum):
    """What is known of the weight in the readings."""

    KNOWN = auto()  # from the config, or from the URDF and borne out by the readings
    CLAIMED = auto()  # from the URDF, which may lack a part of the tool
    LEFT_TO_DRIVER = auto()  # it is as right as the payload that is set on the robot
    UNKNOWN = auto()


@dataclass(frozen=True, eq=False)
class ToolState:
    """The tool at one pose. Without a URDF, its `wrench` is zero and it has no direction.

    Attributes:
        position: The joints.
        wrench: What the weight that is known makes the sensor read, (6,).
        rotation: The sensor's, (3, 3).
        down: Gravity's direction in the sensor's axes, (3,).
    """

    position: Array
    wrench: Array
    rotation: Array | None = None
    down: Array | None = None

    def chord(self, other: "ToolState") -> float:
        """Return how far gravity's direction is from the other's, from 0 to 2."""
        if self.down is None or other.down is None:
            return 0.0
        return dist(self.down.tolist(), other.down.tolist())

    def turn_rad(self, other: "ToolState") -> float:
        """Return about how far the tool is turned from the other, or else the most it can be."""
        if self.rotation is None or other.rotation is None:
            return float(np.abs(self.position - other.position).sum())
        return dist(self.rotation.ravel().tolist(), other.rotation.ravel().tolist()) / sqrt(2)


class ToolWeight:
    """Goes by `force.payload`, or else by the URDF's inertias beyond the wrench's frame.

    Attributes:
        has_mass: Whether there is any weight to predict.
        is_in_doubt: Whether the readings have yet to show that they hold that weight.
        problem: Why `force.payload` cannot be applied, if it cannot.
        revision: Counts up whenever `state` would give other answers than before.
    """

    def __init__(self, setup: ArmSetup) -> None:
        assert setup.force is not None
        self.weight, self.revision = Weight.UNKNOWN, 0
        self.has_mass = False
        self.problem: str | None = None
        self._arm, self._stream, self._key = setup.arm, setup.force, f"{setup.force_name}.payload"
        self._urdf, self._frame_id = "", ""
        self._frames: SensorFrames | None = None
        self._model: PayloadModel | None = None
        self.is_in_doubt = False
        self._borne_out = self._absent = self._present = 0
        if setup.arm.urdf:
            with suppress(ConfigError):  # whoever needs the file to move the arm reports it
                self._load(read_urdf(setup.arm.urdf))
        self._choose()

    def add_published_urdf(self, urdf: str) -> None:
        if not self._arm.urdf and urdf != self._urdf and self._arm.joints[0] in urdf:
            with suppress(ConfigError):  # a gripper's driver may publish its own
                self._load(urdf)
                self._choose()

    def set_frame_id(self, frame_id: str) -> None:
        if frame_id != self._frame_id:
            self._frame_id = frame_id
            self._choose()

    def state(self, joints: JointMotion) -> ToolState:
        if self._model is None:
            return ToolState(joints.position, np.zeros(6))
        return ToolState(joints.position, *self._model.predict(joints))

    def compare(self, read: Array, predicted: Array, weighed: Array) -> None:
        """Hold the weight against the readings. Each is a change of force since the tare, (3,).

        Args:
            read: As the sensor has it.
            predicted: As `state` has it.
            weighed: The part of that which is due to the tilt alone.
        """
        if not self.is_in_doubt:
            return
        size = float(np.linalg.norm(weighed))
        if size < _TELLING_SHARE * self._stream.max_force_n:
            self._borne_out = 0
            return
        # A driver that takes off the weight may leave the inertia in.
        inertia = predicted - weighed
        misses = np.linalg.norm([read - predicted, read, read - inertia, inertia], axis=1) / size
        with_weight, without_weight, is_calm = misses[0], min(misses[1:3]), misses[3] < _NEAR_SHARE
        self._borne_out = self._borne_out + 1 if with_weight < _BORNE_OUT_SHARE else 0
        self._absent += int(without_weight < _NEAR_SHARE and with_weight > _FAR_SHARE)
        self._present += int(without_weight > _FAR_SHARE and is_calm)
        if self._borne_out >= _AGREEING_UPDATES:
            self.weight, self.is_in_doubt = Weight.KNOWN, False
        elif self._absent >= _AGREEING_UPDATES > self._present:
            # Only at the first tilt: later on, a contact could be what cancels the weight.
            self._use(None, Weight.LEFT_TO_DRIVER)

    def _load(self, urdf: str) -> None:
        from vla_ros.kinematics.payload import SensorFrames  # only this loads Pinocchio

        self._frames, self._urdf = SensorFrames(urdf, self._arm), urdf

    def _choose(self) -> None:
        given, frames, self.problem = self._stream.payload, self._frames, None
        if given is not None and not (given.mass_kg or given.turning_bias):
            self._use(None, Weight.KNOWN)
        elif given is not None:
            self._use_config(given)
        elif self._stream.driver_compensates(self._frame_id):
            self._use(None, Weight.LEFT_TO_DRIVER)
        elif frames and (frames.is_carried(self._frame_id) or frames.is_fixed(self._frame_id)):
            self._use_urdf(frames)
        else:
            self._use(None, Weight.UNKNOWN)

    def _use_config(self, given: Payload) -> None:
        if self._frames is None:
            self.problem = f"{self._key} needs the arm's URDF: set arm.urdf, or publish it"
        else:
            frame = given.frame or self._frame_id or self._arm.tool_link
            try:
                self._use(given.model_copy(update={"frame": frame}), Weight.KNOWN)
            except ConfigError as error:
                self.problem = f"{self._key} needs a frame, which vla-ros payload finds: {error}"
        if self.problem:
            self._use(None, Weight.UNKNOWN)

    def _use_urdf(self, frames: "SensorFrames") -> None:
        from vla_ros.kinematics.payload_urdf import urdf_payload

        payload = None
        with suppress(ParseError):
            payload = urdf_payload(self._urdf, frames, self._frame_id)
        self._use(payload, Weight.CLAIMED if payload and payload.mass_kg else Weight.UNKNOWN)

    def _use(self, payload: Payload | None, weight: Weight) -> None:
        """Without a payload, the model still tells how the tool is tilted."""
        if self._frames is not None:
            from vla_ros.kinematics.payload import PayloadModel

            modelled = payload or Payload(mass_kg=0, frame=self._frames.flange)
            self._model = PayloadModel(self._frames, modelled, self._stream.acts_on_robot)
        self.has_mass = self.is_in_doubt = bool(
            payload and (payload.mass_kg or payload.turning_bias)
        )
        self.weight = weight
        self._borne_out = self._absent = self._present = 0
        self.revision += 1
