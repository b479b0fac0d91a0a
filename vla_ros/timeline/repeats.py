"""Tells a sensor that is frozen from one that is still.

A driver that has lost its device often goes on publishing the last reading, with fresh stamps. A
simulator without noise, a coarse encoder and a dead band repeat readings too, and rightly. What
tells them apart is whether the sensor has shown noise.
"""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise

# Noise is looked for in this many readings in a row, which at 50 Hz is 0.3 s.
_READINGS = 15
# Noise turns round at two readings in three. A signal that drifts or settles hardly ever does.
_LEAST_REVERSALS = 4
# An encoder that flickers between two counts may well stay on one of them.
_LEAST_LEVELS = 4
# A smaller step is a simulator's rounding error.
_LEAST_STEP = 1e-6
# Well beyond the slowest update of a force sensor or encoder whose readings a driver repeats.
FROZEN_NS = 100_000_000


class RepeatWatch:
    """Looks at a stream's newest reading some tens of times a second.

    Attributes:
        noisy: Whether at least half of its columns have shown noise while the arm was at rest.
        flickers: Whether any column has, if only between two counts.
        repeated_ns: For how long its reading has been exactly the same.
    """

    def __init__(self) -> None:
        self.noisy = self.flickers = False
        self.repeated_ns = 0
        self._last: Sequence[float] | None = None
        self._before_last: Sequence[float] | None = None
        self._last_ns: int | None = None
        self._at_rest: deque[Sequence[float]] = deque(maxlen=_READINGS)

    @property
    def stopped_dead(self) -> bool:
        """Whether noise ended at full size. A simulator's ringing looks like noise, but fades."""
        pairs = zip(self._last or (), self._before_last or (), strict=False)
        return self.noisy and any(abs(last - before) > _LEAST_STEP for last, before in pairs)

    def look(self, reading: Sequence[float], time_ns: int, at_rest: bool) -> bool:
        """Return whether the reading has changed. One that was looked at before is ignored.

        Args:
            reading: The newest.
            time_ns: When it was taken.
            at_rest: Whether nothing but noise should change it now.
        """
        before_ns, self._last_ns = self._last_ns, time_ns
        if before_ns == time_ns:
            return False
        if changed := reading != self._last:
            self._before_last, self._last = self._last, reading
        # A gap in the stream, or a jump of its clock, is no time spent repeating.
        step_ns = min(max(time_ns - (before_ns or time_ns), 0), FROZEN_NS // 2)
        self.repeated_ns = 0 if changed else self.repeated_ns + step_ns
        if not at_rest:
            self._at_rest.clear()
        elif not self.noisy:
            self._at_rest.append(reading)
            if changed and len(self._at_rest) == _READINGS:
                flickering = [*filter(_flickers, zip(*self._at_rest, strict=True))]
                noisy = [values for values in flickering if len(set(values)) >= _LEAST_LEVELS]
                self.flickers |= bool(flickering)
                self.noisy = 2 * len(noisy) >= len(reading)
        return changed


class Travel:
    """How far, and for how long, an arm has moved since a sensor's reading last changed.

    Attributes:
        distance: That of the joint that has gone furthest, in rad or m.
        moving_ns: The time since the arm was first seen to have moved.
    """

    def __init__(self, least: float) -> None:
        """The arm has moved once a joint has gone further than `least`."""
        self.distance, self.moving_ns = 0.0, 0
        self._least = least
        self._origin: Sequence[float] | None = None
        self._moved_at_ns: int | None = None

    def restart(self, position: Sequence[float]) -> None:
        self.distance, self.moving_ns = 0.0, 0
        self._origin, self._moved_at_ns = position, None

    def add(self, position: Sequence[float], repeated_ns: int) -> None:
        """`repeated_ns` is for how long the reading has been the same."""
        self._origin = self._origin or position
        away = (abs(now - then) for now, then in zip(position, self._origin, strict=True))
        self.distance = max(self.distance, *away)
        if self._moved_at_ns is None and self.distance > self._least:
            self._moved_at_ns = repeated_ns
        self.moving_ns = 0 if self._moved_at_ns is None else repeated_ns - self._moved_at_ns


def frozen_text(name: str, key: str, what: str) -> str:
    """Return the reason for a hold. `key` is the stream's section of the config."""
    return (
        f"{name} is frozen: {what}. Restart its driver. If it is meant to do that, set "
        f"'may_repeat: true' under {key}"
    )


def _flickers(values: Sequence[float]) -> bool:
    steps = [after - before for before, after in pairwise(values)]
    steps = [step for step in steps if abs(step) > _LEAST_STEP]
    reversals = sum(first * second < 0 for first, second in pairwise(steps))
    return reversals >= _LEAST_REVERSALS
