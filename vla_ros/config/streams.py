"""The config's input streams."""

from math import tau
from typing import Literal

from pydantic import Field, field_validator, model_validator

from vla_ros.schema import JointNames, Latency, Number, Positive, Schema, Seconds, Topic

# Franka's estimate is what the robot applies to its surroundings, and is zero near a singularity.
_FRANKA_WRENCHES = ("external_wrench_in_stiffness_frame", "external_wrench_in_base_frame")
# The frame of a UR's wrench, after any prefix. The robot takes off the payload that is set on it.
_UR_FRAME = "tool0_controller"
# No tool's centre is further from its sensor.
_MAX_CENTER_M = 2.0
_STALE = "The age of the newest sample at which the arm is held, in seconds."


class Stream(Schema):
    """A sensor topic, and how to tell the time of its samples."""

    topic: Topic = Field(description="The topic. Its type and QoS are taken from the publishers.")
    stamp: Literal["header", "arrival"] = Field(
        default="header",
        description="What times a sample. arrival suits stamps that are zero or on another clock.",
    )
    latency_s: Latency = Field(
        default=0.0, description="How long before its stamp a sample was taken, in seconds."
    )
    stale_s: Seconds = Field(default=0.25, description=_STALE)
    may_repeat: bool = Field(
        default=False, description="Never take readings that repeat exactly for a frozen sensor."
    )


class CameraStream(Stream):
    stale_s: Seconds = Field(default=0.5, description=_STALE)


class JointStream(Stream):
    """Without `joints`, a stream supplies every joint that no other stream lists."""

    joints: JointNames = Field(
        default=(), description="The joints that it supplies. Empty means all the others."
    )
    slow_lag_s: Seconds | None = Field(
        default=None,
        description="Never wait for this stream, and read its last value this many seconds before "
        "the frame. Give a little over its period.",
    )


class SensorStream(Stream):
    """Numbers from a message of any type. One that has no header is timed by its arrival."""

    field: str = Field(
        default="data",
        description="The number, array or part of the message to read, such as effort or "
        "wrench.force.",
    )
    joints: JointNames = Field(
        default=(),
        description="For a JointState, the joints to read. Empty means those of the arms, or all "
        "of the message's if it has none of them.",
    )

    @field_validator("field")
    @classmethod
    def _is_dotted_path(cls, field: str) -> str:
        if not all(part.isidentifier() for part in field.split(".")):
            raise ValueError(f"'{field}' is not a message's field: give names between dots")
        return field


class Payload(Schema):
    """What the force sensor feels of its tool, as `vla-ros payload` prints it."""

    mass_kg: Number = Field(
        ge=0,
        le=1000,
        description="The mass whose weight is in the readings. 0 if the driver takes it all off.",
    )
    center_m: tuple[Number, ...] = Field(
        default=(0.0, 0.0, 0.0),
        min_length=3,
        max_length=3,
        description="Its centre, from the sensor and in the sensor's axes.",
    )
    frame: str = Field(
        default="",
        description="The URDF link in whose axes the wrench is given. By default its frame_id. "
        "For a link that does not move, the sensor's axes are those of the arm's last link.",
    )
    rpy: tuple[Number, ...] = Field(
        default=(0.0, 0.0, 0.0),
        min_length=3,
        max_length=3,
        description="How the sensor is turned against that link, as in a URDF.",
    )
    down: tuple[Number, ...] = Field(
        default=(),
        description="Gravity's x, y and z in arm.base_link. By default the URDF's root is level.",
    )
    reversed: bool = Field(
        default=False, description="Whether the weight shows with the sign opposite to acts_on's."
    )
    turning_bias: tuple[Number, ...] = Field(
        default=(),
        description="For a wrench in axes that do not move: the sensor's bias in its own axes, "
        "three forces and three torques.",
    )

    @model_validator(mode="after")
    def _plausible(self) -> "Payload":
        if self.down and (len(self.down) != 3 or not any(self.down)):
            raise ValueError("down must be a direction, such as [0.0, 0.0, -1.0]")
        if len(self.turning_bias) not in (0, 6):
            raise ValueError("turning_bias must be three forces and three torques")
        if max(map(abs, self.center_m)) > _MAX_CENTER_M:
            raise ValueError(f"center_m is over {_MAX_CENTER_M:g} m from the sensor. Is it in mm?")
        if max(map(abs, self.rpy)) > tau:
            raise ValueError("rpy is over a whole turn. Is it in degrees?")
        return self


class ForceStream(Stream):
    """Without `acts_on` or `zero_is_invalid`, the topic's name says which driver it is."""

    max_force_n: Positive = Field(description="The force after tare that latches a fault, in N.")
    max_torque_nm: Positive = Field(
        description="The torque after tare that latches a fault, in N m."
    )
    acts_on: Literal["robot", "environment"] | None = Field(
        default=None,
        description="robot if the driver publishes what the surroundings apply to the tool, "
        "environment for the reverse. By default the topic's name decides.",
    )
    zero_is_invalid: bool | None = Field(
        default=None,
        description="Whether six exact zeros mean no reading. By default the topic's name decides.",
    )
    payload: Payload | None = Field(
        default=None,
        description="The tool's weight, from vla-ros payload. By default, the URDF's inertias.",
    )

    def driver_compensates(self, frame_id: str) -> bool:
        """Whether it is the wrench of a robot that takes off the tool's weight by itself."""
        return self._is_frankas or frame_id.endswith(_UR_FRAME)

    @property
    def acts_on_robot(self) -> bool:
        """Whether the wrench is what the surroundings apply to the robot, and not the reverse."""
        return self.acts_on == "robot" if self.acts_on else not self._is_frankas

    @property
    def refuses_zero(self) -> bool:
        """Whether six exact zeros mean that the driver has no reading."""
        return self._is_frankas if self.zero_is_invalid is None else self.zero_is_invalid

    @property
    def _is_frankas(self) -> bool:
        return self.topic.rpartition("/")[2] in _FRANKA_WRENCHES
