"""One windowed sensor, as a contract reads it from a robot's stream."""

from collections.abc import Iterable
from contextlib import suppress

from vla_ros.config import ForceStream, SensorStream
from vla_ros.contract import Sensor
from vla_ros.errors import InputError
from vla_ros.timeline.force import TARE_NS, ForceHistory
from vla_ros.timeline.windows import SensorHistory, Window


class WindowedSensor:
    """Keeps a sensor's samples, and cuts from them the window behind a slot.

    Attributes:
        wanted: What the contract asks of the sensor.
        stream: Where the config says that it is.
        history: Its recent samples.
    """

    def __init__(
        self, wanted: Sensor, stream: ForceStream | SensorStream, window_ns: int, span_ns: int
    ) -> None:
        """`span_ns` is how far back a slot's aim may lie when its window is asked for."""
        self.wanted, self.stream = wanted, stream
        self._window_ns, self._lookahead_ns = window_ns, wanted.lookahead_ns
        self._negate = False
        self.history: SensorHistory
        if isinstance(stream, ForceStream):
            self.history = ForceHistory(stream.topic, stream, span_ns + max(window_ns, TARE_NS))
            self._negate = bool(wanted.acts_on) and not stream.acts_on_robot
        else:
            name = f"sensors.{wanted.name} on {stream.topic}"
            self.history = SensorHistory(name, stream, span_ns + window_ns)
        self._drafted: dict[int, Window] = {}

    def reached(self, aim_ns: int) -> bool:
        """Whether the window for this aim is whole: a sample at or after its end has come."""
        return self.history.reached(aim_ns + self._lookahead_ns)

    def window(self, aim_ns: int) -> Window:
        """Return the window behind a slot, or raise InputError if it has no recent sample."""
        samples = self.history.window(aim_ns + self._lookahead_ns, self._window_ns)
        drafted = self._drafted.get(aim_ns)
        if drafted and drafted.samples == samples:
            return drafted
        return Window(samples, self.wanted.features, self._negate)

    def draft(self, aims_ns: Iterable[int]) -> list[Window]:
        """Return the windows that are whole already, for a caller who will summarise them early.

        `window` then gives the same objects again, unless a late sample has changed them.
        """
        windows = {}
        for aim_ns in filter(self.reached, aims_ns):
            with suppress(InputError):
                windows[aim_ns] = self.window(aim_ns)
        self._drafted = windows
        return list(windows.values())
