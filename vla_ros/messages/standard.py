"""Serialises and deserialises standard messages without ROS."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vla_ros.messages import cdr
from vla_ros.messages.definitions import typestore
from vla_ros.messages.inputs import IMAGE, JOINT_STATE, WRENCH
from vla_ros.messages.trajectory import Trajectory

STRING = "std_msgs/msg/String"
FLOAT_ARRAY = "std_msgs/msg/Float64MultiArray"
JOINT_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"


@dataclass(frozen=True)
class Message:
    """A serialised message on its topic, with the time at which it was sent or recorded."""

    topic: str
    type: str
    time_ns: int
    data: bytes

    def deserialise(self) -> Any:
        return typestore().deserialize_cdr(self.data, self.type)


def _new(type_name: str, *fields: Any) -> Any:
    return typestore().types[type_name](*fields)


def _header(stamp_ns: int, frame_id: str) -> Any:
    stamp = _new("builtin_interfaces/msg/Time", *divmod(stamp_ns, 1_000_000_000))
    return _new("std_msgs/msg/Header", stamp, frame_id)


def _message(topic: str, type_name: str, time_ns: int, *fields: Any) -> Message:
    data = typestore().serialize_cdr(_new(type_name, *fields), type_name)
    return Message(topic, type_name, time_ns, bytes(data))


def string(topic: str, time_ns: int, text: str) -> Message:
    return _message(topic, STRING, time_ns, text)


def float_array(topic: str, time_ns: int, values: ArrayLike) -> Message:
    layout = _new("std_msgs/msg/MultiArrayLayout", [], 0)
    return _message(topic, FLOAT_ARRAY, time_ns, layout, np.array(values, dtype=np.float64))


def joint_state(
    topic: str, time_ns: int, names: Sequence[str], positions: ArrayLike, velocities: ArrayLike = ()
) -> Message:
    doubles = (np.asarray(values, "<f8").tobytes() for values in (positions, velocities))
    return Message(topic, JOINT_STATE, time_ns, cdr.write_joint_state(time_ns, names, *doubles))


def wrench(topic: str, time_ns: int, frame_id: str, values: Sequence[float]) -> Message:
    return Message(topic, WRENCH, time_ns, cdr.write_wrench(time_ns, frame_id, values))


def rgb_image(topic: str, time_ns: int, frame_id: str, pixels: NDArray[np.uint8]) -> Message:
    height, width, _ = pixels.shape
    fields = (height, width, "rgb8", 0, 3 * width, pixels.reshape(-1))
    return _message(topic, IMAGE, time_ns, _header(time_ns, frame_id), *fields)


def joint_trajectory(topic: str, time_ns: int, trajectory: Trajectory) -> Message:
    """Serialise a trajectory. Velocities or accelerations that it lacks are left empty."""
    fields = [
        repeat(b"") if values is None else map(np.ndarray.tobytes, np.asarray(values, "<f8"))
        for values in (trajectory.positions, trajectory.velocities, trajectory.accelerations)
    ]
    points = list(zip(trajectory.times_ns.tolist(), *fields, strict=False))
    data = cdr.write_trajectory(trajectory.stamp_ns, trajectory.joints, points)
    return Message(topic, JOINT_TRAJECTORY, time_ns, data)


def prepare() -> None:
    """Have motion's serialisers built now, and not while the first command waits."""
    float_array("", 0, ())
    string("", 0, "")
