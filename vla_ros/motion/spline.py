"""Plans a short, jerk-limited motion from the commanded state that ends at rest.

The jerk is constant between the published points, so a controller that interpolates them with
quintics reproduces the plan exactly, and limits that hold here hold between the points too. Each
joint is a small quadratic programme in those jerks. A polynomial stays within its Bézier control
points, which makes every limit a linear constraint.
"""

from dataclasses import dataclass

import daqp
import numpy as np
from numpy.typing import NDArray

from vla_ros.arm import Arm

Array = NDArray[np.float64]
_Bounds = tuple[Array, Array]  # (joints, 2, constraints), lower and upper; each joint's top speed

# A command must reach the controller well before its first point is due.
FIRST_POINT_NS = 80_000_000
_SPACING_NS = 60_000_000
_SAMPLED_S = np.arange(1, 5) * FIRST_POINT_NS / 4e9
# The controller joins a trajectory a little after it was planned, which costs some acceleration.
_ACCELERATION_SHARE = 0.85
# Plans keep this far inside the limits where they can, so that the next plan is always possible.
_VELOCITY_SHARE, _POSITION_MARGIN = 0.98, 0.002
_SMOOTHING_S3 = 4e-4  # a jerk of 10 costs as much as missing a target by 0.004
_BRAKE_SMOOTHING_S2 = 1.5e-3
_TAIL_WEIGHT, _END_WEIGHT = 0.15, 2.0
_RESTING_SPEED = 0.01


@dataclass(frozen=True, eq=False)
class Plan:
    """`states` is (knots, 3, joints): position, velocity and acceleration. Knot 0 is the start."""

    times_ns: NDArray[np.int64]
    states: Array

    @classmethod
    def standing(cls, position: Array, now_ns: int) -> "Plan":
        return cls(np.array([now_ns]), np.array([[position, 0 * position, 0 * position]]))

    @property
    def rest_ns(self) -> int:
        """When the arm has all but stopped."""
        moving = np.flatnonzero(np.abs(self.states[:, 1]).max(axis=1) > _RESTING_SPEED)
        return int(self.times_ns[moving[-1] + 1 if len(moving) else 0])

    def state_at(self, time_ns: int) -> Array:
        """Return (3, joints)."""
        knot = max(int(np.searchsorted(self.times_ns, time_ns, side="right")) - 1, 0)
        if knot == len(self.times_ns) - 1:
            return np.asarray(self.states[knot])
        duration = (self.times_ns[knot + 1] - self.times_ns[knot]) / 1e9
        jerk = (self.states[knot + 1, 2] - self.states[knot, 2]) / duration
        elapsed = max(time_ns - self.times_ns[knot], 0) / 1e9
        return _integrate(self.states[knot], jerk, elapsed)

    def positions_at(self, times_ns: NDArray[np.int64]) -> Array:
        """Return (times, joints), for times within the plan."""
        knots = np.searchsorted(self.times_ns[1:-1], times_ns, side="right")
        t = ((times_ns - self.times_ns[knots]) / 1e9)[:, None]
        jerks = np.diff(self.states[:, 2], axis=0) / (np.diff(self.times_ns) / 1e9)[:, None]
        p, v, a = self.states[knots].transpose(1, 0, 2)
        return np.asarray(p + t * (v + t * (a / 2 + t * jerks[knots] / 6)))


def _integrate(state: Array, jerk: Array, t: float) -> Array:
    transition = np.array([[1, t, t**2 / 2, t**3 / 6], [0, 1, t, t**2 / 2], [0, 0, 1, t]])
    return np.asarray(transition @ np.concatenate([state, jerk[None]]))


