"""Reads and writes the frequent sensor messages and commands in their serialised form (CDR).

Joints and force arrive up to a thousand times a second, and most images are never looked at.
Building a message object for each would cost more than all the rest of the input side.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from vla_ros.errors import MessageError
from vla_ros.timeline.force import Wrench

# Each pair is indexed by the second byte of the message: 0 for big-endian, 1 for little.
_HEADER = (struct.Struct(">iII"), struct.Struct("<iII"))
_COUNT = (struct.Struct(">I"), struct.Struct("<I"))
_WRENCH = (struct.Struct(">6d"), struct.Struct("<6d"))
_DURATION = (struct.Struct(">iI"), struct.Struct("<iI"))
# Three arrays of no elements, each of which is only its count.
_THREE_EMPTY = bytes(12)
_MALFORMED = (struct.error, IndexError, UnicodeDecodeError)


def leading_time_ns(data: bytes) -> int | None:
    """Return the time that a Clock or a message with a header begins with, if it is long enough."""
    if data[:2] not in (b"\0\0", b"\0\1") or len(data) < 4 + _DURATION[0].size:
        return None
    seconds, nanoseconds = _DURATION[data[1]].unpack_from(data, 4)
    return int(seconds * 1_000_000_000 + nanoseconds)


@dataclass(frozen=True)
class Image:
    """The fields of sensor_msgs/Image, with `data` as a view into the message."""

    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: memoryview


@dataclass(frozen=True)
class CompressedImage:
    format: str
    data: memoryview


class _Cursor:
    """Reads fields in order. Alignment counts from the end of the four-byte preamble."""

    def __init__(self, data: bytes) -> None:
        self.data = memoryview(data)
        seconds, nanoseconds, frame_id_length = _HEADER[data[1]].unpack_from(data, 4)
        self.stamp_ns: int = seconds * 1_000_000_000 + nanoseconds
        self.offset: int = 16 + frame_id_length

    def count(self) -> int:
        self.offset += -self.offset % 4 + 4
        value: int = _COUNT[self.data[1]].unpack_from(self.data, self.offset - 4)[0]
        return value

    def take(self, length: int) -> memoryview:
        self.offset += length
        if self.offset > len(self.data):
            raise IndexError("a field runs past its end")
        return self.data[self.offset - length : self.offset]

    def text(self) -> str:
        return str(self.take(self.count())[:-1], "utf-8")

    def texts(self) -> tuple[str, ...]:
        return tuple(self.text() for _ in range(self.count()))

    def doubles(self) -> tuple[float, ...]:
        if count := self.count():
            self.offset += (4 - self.offset) % 8
        return struct.unpack(f"{'><'[self.data[1]]}{count}d", self.take(8 * count))


def read_wrench(data: bytes) -> tuple[int, Wrench]:
    """Return the stamp and the six values of a geometry_msgs/WrenchStamped."""
    try:
        seconds, nanoseconds, frame_id_length = _HEADER[data[1]].unpack_from(data, 4)
        # After 12 bytes of header and the frame id, at a multiple of 8 from the preamble's end.
        offset = (frame_id_length + 19) // 8 * 8 + 4
        return seconds * 1_000_000_000 + nanoseconds, _WRENCH[data[1]].unpack_from(data, offset)
    except _MALFORMED as error:
        raise MessageError(f"the message is not a WrenchStamped ({error})") from error


def read_frame_id(data: bytes) -> str:
    """Return the frame of a message whose header has been read already."""
    length = _HEADER[data[1]].unpack_from(data, 4)[2]
    return data[16 : 15 + length].decode(errors="replace")


def read_trajectory(data: bytes) -> tuple[int, tuple[str, ...], list[tuple[int, Sequence[float]]]]:
    """Return a trajectory_msgs/JointTrajectory's stamp, joints, and points' times and positions."""
    try:
        cursor = _Cursor(data)
        joints = cursor.texts()
        points: list[tuple[int, Sequence[float]]] = []
        for _ in range(cursor.count()):
            positions = cursor.doubles()
            # Positions alone, as in every action chunk, are followed by three empty arrays.
            if data.startswith(_THREE_EMPTY, cursor.offset):
                cursor.offset += len(_THREE_EMPTY)
            else:
                for _ in range(3):
                    cursor.doubles()
            seconds, nanoseconds = _DURATION[data[1]].unpack(cursor.take(8))
            points.append((seconds * 1_000_000_000 + nanoseconds, positions))
    except _MALFORMED as error:
        raise MessageError(f"the message is not a JointTrajectory ({error})") from error
    return cursor.stamp_ns, joints, points


def write_trajectory(
    stamp_ns: int, joints: Sequence[str], points: Sequence[tuple[int, bytes, bytes, bytes]]
) -> bytes:
    """Return a trajectory_msgs/JointTrajectory. It is on the path of every stop, so must be quick.

    Args:
        stamp_ns: The time from which the points' times count.
        joints: The names, in the order of each point's values.
        points: For each, its time in nanoseconds, and then its positions, velocities and
            accelerations as little-endian doubles.
    """
    data = _write_header(stamp_ns, "") + _write_names(tuple(joints)) + _COUNT[1].pack(len(points))
    for due_ns, *fields in points:
        _append_arrays(data, *fields, b"")
        data += _DURATION[1].pack(*divmod(due_ns, 1_000_000_000))
    return bytes(data)


def write_joint_state(
    stamp_ns: int, joints: Sequence[str], positions: bytes, velocities: bytes
) -> bytes:
    """Return a sensor_msgs/JointState, from little-endian doubles."""
    data = _write_header(stamp_ns, "") + _write_names(tuple(joints))
    _append_arrays(data, positions, velocities, b"")
    return bytes(data)


def write_wrench(stamp_ns: int, frame_id: str, wrench: Sequence[float]) -> bytes:
    data = _write_header(stamp_ns, frame_id)
    return bytes(data + bytes((len(data) - 4) % 8) + _WRENCH[1].pack(*wrench))


def _write_header(stamp_ns: int, frame_id: str) -> bytearray:
    stamp = _DURATION[1].pack(*divmod(stamp_ns, 1_000_000_000))
    return bytearray(b"\0\1\0\0" + stamp + _write_text(frame_id))


def _write_text(text: str) -> bytes:
    """Return the string, padded for a count to follow."""
    encoded = text.encode()
    return _COUNT[1].pack(len(encoded) + 1) + encoded + bytes(4 - len(encoded) % 4)


@lru_cache(maxsize=16)
def _write_names(names: tuple[str, ...]) -> bytes:
    return _COUNT[1].pack(len(names)) + b"".join(map(_write_text, names))


def _append_arrays(data: bytearray, *arrays: bytes) -> None:
    for doubles in arrays:
        data += _COUNT[1].pack(len(doubles) // 8)
        if doubles:
            data += bytes((len(data) - 4) % 8) + doubles


class JointStateReader:
    """Reads sensor_msgs/JointState. A publisher repeats its names, so they are parsed once."""

    def __init__(self) -> None:
        # For each recent publisher: its bytes from the frame id up to the positions, the names in
        # those bytes, and the format that unpacks its positions.
        self._layouts: list[tuple[bytes, tuple[str, ...], struct.Struct]] = []

    def __call__(self, data: bytes) -> tuple[int, tuple[str, ...], tuple[float, ...]]:
        """Return the stamp, the names and the positions."""
        try:
            for layout in self._layouts:
                if data.startswith(layout[0], 12):
                    break
            else:
                layout = self._parse_layout(data)
                self._layouts = [layout, *self._layouts[:7]]
            seconds, nanoseconds, _ = _HEADER[data[1]].unpack_from(data, 4)
            return seconds * 1_000_000_000 + nanoseconds, layout[1], layout[2].unpack_from(data)
        except _MALFORMED as error:
            raise MessageError(f"the message is not a JointState ({error})") from error

    @staticmethod
    def _parse_layout(data: bytes) -> tuple[bytes, tuple[str, ...], struct.Struct]:
        cursor = _Cursor(data)
        names = named_positions(cursor.texts(), cursor.count())
        start = cursor.offset + (4 - cursor.offset) % 8 if names else 0
        positions = struct.Struct(f"{'><'[data[1]]}{start}x{len(names)}d")
        return data[12 : cursor.offset], names, positions


def named_positions(names: tuple[str, ...], positions: int) -> tuple[str, ...]:
    """Return the names of a JointState that have a position: all of them, or none."""
    if positions not in (0, len(names)):
        raise MessageError(f"the message has {len(names)} joint names but {positions} positions")
    return names[:positions]


def read_image(data: bytes) -> tuple[int, Image]:
    try:
        cursor = _Cursor(data)
        height, width, encoding = cursor.count(), cursor.count(), cursor.text()
        big_endian, step = cursor.take(1)[0], cursor.count()
        pixels = cursor.take(cursor.count())
    except _MALFORMED as error:
        raise MessageError(f"the message is not an Image ({error})") from error
    return cursor.stamp_ns, Image(height, width, encoding, big_endian, step, pixels)


def read_compressed_image(data: bytes) -> tuple[int, CompressedImage]:
    try:
        cursor = _Cursor(data)
        return cursor.stamp_ns, CompressedImage(cursor.text(), cursor.take(cursor.count()))
    except _MALFORMED as error:
        raise MessageError(f"the message is not a CompressedImage ({error})") from error
