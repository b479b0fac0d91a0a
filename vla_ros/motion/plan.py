"""A path in joint space whose jerk is constant between its knots, and which ends at rest."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from vla_ros.arrays import Array

# In rad/s or m/s. A plan's tail creeps for a while, and below this it counts as rest.
_RESTING_SPEED = 0.01
# A controller's quintic over a shorter segment than this would be mostly rounding error.
_SHORTEST_SEGMENT_NS = 200_000


@dataclass(frozen=True, eq=False)
class Plan:
    """`states` is (knots, 3, joints): position, velocity and acceleration at each of `times_ns`.

    A cubic is also a quintic, so a controller that is given the knots reproduces the plan exactly.
    """

    times_ns: NDArray[np.int64]
    states: Array

    @classmethod
    def standing(cls, position: Array, now_ns: int) -> "Plan":
        """Return a plan that rests at `position`, of shape (joints,), from `now_ns` on."""
        return cls(np.array([now_ns]), np.array([[position, 0 * position, 0 * position]]))

    @classmethod
    def straight(cls, start: Array, end: Array, start_ns: int, duration_ns: int) -> "Plan":
        """Move along a straight line from rest to rest, in four segments of equal length."""
        quarter_ns = duration_ns // 4
        shares = [[0, 0, 0], [1 / 12, 1 / 4, 1 / 2], [1 / 2, 1 / 2, 0], [11 / 12, 1 / 4, -1 / 2]]
        per_second = np.array([*shares, [1, 0, 0]]) / (quarter_ns / 1e9) ** np.arange(3)
        states = per_second[:, :, None] * (end - start)
        states[:, 0] += start
        return cls(start_ns + quarter_ns * np.arange(5), states)

    @cached_property
    def _knots_ns(self) -> list[int]:
        return list(self.times_ns.tolist())

    @property
    def end_ns(self) -> int:
        return self._knots_ns[-1]

    @property
    def end_position(self) -> Array:
        return np.asarray(self.states[-1, 0])

    @cached_property
    def rest_ns(self) -> int:
        """When the arm has all but stopped for good."""
        knot = len(self.states) - 1
        while knot and max(map(abs, self.states[knot - 1, 1].tolist())) <= _RESTING_SPEED:
            knot -= 1
        return self._knots_ns[knot]

    def state_at(self, time_ns: int) -> Array:
        """Return (3, joints)."""
        knots_ns = self._knots_ns
        knot = max(bisect_right(knots_ns, time_ns) - 1, 0)
        if knot == len(knots_ns) - 1:
            return np.asarray(self.states[knot])
        start_ns, end_ns = knots_ns[knot : knot + 2]
        weights = _weights(max(time_ns - start_ns, 0) / 1e9, (end_ns - start_ns) / 1e9)
        return np.asarray(np.array(weights) @ self.states[knot : knot + 2].reshape(6, -1))

    def positions_at(self, times_ns: NDArray[np.int64]) -> Array:
        """Return (times, joints)."""
        knots = np.maximum(np.searchsorted(self.times_ns, times_ns, side="right") - 1, 0)
        following = np.minimum(knots + 1, len(self.times_ns) - 1)
        durations = (self.times_ns[following] - self.times_ns[knots])[:, None] / 1e9
        t = np.minimum(np.maximum(times_ns - self.times_ns[knots], 0)[:, None] / 1e9, durations)
        position, velocity, acceleration = self.states[knots].swapaxes(0, 1)
        jerk = (self.states[following, 2] - acceleration) / np.maximum(durations, 1e-9)
        return np.asarray(position + t * (velocity + t * (acceleration / 2 + t * jerk / 6)))

    def path(self, spacing_ns: int) -> Array:
        """Return (points, joints): the start, a point each `spacing_ns` until rest, and the end."""
        start_ns = self._knots_ns[0]
        knots_ns = tuple(time_ns - start_ns for time_ns in self._knots_ns)
        weights = _sampling(knots_ns, self.rest_ns - start_ns, spacing_ns)
        return np.asarray(weights @ self.states.reshape(3 * len(knots_ns), -1))

    def evenly(self, spacing_ns: int) -> Array:
        """Return (points, 3, joints): states from start to end, at most `spacing_ns` apart."""
        start_ns = self._knots_ns[0]
        knots_ns = tuple(time_ns - start_ns for time_ns in self._knots_ns)
        states = _even_sampling(knots_ns, spacing_ns) @ self.states.reshape(3 * len(knots_ns), -1)
        return np.asarray(states.reshape(-1, *self.states.shape[1:]))

    def cut_near(self, time_ns: int) -> int:
        """Return `time_ns`, or a knot so near to it that a cut would leave a sliver."""
        index = bisect_left(self._knots_ns, time_ns - _SHORTEST_SEGMENT_NS)
        knot_ns = self._knots_ns[min(index, len(self._knots_ns) - 1)]
        return knot_ns if abs(knot_ns - time_ns) <= _SHORTEST_SEGMENT_NS else time_ns

    def since(self, time_ns: int) -> "Plan":
        """Return the same path, with its first knot at about `time_ns`."""
        time_ns = self.cut_near(time_ns)
        later = bisect_right(self._knots_ns, time_ns)
        return Plan(
            np.array([time_ns, *self._knots_ns[later:]]),
            np.concatenate([self.state_at(time_ns)[None], self.states[later:]]),
        )

    def then(self, plan: "Plan", history_ns: int) -> "Plan":
        """Follow this path until `plan`, which starts on it. Keep `history_ns` before that."""
        start_ns = plan._knots_ns[0]
        first = max(bisect_right(self._knots_ns, start_ns - history_ns) - 1, 0)
        kept = slice(first, bisect_left(self._knots_ns, start_ns))
        return Plan(
            np.concatenate([self.times_ns[kept], plan.times_ns]),
            np.concatenate([self.states[kept], plan.states]),
        )


def straight_duration_ns(distances: Array, limits: Array) -> int:
    """Return a time in which `Plan.straight` keeps the limits, as does a single quintic.

    Args:
        distances: How far each joint may have to go.
        limits: (3, joints): velocity, acceleration and jerk.
    """
    velocity, acceleration, jerk = limits
    quarters_s = (
        distances / (2 * velocity),
        np.sqrt(distances / (2 * acceleration)),
        np.cbrt(distances / jerk),
    )
    return 4 * max(round(1e9 * float(np.max(quarters_s))), _SHORTEST_SEGMENT_NS)


def _weights(t: float, duration: float) -> list[tuple[float, ...]]:
    """Return (3, 6): the state `t` into a segment, in terms of the states at its two ends."""
    share = t / duration
    square, cubic = share * t / 2, share * t**2 / 6
    return [
        (1.0, t, t**2 / 2 - cubic, 0.0, 0.0, cubic),
        (0.0, 1.0, t - square, 0.0, 0.0, square),
        (0.0, 0.0, 1 - share, 0.0, 0.0, share),
    ]


@lru_cache(maxsize=64)
def _sampling(knots_ns: tuple[int, ...], rest_ns: int, spacing_ns: int) -> Array:
    times_ns = [0, *range(spacing_ns, rest_ns, spacing_ns), knots_ns[-1]]
    weights = np.zeros((len(times_ns), 3 * len(knots_ns)))
    for row, time_ns in zip(weights, times_ns, strict=True):
        knot = bisect_right(knots_ns, time_ns, 1, len(knots_ns) - 1) - 1
        start_ns, end_ns = knots_ns[knot : knot + 2]
        position, _, _ = _weights((time_ns - start_ns) / 1e9, (end_ns - start_ns) / 1e9)
        row[3 * knot : 3 * knot + 6] = position
    return weights


@lru_cache(maxsize=16)
def _even_sampling(knots_ns: tuple[int, ...], spacing_ns: int) -> Array:
    count = max(-(-knots_ns[-1] // spacing_ns), 2)
    weights = np.zeros((count + 1, 3, 3 * len(knots_ns)))
    for index, rows in enumerate(weights):
        time_ns = index * knots_ns[-1] // count
        knot = bisect_right(knots_ns, time_ns, 1, len(knots_ns) - 1) - 1
        start_ns, end_ns = knots_ns[knot : knot + 2]
        rows[:, 3 * knot : 3 * knot + 6] = _weights(
            (time_ns - start_ns) / 1e9, (end_ns - start_ns) / 1e9
        )
    return weights.reshape(-1, 3 * len(knots_ns))