class SplinePlanner:
    """Both methods return None where no plan keeps the limits; the previous one then stands."""

    def __init__(self, arm: Arm, horizon_ns: int) -> None:
        later = round((horizon_ns - FIRST_POINT_NS) / _SPACING_NS)
        self.offsets_ns = (
            np.linspace(FIRST_POINT_NS, horizon_ns, later + 1).round().astype(np.int64)
        )
        self._knots_ns = np.concatenate([[0], self.offsets_ns])
        durations = np.diff(self._knots_ns) / 1e9
        count = len(durations)

        # Every knot's state is linear in (start position, velocity, acceleration, *jerks).
        maps = [np.eye(3, 3 + count)]
        for index, duration in enumerate(durations):
            maps.append(_integrate(maps[-1], np.eye(3 + count)[3 + index], duration))
        self._maps = np.array(maps)
        p, v, a = self._maps[1:].transpose(1, 0, 2)
        h = durations[:, None]
        # The start fixes most control points of the first segment, so that one is sampled instead.
        sampled = [_integrate(maps[0], np.eye(3 + count)[3], t)[0] for t in _SAMPLED_S]
        groups = {
            "position": [sampled, (p - v * h / 3)[1:], p[:-1] + v[:-1] * h[1:] / 3],
            "velocity": [v[:-1], v[:-1] + a[:-1] * h[1:] / 2],
            "acceleration": [a[:-1]],
            "end": [v[-1:], a[-1:]],
        }
        rows = np.vstack([row for group in groups.values() for row in group])
        kinds = [kind for kind, group in groups.items() for part in group for _ in part]
        # The solver's tolerances are absolute, so each row is scaled to unit length.
        scale = 1 / np.linalg.norm(rows[:, 3:], axis=1, keepdims=True)
        self._rows = np.ascontiguousarray(rows[:, 3:] * scale)
        # The solver takes the jerks' own bounds first.
        kinds = ["jerk"] * count + kinds
        self._row_scale = np.append(np.ones(count), scale)
        self._row_offsets = np.vstack([np.zeros((count, 3)), rows[:, :3]])
        self._sense = np.array([5 * (kind == "end") for kind in kinds], np.intc)

        jerk = np.array(arm.limit("max_jerk"))
        speed = np.array(arm.limit("max_velocity"))
        acceleration = _ACCELERATION_SHARE * np.array(arm.limit("max_acceleration"))
        bulge = acceleration * _SAMPLED_S[0] ** 2 / 4  # twice what a path can gain between samples
        self.low = np.array(arm.limit("min_position")) + bulge
        self.high = np.array(arm.limit("max_position")) - bulge
        self._position_rows = slice(count, count + kinds.count("position"))
        self._bounds: list[_Bounds] = []
        for share, margin in ((_VELOCITY_SHARE, _POSITION_MARGIN), (1.0, 0.0)):
            ranges = {
                "jerk": (-jerk, jerk),
                "position": (self.low + margin, self.high - margin),
                "velocity": (-share * speed, share * speed),
                "acceleration": (-acceleration, acceleration),
                "end": (0 * speed, 0 * speed),
            }
            self._bounds.append((np.array([ranges[kind] for kind in kinds]).T, share * speed))

    def follow(self, start: Array, now_ns: int, targets: Array, end_ns: int) -> Plan | None:
        """Pass as near as the limits allow to `targets`, (points, joints), due at `offsets_ns`.

        From `end_ns` on, the targets are where the arm is to stay.
        """
        # Short of that, the plan's tail is there to end at rest, and is replaced before it is due.
        offsets_ns = self.offsets_ns
        weights = np.where(offsets_ns <= 0.55 * offsets_ns[-1], 1.0, _TAIL_WEIGHT)
        weights[now_ns + offsets_ns >= end_ns] = _END_WEIGHT
        weights = weights[:, None] / _SMOOTHING_S3
        # A best fit would swing past a target where the path stops short, as at a table. So the
        # first attempt stays between the start and the targets.
        ranges, speeds = self._bounds[0]
        path, narrow = np.vstack([start[0], targets]), ranges.copy()
        low, high = narrow[:, :, self._position_rows].swapaxes(0, 1)
        np.maximum(low, path.min(axis=0)[:, None] - _POSITION_MARGIN, out=low)
        np.minimum(high, path.max(axis=0)[:, None] + _POSITION_MARGIN, out=high)
        bounds = [(narrow, speeds), *self._bounds]
        return self._solve(start, now_ns, weights * self._maps[1:, 0], weights * targets, bounds)

    def brake(self, start: Array, now_ns: int) -> Plan | None:
        """Stop as soon as the limits allow."""
        speeds = self._maps[1:, 1] / _BRAKE_SMOOTHING_S2
        rest = np.zeros((len(speeds), start.shape[1]))
        return self._solve(start, now_ns, speeds, rest, self._bounds)

    def _solve(
        self, start: Array, now_ns: int, cost: Array, wanted: Array, bounds: list[_Bounds]
    ) -> Plan | None:
        """Minimise |cost @ (start, jerks) - wanted|² + |jerks|², in the first feasible bounds."""
        by_jerk = cost[:, 3:]
        hessian = by_jerk.T @ by_jerk + np.eye(by_jerk.shape[1])
        size = hessian.diagonal().mean()
        gradients = by_jerk.T @ (cost[:, :3] @ start - wanted) / size
        hessian /= size
        jerks = []
        for joint in range(start.shape[1]):
            solution = self._solve_joint(
                joint, start[:, joint], hessian, gradients[:, joint], bounds
            )
            if solution is None:
                return None
            jerks.append(solution)
        states = self._maps @ np.vstack([start, np.transpose(jerks)])
        # The controller refuses a final velocity of even 1e-6.
        states[-1, 1:] = 0.0
        return Plan(now_ns + self._knots_ns, states)

    def _solve_joint(
        self, joint: int, start: Array, hessian: Array, gradient: Array, bounds: list[_Bounds]
    ) -> Array | None:
        offsets = self._row_offsets @ start
        for ranges, speeds in bounds:
            ends = np.ascontiguousarray((ranges[joint] - offsets) * self._row_scale)
            if not _keep_first_speed(ends[:, 0], start[1], start[2], speeds[joint]):
                continue
            jerks, _, status, _ = daqp.solve(
                hessian.copy(), gradient.copy(), self._rows, ends[1], ends[0], self._sense.copy()
            )
            if status == 1 and np.isfinite(jerks).all():
                return np.asarray(jerks)
        return None


def _keep_first_speed(jerk_range: Array, speed: float, acceleration: float, limit: float) -> bool:
    """Narrow the first jerk so that the speed, peaking at v - a²/2j, stays within `limit`.

    The first segment's control point is fixed by the start, so it cannot be a constraint.
    Returns whether any jerk is left.
    """
    direction = 1 if acceleration > 0 else -1
    room = limit - direction * speed
    if abs(acceleration) * FIRST_POINT_NS / 2e9 <= max(room, 1e-9):
        return True
    if room <= 0:
        return False
    jerk_range[int(direction > 0)] = -direction * acceleration**2 / (2 * room)
    return bool(jerk_range[0] <= jerk_range[1])
