"""Routes sensor messages, serialised or not, into a timeline or into motion."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vla_ros.errors import MessageError
from vla_ros.messages import cdr
from vla_ros.messages.images import check_image, decode_image
from vla_ros.timeline import Frame, Timeline
from vla_ros.timeline.force import ForceHistory, Wrench
from vla_ros.timeline.joints import JointHistory

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
JOINT_STATE = "sensor_msgs/msg/JointState"
WRENCH = "geometry_msgs/msg/WrenchStamped"

Reader = Callable[[Any, int], None]
"""Takes a message (bytes or an object) and its arrival time in nanoseconds."""

Inputs = Mapping[str, Mapping[str, Reader]]
"""For each topic, the reader of each message type that it may have."""

ImageDecoder = Callable[[Any], NDArray[np.uint8]]


class ArmSink(Protocol):
    """Whatever listens to joints and force."""

    joints: JointHistory
    force: ForceHistory | None

    def add_joints(
        self,
        topic: str,
        stamp_ns: int,
        names: Sequence[str],
        positions: Sequence[float],
        arrival_ns: int,
    ) -> None: ...

    def add_wrench(self, stamp_ns: int, wrench: Wrench, arrival_ns: int) -> None: ...


def nanoseconds(time: Any) -> int:
    """Convert a builtin_interfaces Time or Duration."""
    return int(time.sec * 1_000_000_000 + time.nanosec)


def arm_inputs(sink: ArmSink) -> Inputs:
    """Return the readers of the joint and force topics. A bad message counts as dropped."""
    inputs = {topic: {JOINT_STATE: _joint_reader(sink, topic)} for topic in sink.joints.topics}
    if sink.force is not None:
        inputs[sink.force.name] = {WRENCH: _wrench_reader(sink, sink.force)}
    return inputs


def timeline_inputs(timeline: Timeline, decode: ImageDecoder = decode_image) -> Inputs:
    """Return the readers of every topic that the timeline's contract needs."""
    cameras = {
        topic: {
            IMAGE: _image_reader(timeline, topic, cdr.read_image, decode),
            COMPRESSED_IMAGE: _image_reader(timeline, topic, cdr.read_compressed_image, decode),
        }
        for topic in timeline.cameras
    }
    return {**cameras, **arm_inputs(timeline)}


def merged(several: Iterable[Inputs]) -> Inputs:
    """Return readers that give each message to all of those in `several` that want it."""
    inputs: dict[str, dict[str, Reader]] = {}
    for each in several:
        for topic, readers in each.items():
            known = inputs.setdefault(topic, {})
            for kind, read in readers.items():
                known[kind] = partial(_read_twice, known[kind], read) if kind in known else read
    return inputs


def _read_twice(first: Reader, second: Reader, message: Any, arrival_ns: int) -> None:
    first(message, arrival_ns)
    second(message, arrival_ns)


# Offline, the timeline and motion read each message one after the other. It is parsed once.
_parse_wrench = lru_cache(1)(cdr.read_wrench)


@cache
def _joint_parser(topic: str) -> Callable[[bytes], tuple[int, tuple[str, ...], tuple[float, ...]]]:
    return lru_cache(1)(cdr.JointStateReader())


def _joint_reader(sink: ArmSink, topic: str) -> Reader:
    parse = _joint_parser(topic)

    def read(message: Any, arrival_ns: int) -> None:
        try:
            if isinstance(message, bytes):
                stamp_ns, names, positions = parse(message)
            else:
                stamp_ns, positions = nanoseconds(message.header.stamp), tuple(message.position)
                names = cdr.named_positions(tuple(message.name), len(positions))
        except MessageError as error:
            sink.joints.drop(topic, str(error))
        else:
            sink.add_joints(topic, stamp_ns, names, positions, arrival_ns)

    return read


def _wrench_reader(sink: ArmSink, history: ForceHistory) -> Reader:
    def read(message: Any, arrival_ns: int) -> None:
        if isinstance(message, bytes):
            try:
                stamp_ns, wrench = _parse_wrench(message)
            except MessageError as error:
                history.drop(str(error))
                return
        else:
            force, torque = message.wrench.force, message.wrench.torque
            stamp_ns = nanoseconds(message.header.stamp)
            wrench = (force.x, force.y, force.z, torque.x, torque.y, torque.z)
        # Against the tare, a zero that stands for no reading would look like a load.
        if history.screen(wrench):
            sink.add_wrench(stamp_ns, wrench, arrival_ns)

    return read


def _image_reader(
    timeline: Timeline,
    topic: str,
    parse: Callable[[bytes], tuple[int, Any]],
    decode: ImageDecoder,
) -> Reader:
    def decode_naming_topic(image: Any) -> NDArray[np.uint8]:
        try:
            return decode(image)
        except MessageError as error:
            raise MessageError(f"{topic} cannot be used: {error}") from error

    def read(message: Any, arrival_ns: int) -> None:
        try:
            if isinstance(message, bytes):
                stamp_ns, image = parse(message)
            else:
                stamp_ns, image = nanoseconds(message.header.stamp), message
            check_image(image)
        except MessageError as error:
            timeline.cameras[topic].drop(str(error))
        else:
            timeline.add_frame(
                topic, stamp_ns, Frame(partial(decode_naming_topic, image)), arrival_ns
            )

    return read
