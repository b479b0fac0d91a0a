"""The config's input streams."""

from typing import Literal

from vla_ros.schema import JointNames, Latency, Positive, Schema, Seconds, Topic

# Franka's estimate is what the robot applies to its surroundings, and is zero near a singularity.
_FRANKA_WRENCHES = ("external_wrench_in_stiffness_frame", "external_wrench_in_base_frame")


class Stream(Schema):
    """A sensor topic, and how to tell the time of its samples."""

    topic: Topic
    stamp: Literal["header", "arrival"] = "header"
    latency_s: Latency = 0.0
    stale_s: Seconds = 0.25


class CameraStream(Stream):
    stale_s: Seconds = 0.5


class JointStream(Stream):
    """Without `joints`, a stream supplies every joint that no other stream lists."""

    joints: JointNames = ()
    slow_lag_s: Seconds | None = None


class ForceStream(Stream):
    """Without `acts_on` or `zero_is_invalid`, the topic's name says which driver it is."""

    max_force_n: Positive
    max_torque_nm: Positive
    acts_on: Literal["robot", "environment"] | None = None
    zero_is_invalid: bool | None = None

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
