"""A sensor's samples, summarised over windows so that thinning frames loses no contact."""

from collections.abc import Sequence
from itertools import chain
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import ForceFeature
from vla_ros.errors import InputError
from vla_ros.timeline.series import Series

Reading = tuple[float, ...]
"""One sample of a sensor: a value for each of its columns, in the driver's units and sign."""


class SensorHistory(Series[Reading]):
    """Every recent sample of one windowed sensor."""

    def add_reading(self, stamp_ns: int, reading: Reading, arrival_ns: int) -> None:
        """Store a sample, or count it as dropped if it cannot be used."""
        if isfinite(sum(reading)):
            self.add(stamp_ns, reading, arrival_ns)
        else:
            self.drop("its values are not finite")

    def window(self, end_ns: int, length_ns: int) -> list[Reading]:
        """Return the samples in (end - length, end], oldest first.

        Raises:
            InputError: There are none, or the last was already stale at the window's end.
        """
        span = self.between(end_ns - length_ns, end_ns)
        if span.start == span.stop or end_ns - self.times[span.stop - 1] > self.stale_ns:
            raise InputError(f"{self.name} has no sample at the end of its window")
        return self.values[span]


class Window:
    """The samples behind one slot. They are summarised once, however often used."""

    __slots__ = ("_features", "_negate", "_summary", "samples")

    def __init__(
        self, samples: list[Reading], features: Sequence[ForceFeature], negate: bool = False
    ) -> None:
        self.samples, self._features, self._negate = samples, features, negate
        self._summary: tuple[Reading | None, NDArray[np.float32]] | None = None

    def summary(self, tare: Reading | None) -> NDArray[np.float32]:
        """Return (features, columns), after taking off `tare` if there is one."""
        if self._summary is None or self._summary[0] != tare:
            self._summary = tare, summarise(self.samples, tare, self._features, self._negate)
        return self._summary[1]


def summarise(
    window: Sequence[Reading],
    tare: Reading | None,
    features: Sequence[ForceFeature],
    negate: bool = False,
) -> NDArray[np.float32]:
    """Reduce the samples of one window to a few figures for each column.

    Args:
        window: At least one sample, in the driver's sign.
        tare: The sensor's offset, in the driver's sign too, as recordings store it. None for a
            sensor that is not tared.
        features: The rows to return.
        negate: Whether to reverse each sample after the tare is taken off.

    Returns:
        (features, columns), in the sensor's units.
    """
    count, width = len(window), len(window[0])
    samples = np.fromiter(chain.from_iterable(window), np.float64, count * width)
    columns = np.ascontiguousarray(samples.reshape(count, width).T)
    if tare is not None:
        columns = columns - np.array(tare)[:, None]
    if negate:
        columns = -columns
    mean = np.add.reduce(columns, axis=1) / count
    errors = columns - mean[:, None]
    values = {
        "mean": mean,
        "deviation": np.sqrt(np.add.reduce(errors * errors, axis=1) / count),
        "minimum": np.minimum.reduce(columns, axis=1),
        "maximum": np.maximum.reduce(columns, axis=1),
        "last": columns[:, -1],
    }
    return np.array([values[feature] for feature in features], dtype=np.float32)
