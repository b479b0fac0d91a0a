"""The paths of the manual moves: straight home, or back along the way that the arm came."""

from collections import deque
from copy import copy

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config.arm import Arm
from vla_ros.contract import MAX_CHUNK_LENGTH
from vla_ros.motion.splicer import Steps

# Of the arm's top speed. An operator stands by, and must have time to stop it.
_HOME_SPEED_SHARE = 0.3
# Slower still, because the tool starts in contact.
_BACK_OFF_SPEED_SHARE = 0.1
# Even a tiny move takes this long, so that it is not a twitch.
_LEAST_MOVE_S = 0.5
# The time to reach full speed, and to lose it again.
_RAMP_S = 0.4
# Between two targets. It is finer than a plan's knots.
_STEP_S = 0.04
# How far a back-off goes beyond the contact, along the path, on the joint that moves most.
_BACK_OFF_RAD = 0.1
# The trail gets a point each time that a joint has moved this far.
_TRAIL_SPACING_RAD = 0.004
# After a jump this large nobody saw which way the arm came, so the trail starts again.
_TRAIL_GAP_RAD = 0.2
# At least 2 rad of path, or twenty back-offs.
_TRAIL_POINTS = 500


def way_home(arm: Arm, position: Array, home: Array, horizon_s: float) -> Steps:
    """A straight line in joint space, from `position` to `home`. Times count from now."""
    return _slowly(np.array([position, home]), _speeds(arm, _HOME_SPEED_SHARE, horizon_s))


class Trail:
    """Where the arm has lately been. That path was free, so it is the way out of a contact."""

    def __init__(self, arm: Arm, horizon_s: float) -> None:
        self._speeds = _speeds(arm, _BACK_OFF_SPEED_SHARE, horizon_s)
        self._points: deque[Array] = deque(maxlen=_TRAIL_POINTS)
        self._since_contact: int | None = None

    def extend(self, position: Array) -> None:
        """Add `position`, of shape (joints,). After a gap, the trail starts anew from it."""
        distance = np.abs(position - self._points[-1]).max() if self._points else np.inf
        if distance > _TRAIL_GAP_RAD:
            self._points.clear()
        if distance >= _TRAIL_SPACING_RAD:
            self._points.append(position)
            if self._since_contact is not None:
                self._since_contact += 1

    def copy(self) -> "Trail":
        """Return a trail from which a way can be taken without changing this one."""
        trail = copy(self)
        trail._points = self._points.copy()
        return trail

    def clear(self) -> None:
        self._points.clear()
        self._since_contact = None

    def forget_contact(self) -> None:
        self._since_contact = None

    def mark_contact(self) -> None:
        self._since_contact = self._since_contact or 0

    def way_back(self, position: Array) -> Steps | None:
        """Return the way to some distance before the contact, and take it off the trail."""
        if len(self._points) < 2:
            return None
        path, overrun, behind = [position], self._since_contact or 0, 0.0
        self._since_contact = None
        while self._points and behind < _BACK_OFF_RAD:
            path.append(self._points.pop())
            if len(path) > overrun + 3:
                behind += np.abs(path[-1] - path[-2]).max()
        self._points.append(path[-1])
        return _slowly(np.array(path), self._speeds)


def _speeds(arm: Arm, share: float, horizon_s: float) -> Array:
    """A share of the top speed, or less where braking from that would not fit in a plan."""
    rise_s = horizon_s / 5
    factors = {"max_velocity": share, "max_acceleration": rise_s, "max_jerk": rise_s**2}
    return np.asarray(np.min([f * np.array(arm.limit(key)) for key, f in factors.items()], axis=0))


def _slowly(path: Array, speeds: Array) -> Steps:
    """Time `path`, (points, joints), so that no joint exceeds its entry in `speeds`."""
    durations_s = (np.abs(np.diff(path, axis=0)) / speeds).max(axis=1) + 1e-6
    passed_s = np.cumsum([0, *durations_s]) * max(_LEAST_MOVE_S / durations_s.sum(), 1)
    # Without a ramp the arm would fall behind at first, and then hurry to catch up.
    total_s = passed_s[-1] + _RAMP_S
    due_s = np.linspace(0, total_s, min(round(total_s / _STEP_S), MAX_CHUNK_LENGTH) + 1)[1:]
    progress = np.cumsum(np.minimum(np.minimum(due_s, total_s - due_s), _RAMP_S))
    progress_s = progress * passed_s[-1] / progress[-1]
    targets = np.transpose([np.interp(progress_s, passed_s, joint) for joint in path.T])
    return Steps((due_s * 1e9).astype(np.int64), targets, None)
