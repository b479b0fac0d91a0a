"""What a force sensor has beyond any other: a tare, and drivers that send zeros for no reading."""

import numpy as np

from vla_ros.config import ForceStream, Stream
from vla_ros.timeline.windows import SensorHistory

# A tare is the mean over this long, so that the sensor's noise averages out.
TARE_NS = 200_000_000
_NO_READING = (
    "it is exactly zero, as Franka's is near a singularity, so the force stop cannot act. Guide "
    "the arm away by hand. For a simulator without noise, set 'zero_is_invalid: false' for it"
)

Wrench = tuple[float, ...]
"""Force x, y, z in N, then torque x, y, z in N m."""


class ForceHistory(SensorHistory):
    """Every recent sample of the wrench, in the driver's own sign.

    Attributes:
        blind: Whether the driver's last message said that it has no reading.
        frame_id: That of the first message, once there has been one.
    """

    def __init__(self, name: str, stream: Stream, span_ns: int) -> None:
        super().__init__(name, stream, span_ns)
        self.blind = False
        self.frame_id: str | None = None
        self._refuses_zero = isinstance(stream, ForceStream) and stream.refuses_zero

    def screen(self, wrench: Wrench) -> bool:
        """Return whether `wrench` is a reading. If it is not, count it as dropped."""
        self.blind = self._refuses_zero and not any(wrench)
        if self.blind:
            self.drop(_NO_READING)
        return not self.blind

    def add_reading(self, stamp_ns: int, reading: Wrench, arrival_ns: int) -> None:
        if not self._refuses_zero or self.screen(reading):
            SensorHistory.add_reading(self, stamp_ns, reading, arrival_ns)

    def problem(self, now_ns: int) -> str | None:
        # At once: until the last reading went stale, the arm would move with no force stop.
        if self.blind:
            return f"{self.name} cannot be used: {_NO_READING}"
        return super().problem(now_ns)

    def tare_before(self, time_ns: int) -> Wrench:
        """Return the sensor's offset: its mean over the 0.2 s before `time_ns`."""
        return tuple(np.mean(self.window(time_ns, TARE_NS), axis=0).tolist())
