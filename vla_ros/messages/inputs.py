"""Routes sensor messages, serialised or not, into a timeline or into motion."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Platform, SensorStream
from vla_ros.errors import MessageError
from vla_ros.messages import cdr
from vla_ros.messages.fields import FieldReader
from vla_ros.messages.images import check_image, decode_image
from vla_ros.messages.video import VideoDecoder
from vla_ros.messages.video_packets import video_codec
from vla_ros.timeline import Frame, Timeline
from vla_ros.timeline.force import ForceHistory, Wrench
from vla_ros.timeline.joints import JointHistory
from vla_ros.timeline.sensors import WindowedSensor

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
JOINT_STATE = "sensor_msgs/msg/JointState"
WRENCH = "geometry_msgs/msg/WrenchStamped"
# Those that `cdr` reads, with no need of a definition.
OWN_INPUT_TYPES = (IMAGE, COMPRESSED_IMAGE, JOINT_STATE, WRENCH)

Reader = Callable[[Any, int], None]
"""Takes a message (bytes or an object) and its arrival time in nanoseconds."""

Inputs = Mapping[str, Mapping[str, Reader]]
"""For each topic, the reader of each message type that it may have, or an `AnyType`."""

ImageDecoder = Callable[[Any], NDArray[np.uint8]]


class AnyType(Mapping[str, Reader]):
    """The readers of a topic that may have any type. It lists none, and makes each on request."""

    def __init__(self, make: Callable[[str], Reader]) -> None:
        self._make = cache(make)

    def __getitem__(self, type_name: str) -> Reader:
        return self._make(type_name)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def accepts(types: Collection[str], type_name: str) -> bool:
    """Whether a topic that may have `types` may have this one. To list none is to allow any."""
    return not types or type_name in types


def input_types(config: Platform) -> dict[str, tuple[str, ...]]:
    """Return the types that each of the config's input topics may have, as `accepts` takes them."""
    types: dict[str, tuple[str, ...]] = {
        **{stream.topic: (IMAGE, COMPRESSED_IMAGE) for stream in config.cameras.values()},
        **{stream.topic: (JOINT_STATE,) for stream in config.joint_states.values()},
        **{stream.topic: (WRENCH,) for stream in config.force_sensors.values()},
    }
    return types | {s.topic: () for s in config.sensors.values() if s.topic not in types}


class JointSink(Protocol):
    """Whatever listens to joint states."""

    joints: JointHistory

    def add_joints(
        self,
        topic: str,
        stamp_ns: int,
        names: Sequence[str],
        positions: Sequence[float],
        arrival_ns: int,
    ) -> None: ...


class ArmSink(JointSink, Protocol):
    """Whatever listens to one arm's joints and force."""

    force: ForceHistory | None

    def add_wrench(self, stamp_ns: int, wrench: Wrench, arrival_ns: int) -> None: ...


def nanoseconds(time: Any) -> int:
    """Convert a builtin_interfaces Time or Duration."""
    return int(time.sec * 1_000_000_000 + time.nanosec)


def joint_inputs(sink: JointSink) -> Inputs:
    """Return the readers of the joint topics. A bad message counts as dropped."""
    return {topic: {JOINT_STATE: _joint_reader(sink, topic)} for topic in sink.joints.topics}


def arm_inputs(sink: ArmSink) -> Inputs:
    """Return the readers of one arm's joint and force topics. A bad message counts as dropped."""
    if sink.force is None:
        return joint_inputs(sink)
    read = _wrench_reader(sink.add_wrench, sink.force)
    return {**joint_inputs(sink), sink.force.name: {WRENCH: read}}


def timeline_inputs(
    timeline: Timeline,
    decode: ImageDecoder = decode_image,
    definitions: Mapping[str, str] | None = None,
) -> Inputs:
    """Return the readers of every topic that the timeline's contract needs.

    Args:
        timeline: Is given each sample. A bad message is counted as dropped from its stream.
        decode: Turns a still image into (height, width, 3) RGB, once its pixels are needed.
        definitions: A bag's own definitions of its message types, by their names.
    """
    cameras = {
        topic: {
            IMAGE: _image_reader(timeline, topic, cdr.read_image, decode),
            COMPRESSED_IMAGE: _image_reader(timeline, topic, cdr.read_compressed_image, decode),
        }
        for topic in timeline.cameras
    }
    definitions = {} if definitions is None else definitions
    several: list[Inputs] = [cameras, joint_inputs(timeline)]
    for name, sensor in timeline.sensors.items():
        readers: Mapping[str, Reader]
        if name in timeline.forces:
            add = partial(timeline.add_sample, name)
            readers = {WRENCH: _wrench_reader(add, timeline.forces[name])}
        else:
            readers = AnyType(partial(_field_reader, timeline, sensor, definitions))
        several.append({sensor.stream.topic: readers})
    return merged(several)


