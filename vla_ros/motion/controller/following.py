"""Tells from the joint states alone whether the controller may have missed a plan.

This stands in where `controller_state` cannot be heard. It learns how the arm lags its commands,
as a weighted sum of delayed copies of them, and looks for an earlier plan that explains the arm's
motion where the last one does not. It sees a missed plan only once the two are well apart.
"""

from collections.abc import Sequence

import numpy as np

from vla_ros.arrays import Array
from vla_ros.motion.plan import Plan

# Motion over a window is compared, not position, so that an arm's sag does not count.
WINDOW_NS = 60_000_000
# The lags that an arm may have, from 10 ms early (by its stamps) to 190 ms late.
_DELAYS_NS = np.arange(-10, 200, 10) * 1_000_000
# The ends and then the starts of the window, at each of those lags.
_TIMES_NS = np.concatenate([-_DELAYS_NS, -_DELAYS_NS - WINDOW_NS])
# The prior's standard deviation of each delay's weight, before anything has been learnt.
_WEIGHT_SPREAD = 0.25
# Even a noise-free simulator is taken to have this much noise, or any rounding would be a miss.
_LEAST_NOISE_RAD = 1e-4
# A motion larger than this is no single count of an encoder. A hobby servo's count is 0.0015 rad.
_COARSEST_COUNT_RAD = 0.005
# The standard deviation, in counts, of the difference between two rounded readings.
_ROUNDING_NOISE = 6**-0.5
# How much of the noise estimate is kept at each look at the arm: about the last 30 looks count.
_NOISE_MEMORY = 0.97
# A miss is looked into once it is so many standard deviations.
_SIGMAS = 4.0
# Of the miss: what an earlier plan may leave unexplained, and still be taken for the true one.
_UNEXPLAINED_SHARE = 0.4
# An arm that makes less than this share of the least commanded motion has stalled.
_STALLED_SHARE = 0.15


class Following:
    """`least_motion` is, for each joint, a motion over the window that the arm must not ignore."""

    def __init__(self, least_motion: Array) -> None:
        self._least_motion = least_motion
        count = len(_DELAYS_NS)
        self._information = np.eye(count) * (_LEAST_NOISE_RAD / _WEIGHT_SPREAD) ** 2
        self._evidence = self._information @ np.full(count, 1 / count)
        self._variance = np.zeros_like(least_motion)
        self._smallest_motion = np.full_like(least_motion, np.inf)

    def stalled(self, moved: Array, plan: Plan, time_ns: int, scale: float) -> bool:
        """Whether the arm has all but stood, while `plan` moved at the pace `scale`."""
        commanded = _delayed_motion(plan, time_ns, scale)
        least = np.maximum(np.maximum(commanded.min(axis=0), -commanded.max(axis=0)), 0)
        due = least > self._least_motion
        return bool(due.any() and np.abs(moved).max() < _STALLED_SHARE * least.max())

    def on_earlier_plan(self, moved: Array, plans: Sequence[Plan], time_ns: int) -> bool:
        """Whether another plan explains the motion clearly better than the last. If not, learn.

        Args:
            moved: Each joint's motion over the window that ends at `time_ns`.
            plans: Those that the controller may be on, in the order in which they were sent.
            time_ns: In the plans' time.
        """
        sizes = np.where(moved != 0, np.abs(moved), np.inf)
        self._smallest_motion = np.minimum(self._smallest_motion, sizes)
        commanded = _delayed_motion(plans[-1], time_ns)
        if not commanded.any() and len(plans) == 1:
            return False
        solved = np.linalg.solve(self._information, np.column_stack([self._evidence, commanded]))
        weights, novelty = solved[:, 0], (commanded * solved[:, 1:]).sum(axis=0)
        miss = moved - weights @ commanded
        spread = np.sqrt(np.maximum(self._variance, self._least_noise() ** 2) * (1 + novelty))
        if (np.abs(miss) > _SIGMAS * spread).any():
            motions = (weights @ _delayed_motion(plan, time_ns) for plan in plans)
            left = [np.linalg.norm(moved - motion) for motion in motions]
            if min(left) < _UNEXPLAINED_SHARE * left[-1]:
                return True
        self._information += commanded @ commanded.T
        self._evidence += commanded @ moved
        self._variance += (1 - _NOISE_MEMORY) * (miss**2 / (1 + novelty) - self._variance)
        return False

    def _least_noise(self) -> Array:
        """Return each joint's noise from rounding alone, in rad.

        The smallest motion that a joint has shown is taken for its encoder's count. One that has
        shown no small motion is taken to be like the finest of the others.
        """
        known = self._smallest_motion <= _COARSEST_COUNT_RAD
        finest = self._smallest_motion.min() if known.any() else 0.0
        counts = np.where(known, self._smallest_motion, finest)
        return np.maximum(_ROUNDING_NOISE * counts, _LEAST_NOISE_RAD)


def _delayed_motion(plan: Plan, time_ns: int, scale: float = 1.0) -> Array:
    """Return (delays, joints): the plan's motion over the window, at each delay."""
    positions = plan.positions_at(time_ns + (scale * _TIMES_NS).astype(np.int64))
    return positions[: len(_DELAYS_NS)] - positions[len(_DELAYS_NS) :]
