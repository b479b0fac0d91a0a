"""What has come on one input topic, kept in little memory however long it runs."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from vla_ros.config import Config, Stream
from vla_ros.diagnostics.topic_statistics import Timing
from vla_ros.messages.inputs import COMPRESSED_IMAGE, IMAGE, JOINT_STATE, WRENCH, accepts

# The least delay is kept for each interval of this length, to show a clock's jump.
_INTERVAL_NS = 500_000_000


@dataclass(frozen=True)
class Input:
    """A topic that the config names: under `key`, with any of `types`, or else any type."""

    key: str
    stream: Stream
    types: tuple[str, ...]

    @property
    def topic(self) -> str:
        return self.stream.topic

    def accepts_any(self, types: Iterable[str]) -> bool:
        return any(accepts(self.types, kind) for kind in types)


def inputs_of(config: Config) -> list[Input]:
    """Entries of `joint_states` and `sensors` may share a topic, and are then listed one by one."""
    return [
        *(Input(f"cameras.{k}", s, (IMAGE, COMPRESSED_IMAGE)) for k, s in config.cameras.items()),
        *(Input(f"joint_states.{k}", s, (JOINT_STATE,)) for k, s in config.joint_states.items()),
        *(Input(key, stream, (WRENCH,)) for key, stream in config.force_sensors.items()),
        *(Input(f"sensors.{k}", s, ()) for k, s in config.sensors.items()),
    ]


class Source:
    """The usable messages of one publisher. On a shared topic, its `joints` tell it apart."""

    def __init__(self, entry: Input, joints: tuple[str, ...] = ()) -> None:
        self.input, self.joints = entry, joints
        self.timing = Timing()
        self.first_ns = self.last_ns = 0
        self.frame_stamps_ns = array("q")
        self._least_delays_ns: dict[int, int] = defaultdict(lambda: 2**63)

    def add(self, arrival_ns: int, stamp_ns: int) -> None:
        if not self.timing.count:
            self.first_ns = arrival_ns
        self.last_ns = arrival_ns
        self.timing.add(arrival_ns, stamp_ns)
        if IMAGE in self.input.types:
            self.frame_stamps_ns.append(stamp_ns)
        if stamp_ns:
            interval, delays = arrival_ns // _INTERVAL_NS, self._least_delays_ns
            delays[interval] = min(delays[interval], arrival_ns - stamp_ns)

    @property
    def rate_hz(self) -> float | None:
        """The mean rate, which bursts do not raise. One silence longer than stale_s is left out."""
        intervals_s = self.timing.intervals.seconds()
        if intervals_s is None or self.timing.count < 3:
            return None
        count, span_s = self.timing.count - 1, (self.last_ns - self.first_ns) / 1e9
        if intervals_s["max"] > self.input.stream.stale_s:
            count, span_s = count - 1, span_s - intervals_s["max"]
        return count / span_s if span_s > 1e-6 else None

    def clock_offsets_s(self) -> Iterator[float]:
        """Yield the least delay of each second or so. A queue adds to it only briefly."""
        return (min(pair) / 1e9 for pair in pairwise(self._least_delays_ns.values()))