def merged(several: Iterable[Inputs]) -> Inputs:
    """Return readers that give each message to all of those in `several` that want it."""
    inputs: dict[str, Mapping[str, Reader]] = {}
    for each in several:
        for topic, readers in each.items():
            inputs[topic] = _both(inputs[topic], readers) if topic in inputs else readers
    return inputs


def wrapped(
    readers: Mapping[str, Reader], wrap: Callable[[str, Reader], Reader]
) -> Mapping[str, Reader]:
    """Return one topic's readers, each replaced by what `wrap` makes of its type and of it."""
    if not readers:
        return AnyType(lambda kind: wrap(kind, readers[kind]))
    return {kind: wrap(kind, read) for kind, read in readers.items()}


def _both(first: Mapping[str, Reader], second: Mapping[str, Reader]) -> Mapping[str, Reader]:
    def reader(kind: str) -> Reader:
        one, *other = (readers[kind] for readers in (first, second) if accepts(readers, kind))
        return partial(_read_twice, one, other[0]) if other else one

    kinds = [*first, *second]
    return {kind: reader(kind) for kind in kinds} if kinds else AnyType(reader)


def _read_twice(first: Reader, second: Reader, message: Any, arrival_ns: int) -> None:
    first(message, arrival_ns)
    second(message, arrival_ns)


# Offline, the timeline and motion read each message one after the other. It is parsed once.
_parse_wrench = lru_cache(1)(cdr.read_wrench)


@cache
def _joint_parser(topic: str) -> Callable[[bytes], tuple[int, tuple[str, ...], tuple[float, ...]]]:
    return lru_cache(1)(cdr.JointStateReader())


def _joint_reader(sink: JointSink, topic: str) -> Reader:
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


def _wrench_reader(add: Callable[[int, Wrench, int], None], history: ForceHistory) -> Reader:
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
        if history.frame_id is None:
            raw = isinstance(message, bytes)
            frame_id = cdr.read_frame_id(message) if raw else message.header.frame_id
            history.frame_id = frame_id.removeprefix("/")
        # Against the tare, a zero that stands for no reading would look like a load.
        if history.screen(wrench):
            add(stamp_ns, wrench, arrival_ns)

    return read


def _field_reader(
    timeline: Timeline, sensor: WindowedSensor, definitions: Mapping[str, str], type_name: str
) -> Reader:
    name, columns, history = sensor.wanted.name, sensor.wanted.columns, sensor.history
    assert isinstance(sensor.stream, SensorStream)
    try:
        field = FieldReader(sensor.stream, type_name, definitions.get(type_name))
    except MessageError as error:
        why = str(error)
        return lambda message, arrival_ns: history.drop(why)

    def read(message: Any, arrival_ns: int) -> None:
        try:
            stamp_ns, reading = field.read(message, columns)
        except MessageError as error:
            history.drop(str(error))
            return
        if reading is not None:
            timeline.add_sample(
                name, arrival_ns if stamp_ns is None else stamp_ns, reading, arrival_ns
            )

    return read


def _image_reader(
    timeline: Timeline,
    topic: str,
    parse: Callable[[bytes], tuple[int, Any]],
    decode: ImageDecoder,
) -> Reader:
    video = VideoDecoder()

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
            if video_codec(image):
                frames = video.add(image, stamp_ns, arrival_ns)
            else:
                check_image(image)
                frames = [(stamp_ns, Frame(partial(decode_naming_topic, image), image.data))]
        except MessageError as error:
            timeline.cameras[topic].drop(str(error))
        else:
            for taken_ns, frame in frames:
                timeline.add_frame(topic, taken_ns, frame, arrival_ns)

    return read
