"""Wrench samples, summarised over windows so that thinning frames loses no contact."""

from collections.abc import Sequence
from itertools import chain
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import ForceStream, Stream
from vla_ros.contract import ForceFeature
from vla_ros.errors import InputError
from vla_ros.timeline.series import Series

TARE_NS = 200_000_000
_NO_READING = (
    "it is exactly zero, as Franka's is near a singularity, so the force stop cannot act. Guide "
    "the arm away by hand. For a simulator without noise, set 'zero_is_invalid: false' for it"
)

Wrench = tuple[float, ...]
"""Force x, y, z in N, then torque x, y, z in N m."""


class ForceHistory(Series[Wrench]):
    """Every recent sample of the wrench, in the driver's own sign.

    Attributes:
        blind: Whether the driver's last message said that it has no reading.
    """

    def __init__(self, name: str, stream: Stream, span_ns: int) -> None:
        super().__init__(name, stream, span_ns)
        self.blind = False
        self._refuses_zero = isinstance(stream, ForceStream) and stream.refuses_zero

    def screen(self, wrench: Wrench) -> bool:
        """Return whether `wrench` is a reading. If it is not, count it as dropped."""
        self.blind = self._refuses_zero and not any(wrench)
        if self.blind:
            self.drop(_NO_READING)
        return not self.blind

    def add_wrench(self, stamp_ns: int, wrench: Wrench, arrival_ns: int) -> None:
        if not self.screen(wrench):
            return
        if isfinite(sum(wrench)):
            self.add(stamp_ns, wrench, arrival_ns)
        else:
            self.drop("its values are not finite")

    def problem(self, now_ns: int) -> str | None:
        # At once: until the last reading went stale, the arm would move with no force stop.
        if self.blind:
            return f"{self.name} cannot be used: {_NO_READING}"
        return super().problem(now_ns)

    def window(self, end_ns: int, length_ns: int) -> list[Wrench]:
        """Return the samples in (end - length, end], or raise InputError if its end has none."""
        span = self.between(end_ns - length_ns, end_ns)
        if span.start == span.stop or end_ns - self.times[span.stop - 1] > self.stale_ns:
            raise InputError(f"{self.name} has no sample at the end of the force window")
        return self.values[span]

    def tare_before(self, time_ns: int) -> Wrench:
        """Return the sensor's offset: its mean over the 0.2 s before `time_ns`."""
        return tuple(np.mean(self.window(time_ns, TARE_NS), axis=0).tolist())


class Window:
    """The samples behind one slot. They are summarised once, however often used."""

    __slots__ = ("_features", "_negate", "_tare", "samples")

    def __init__(self, samples: list[Wrench], negate: bool = False) -> None:
        self.samples, self._negate = samples, negate
        self._tare: Wrench | None = None

    def features(self, tare: Wrench, names: Sequence[ForceFeature]) -> NDArray[np.float32]:
        if tare != self._tare:
            self._features, self._tare = summarise(self.samples, tare, names, self._negate), tare
        return self._features


def summarise(
    window: Sequence[Wrench], tare: Wrench, features: Sequence[ForceFeature], negate: bool = False
) -> NDArray[np.float32]:
    """Return (features, 6) for the tared samples of one window.

    Args:
        window: The samples, in the driver's sign.
        tare: The sensor's offset, in the driver's sign too, as recordings store it.
        features: The rows to return.
        negate: Whether to reverse each sample after the tare is taken off.
    """
    samples = np.fromiter(chain.from_iterable(window), np.float64, 6 * len(window))
    axes = np.ascontiguousarray(samples.reshape(-1, 6).T) - np.array(tare)[:, None]
    if negate:
        axes = -axes
    mean = np.add.reduce(axes, axis=1) / len(window)
    errors = axes - mean[:, None]
    values = {
        "mean": mean,
        "deviation": np.sqrt(np.add.reduce(errors * errors, axis=1) / len(window)),
        "minimum": np.minimum.reduce(axes, axis=1),
        "maximum": np.maximum.reduce(axes, axis=1),
        "last": axes[:, -1],
    }
    return np.array([values[feature] for feature in features], dtype=np.float32)
