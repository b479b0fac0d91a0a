"""Joint positions by name, from any number of topics and publishers."""

from bisect import bisect_right
from collections.abc import Sequence
from math import isfinite

from vla_ros.config import Platform, to_ns
from vla_ros.errors import ConfigError, InputError, suggest
from vla_ros.timeline.series import Series

# Names that nobody asked for are kept to suggest in an error, up to this many for a topic.
_MAX_REMEMBERED_NAMES = 256


class JointHistory:
    """A series for each joint, because publishers split, shuffle and interleave them."""

    def __init__(self, config: Platform, names: Sequence[str], span_ns: int) -> None:
        """Raises ConfigError if no stream, or no one kind of stream, supplies a joint.

        Args:
            config: Its `joint_states` say which topic supplies which joint.
            names: The joints to keep, in the order in which `at` returns them.
            span_ns: How far before the newest sample a position may be asked for.
        """
        self.series: dict[str, Series[float]] = {}
        self._slow_lag_ns: dict[str, int] = {}
        self._topics: dict[str, list[str]] = {}
        self._by_topic: dict[str, dict[str, Series[float]]] = {}
        self._other_names: dict[str, set[str]] = {}
        streams = config.joint_states.values()
        for name in names:
            sources = [s for s in streams if name in s.joints] or [
                s for s in streams if not s.joints
            ]
            if not sources:
                raise ConfigError(f"No entry of joint_states supplies '{name}'. Add it to one.")
            first = sources[0]
            if any(source.model_copy(update={"topic": first.topic}) != first for source in sources):
                raise ConfigError(
                    f"'{name}' could come from entries of joint_states whose timing differs. "
                    "List under 'joints' which joints each entry supplies."
                )
            self._topics[name] = [source.topic for source in sources]
            lag_ns = to_ns(first.slow_lag_s or 0)
            label = f"{name} on {' or '.join(self._topics[name])}"
            self.series[name] = Series(label, first, span_ns + lag_ns + to_ns(first.stale_s))
            if lag_ns:
                self._slow_lag_ns[name] = lag_ns
            for topic in self._topics[name]:
                self._by_topic.setdefault(topic, {})[name] = self.series[name]

    @property
    def topics(self) -> list[str]:
        return list(self._by_topic)

    def add(
        self,
        topic: str,
        stamp_ns: int,
        names: Sequence[str],
        positions: Sequence[float],
        arrival_ns: int,
    ) -> None:
        wanted = self._by_topic[topic]
        for name, position in zip(names, positions, strict=True):
            series = wanted.get(name)
            if series is None:
                others = self._other_names.setdefault(topic, set())
                if len(others) < _MAX_REMEMBERED_NAMES:
                    others.add(name)
            elif isfinite(position):
                series.add(stamp_ns, position, arrival_ns)
            else:
                series.drop(f"its position is {position}")

    def drop(self, topic: str, why: str) -> None:
        """Count a message that cannot be read against every joint that it might have held."""
        for series in self._by_topic[topic].values():
            series.drop(why)

    def reached(self, time_ns: int) -> bool:
        """Whether every joint has a sample at or after `time_ns`. Slow ones are never awaited."""
        for name, series in self.series.items():
            if not series.reached(time_ns) and name not in self._slow_lag_ns:
                return False
        return True

    def at(self, time_ns: int, tolerance_ns: int) -> list[float]:
        """Return each joint's position at `time_ns`, or raise InputError."""
        return [self.position(name, time_ns, tolerance_ns) for name in self.series]

    def position(self, name: str, time_ns: int, tolerance_ns: int) -> float:
        """Return one joint's position at `time_ns`, in radians or metres.

        It is interpolated between the samples on either side, or failing that is the nearest one
        within `tolerance_ns`. A slow stream gives its last sample from `slow_lag_s` earlier.

        Raises:
            InputError: There is no such sample.
        """
        series = self.series[name]
        times, values = series.times, series.values
        if name in self._slow_lag_ns:
            read_ns = time_ns - self._slow_lag_ns[name]
            last = bisect_right(times, read_ns) - 1
            if last >= 0 and read_ns - times[last] <= series.stale_ns:
                return values[last]
        else:
            after = bisect_right(times, time_ns)
            if 0 < after < len(times) and times[after] - times[after - 1] <= series.stale_ns:
                share = (time_ns - times[after - 1]) / (times[after] - times[after - 1])
                return values[after - 1] + share * (values[after] - values[after - 1])
            nearest = series.nearest(time_ns, tolerance_ns)
            if nearest is not None:
                return values[nearest]
        raise InputError(f"{series.name} has no sample near the time of the lead camera's frame")

    def problem(self, now_ns: int) -> str | None:
        """Say which joint is missing or stale, if one is."""
        for name, series in self.series.items():
            if problem := series.problem(now_ns):
                return problem if series.report(now_ns).received else self._never_seen(name)
        return None

    def _never_seen(self, name: str) -> str:
        topics = self._topics[name]
        where = " or ".join(topics)
        others = set().union(*(self._other_names.get(topic, ()) for topic in topics))
        known = {n for topic in topics for n, s in self._by_topic[topic].items() if s.times}
        if not others | known:
            return f"no message on {where}"
        hint = suggest(name, others) if others else f"It has {', '.join(sorted(known))}."
        return (
            f"{where} has no joint '{name}'. {hint} "
            "The config and the checkpoint must use the names that the driver publishes"
        )
