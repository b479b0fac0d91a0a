"""The config's input streams."""

from typing import Literal

from pydantic import Field, field_validator

from vla_ros.schema import JointNames, Latency, Positive, Schema, Seconds, Topic

# Franka's estimate is what the robot applies to its surroundings, and is zero near a singularity.
_FRANKA_WRENCHES = ("external_wrench_in_stiffness_frame", "external_wrench_in_base_frame")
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
