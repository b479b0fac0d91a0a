"""What a topic's messages are like, from a bag or live, in bounded memory."""

import io
import random
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import PIL.Image

from vla_ros.errors import MessageError
from vla_ros.messages import cdr
from vla_ros.messages.definitions import typestore
from vla_ros.messages.images import check_image
from vla_ros.messages.inputs import COMPRESSED_IMAGE, IMAGE, JOINT_STATE, WRENCH
from vla_ros.messages.standard import Message

# How many intervals and delays are kept for their percentiles, however long the bag is.
_SAMPLES = 4096
# How many image formats, or sets of joint names, are told apart on one topic.
_MAX_VARIANTS = 16


class Spread:
    """Durations: exact extremes, and the median of a seeded sample that is exact up to 4096."""

    def __init__(self) -> None:
        self.count = self._least_ns = self._most_ns = 0
        self._sample: list[int] = []
        self._random = random.Random(0).random

    def add(self, duration_ns: int) -> None:
        if duration_ns < self._least_ns or not self.count:
            self._least_ns = duration_ns
        if duration_ns > self._most_ns or not self.count:
            self._most_ns = duration_ns
        self.count += 1
        if self.count <= _SAMPLES:
            self._sample.append(duration_ns)
        elif (slot := int(self._random() * self.count)) < _SAMPLES:
            self._sample[slot] = duration_ns

    def seconds(self) -> dict[str, float] | None:
        if not self.count:
            return None
        values = {"min": self._least_ns, "median": median(self._sample), "max": self._most_ns}
        return {key: value / 1e9 for key, value in values.items()}


@dataclass
class Timing:
    """When messages arrived. A delay is the arrival time less the stamp, where that is not zero."""

    count: int = 0
    intervals: Spread = field(default_factory=Spread)
    delays: Spread = field(default_factory=Spread)
    zero_stamps: int = 0
    stuck_stamps: int = 0  # no later than the stamp before
    _arrival_ns: int = 0
    _stamp_ns: int = 0

    def add(self, arrival_ns: int, stamp_ns: int | None) -> None:
        if self.count:
            self.intervals.add(arrival_ns - self._arrival_ns)
        if stamp_ns == 0:
            self.zero_stamps += 1
        elif stamp_ns is not None:
            self.stuck_stamps += bool(self.delays.count) and stamp_ns <= self._stamp_ns
            self.delays.add(arrival_ns - stamp_ns)
            self._stamp_ns = stamp_ns
        self.count += 1
        self._arrival_ns = arrival_ns

    @property
    def rate_hz(self) -> float | None:
        """One over the median interval, which a pause does not lower."""
        intervals_s = self.intervals.seconds()
        return 1 / intervals_s["median"] if intervals_s and intervals_s["median"] > 0 else None


@dataclass(frozen=True)
class ImageKind:
    """`encoding` is a CompressedImage's format. A size that cannot be told is 0 by 0."""

    encoding: str
    width: int
    height: int


class TopicStatistics:
    """Is given one topic's messages, in the order of their arrival."""

    def __init__(self, topic: str, type_name: str) -> None:
        self.topic, self.type = topic, type_name
        self.timing = Timing()
        self.images: list[ImageKind] = []
        # Several publishers may share a joint topic, each with its own names and its own timing.
        self.joint_groups: dict[frozenset[str], tuple[tuple[str, ...], Timing]] = {}
        self.unusable = 0
        self.why_unusable = ""
        self._read_joints = cdr.JointStateReader()
        _, fields = typestore().fielddefs.get(type_name, ([], []))
        self._stamped = bool(fields) and fields[0][1][1] == "std_msgs/msg/Header"

    def add(self, message: Message) -> None:
        stamp_ns = cdr.leading_time_ns(message.data) if self._stamped else None
        self.timing.add(message.time_ns, stamp_ns)
        try:
            self._look_inside(message)
        except MessageError as error:
            self.unusable += 1
            self.why_unusable = self.why_unusable or str(error)

    @property
    def joints(self) -> list[str]:
        return list({name: None for names, _ in self.joint_groups.values() for name in names})

    def figures(self) -> dict[str, Any]:
        """Return plain values for JSON."""
        timing, intervals_s = self.timing, self.timing.intervals.seconds()
        sources = [group for _, group in self.joint_groups.values()] or [timing]
        return {
            "topic": self.topic,
            "type": self.type,
            "count": timing.count,
            "rate_hz": timing.rate_hz,
            "max_gap_s": intervals_s["max"] if intervals_s else None,
            "stamp_delay_s": timing.delays.seconds(),
            "zero_stamps": timing.zero_stamps,
            "stuck_stamps": sum(source.stuck_stamps for source in sources),
            "joints": self.joints,
            "images": [vars(kind) for kind in self.images],
            "unusable": self.unusable,
            "why_unusable": self.why_unusable,
        }

    def _look_inside(self, message: Message) -> None:
        if self.type == JOINT_STATE:
            stamp_ns, names, _ = self._read_joints(message.data)
            key = frozenset(names)
            if names and key not in self.joint_groups and len(self.joint_groups) < _MAX_VARIANTS:
                self.joint_groups[key] = (names, Timing())
            if key in self.joint_groups:
                self.joint_groups[key][1].add(message.time_ns, stamp_ns)
        elif self.type == WRENCH:
            cdr.read_wrench(message.data)
        elif self.type == IMAGE:
            _, image = cdr.read_image(message.data)
            self._saw(ImageKind(image.encoding, image.width, image.height))
            check_image(image)
        elif self.type == COMPRESSED_IMAGE:
            _, file = cdr.read_compressed_image(message.data)
            size = _size(file)
            self._saw(ImageKind(file.format.strip(), *size))
            check_image(file)
            if not all(size):
                raise MessageError(f"the data of a '{file.format}' image is not JPEG, PNG or TIFF")

    def _saw(self, kind: ImageKind) -> None:
        if kind not in self.images and len(self.images) < _MAX_VARIANTS:
            self.images.append(kind)


def _size(file: cdr.CompressedImage) -> tuple[int, int]:
    # compressed_depth_image_transport puts twelve bytes of its own before the PNG.
    data = file.data[12:] if "compressedDepth" in file.format else file.data
    try:
        return PIL.Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "TIFF"]).size
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        return 0, 0
