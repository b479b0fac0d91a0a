"""Where a stop would take the arm, from anywhere on a plan.

An urgent stop cannot wait to be checked, so all of a plan's stops are checked with the plan. Each
joint brakes by itself, and its path depends only on its speed and acceleration. So the planner's
own stops are tabulated once, and interpolated.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vla_ros.arrays import Array, within
from vla_ros.config.arm import Arm
from vla_ros.motion.plan import Plan
from vla_ros.motion.spline import ACCELERATION_SHARE, SplinePlanner

# Between the starts of two stops that are sampled, at most.
_START_SPACING_NS = 40_000_000
# Between the samples of one stop.
_STOP_SPACING_NS = 45_000_000
# The table has so many speeds and accelerations, from one limit to the other.
_SPEEDS, _ACCELERATIONS = 41, 13
_LAST_CELL = np.array([_SPEEDS - 2, _ACCELERATIONS - 2])
_MIDDLE = (_LAST_CELL + 1) / 2
_STRIDES = np.array([_ACCELERATIONS - 1, 1])
# A stop's samples end where no joint has further to go than this.
_STOPPED_RAD = 1e-3
# So far away that a position limit never acts.
_UNLIMITED = 1e3
# No plan has a state that is this far from being able to stop in time.
_MAX_DOUBLINGS = 3


class StopPaths:
    """The stops of `SplinePlanner(arm, length_ns)`."""

    def __init__(self, arm: Arm, length_ns: int) -> None:
        keys = ("max_velocity", "max_acceleration", "max_jerk")
        limits = np.array([arm.limit(key) for key in keys])
        table = np.array([_table(*each, length_ns) for each in limits.T.tolist()])
        # Each cell's stop is the sum of these, times 1, its two shares, and their product.
        by_speed, by_acceleration = np.diff(table, axis=1), np.diff(table, axis=2)
        terms = table, by_speed, by_acceleration, np.diff(by_speed, axis=2)
        cells = np.stack([each[:, : _SPEEDS - 1, : _ACCELERATIONS - 1] for each in terms], axis=3)
        self._terms = cells.reshape(-1, *cells.shape[3:])
        self._firsts = np.arange(len(table)) * (_SPEEDS - 1) * (_ACCELERATIONS - 1)
        self._scale = _MIDDLE / [_ranges(v, a, j, length_ns) for v, a, j in limits.T.tolist()]
        self._low, self._high = (np.array(arm.limit(f"{end}_position")) for end in ("min", "max"))

    def grid(self, plan: Plan) -> Array:
        """Return (samples, starts, joints): evenly spaced stops, each from its start to rest."""
        states = plan.evenly(_START_SPACING_NS)
        starts = states[:, 0]
        places = states[:, 1:].transpose(0, 2, 1) * self._scale + _MIDDLE
        cells = np.minimum(np.maximum(places, 0).astype(np.intp), _LAST_CELL)
        shares = places - cells
        weights = np.ones((*starts.shape, 1, 4))
        weights[..., 0, 1:3] = shares
        np.multiply(shares[..., 0], shares[..., 1], out=weights[..., 0, 3])
        terms = self._terms.take(cells @ _STRIDES + self._firsts, axis=0)
        offsets = (weights @ terms)[:, :, 0].transpose(2, 0, 1).copy()
        left = np.abs(offsets - offsets[-1]).reshape(len(offsets), -1).max(axis=1).tolist()
        count = max((i + 2 for i, rad in enumerate(left) if rad > _STOPPED_RAD), default=2)
        offsets[count - 1] = offsets[-1]
        low, high = np.minimum(self._low, starts), np.maximum(self._high, starts)
        return within(starts + offsets[:count], low, high)


stop_paths = lru_cache(maxsize=8)(StopPaths)


def _ranges(speed: float, acceleration: float, jerk: float, length_ns: int) -> tuple[float, float]:
    """Return the greatest speed and acceleration of a plan, which has to end at rest."""
    acceleration = min(ACCELERATION_SHARE * acceleration, jerk * length_ns / 1e9)
    return min(speed, acceleration * length_ns / 1e9), acceleration


@lru_cache(maxsize=64)
def _table(speed: float, acceleration: float, jerk: float, length_ns: int) -> Array:
    """Return (speeds, accelerations, samples): how far one joint has gone since its stop began."""
    shares = np.mgrid[-1 : 1 : _SPEEDS * 1j, -1 : 1 : _ACCELERATIONS * 1j].reshape(2, -1)
    starts = shares.T * _ranges(speed, acceleration, jerk, length_ns)
    times_ns = np.arange(0, length_ns + _STOP_SPACING_NS, _STOP_SPACING_NS)
    # A stop from the opposite state is the mirror image.
    limits = speed, acceleration, jerk
    half = np.array(
        [_stop(limits, length_ns, start, times_ns) for start in starts[len(starts) // 2 :]]
    )
    return np.concatenate([-half[:0:-1], half]).reshape(_SPEEDS, _ACCELERATIONS, -1)


def _stop(
    limits: tuple[float, ...], length_ns: int, start: Array, times_ns: NDArray[np.int64]
) -> Array:
    """Return (times,). The table has states from which no stop is short enough: they get longer."""
    state = np.array([[0.0], start[:1], start[1:]])
    for _ in range(_MAX_DOUBLINGS):
        if stop := _one_joint(*limits, length_ns).brake(state, 0):
            return stop.positions_at(times_ns)[:, 0]
        length_ns *= 2
    return np.asarray(start[0] * times_ns / 1e9)


@lru_cache(maxsize=8)
def _one_joint(speed: float, acceleration: float, jerk: float, length_ns: int) -> SplinePlanner:
    """The table also has states that would pass the top speed, so that limit is lifted."""
    joint = Arm.model_construct(
        joints=("joint",),
        min_position=(-_UNLIMITED,),
        max_position=(_UNLIMITED,),
        max_velocity=(2 * speed + acceleration**2 / jerk,),
        max_acceleration=(acceleration,),
        max_jerk=(jerk,),
    )
    return SplinePlanner(joint, length_ns)
