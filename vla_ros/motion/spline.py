"""Plans a short, jerk-limited motion from the commanded state that ends at rest.

The jerk is constant between the published points, so a controller that interpolates them with
quintics reproduces the plan exactly, and limits that hold here hold between the points too. Each
joint is a small quadratic programme in those jerks. A polynomial stays within its Bézier control
points, which makes every limit a linear constraint.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from math import isfinite

import daqp
import numpy as np

from vla_ros.arrays import Array
from vla_ros.config.arm import Arm
from vla_ros.motion.plan import Plan

_Bounds = tuple[Array, Array]  # (joints, 2, constraints), lower and upper; each joint's top speed
_Objective = tuple[Array, Array, Array]  # the Hessian; from start to error; from error to gradient

# The first segment takes up whatever acceleration the plan before had, so it is the longest.
_FIRST_POINT_NS = 80_000_000
# Between the later knots, roughly: they are spread evenly to the end of the plan.
_SPACING_NS = 60_000_000
# Where the first segment is checked against the position limits.
_SAMPLED_S = np.arange(1, 5) * _FIRST_POINT_NS / 4e9
# Of arm.max_acceleration, what a plan may use.
# The rest is for a controller whose cycle jitters, and for a stop that comes a little late.
ACCELERATION_SHARE = 0.85
# Plans keep this far inside the limits where they can, so that the next plan is always possible.
_VELOCITY_SHARE = 0.98
_POSITION_MARGIN_RAD = 0.002
# Trades smoothness for accuracy: a jerk of 10 rad/s³ costs as much as missing a target by 0.004.
_SMOOTHING_S3 = 4e-4
# The same for a stop: that jerk costs as much as a speed of 0.015 rad/s that is left at a knot.
_BRAKE_SMOOTHING_S2 = 1.5e-3
# The weight of targets in a plan's later part, which is there to end at rest. Others have 1.
_TAIL_WEIGHT = 0.15
# The weight of targets after the chunk's end, where the arm is to stay.
_END_WEIGHT = 2.0


def _integrate(state: Array, jerk: Array, t: float) -> Array:
    transition = np.array([[1, t, t**2 / 2, t**3 / 6], [0, 1, t, t**2 / 2], [0, 0, 1, t]])
    return np.asarray(transition @ np.concatenate([state, jerk[None]]))


class SplinePlanner:
    """Both methods return None where no plan keeps the limits; the previous one then stands.

    Attributes:
        limits: (3, joints): the velocity, acceleration and jerk that its plans may use.
    """

    def __init__(self, arm: Arm, horizon_ns: int) -> None:
        later = round((horizon_ns - _FIRST_POINT_NS) / _SPACING_NS)
        self.offsets_ns = (
            np.linspace(_FIRST_POINT_NS, horizon_ns, later + 1).round().astype(np.int64)
        )
        self._knots_ns = np.concatenate([[0], self.offsets_ns])
        durations = np.diff(self._knots_ns) / 1e9
        count = len(durations)

        # Every knot's state is linear in (start position, velocity, acceleration, *jerks).
        maps = [np.eye(3, 3 + count)]
        for index, duration in enumerate(durations):
            maps.append(_integrate(maps[-1], np.eye(3 + count)[3 + index], duration))
        self._maps = np.array(maps)
        self._braking = _objective(self._maps[1:, 1] / _BRAKE_SMOOTHING_S2)
        self._objectives: dict[int, tuple[Array, _Objective]] = {}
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
        acceleration = ACCELERATION_SHARE * np.array(arm.limit("max_acceleration"))
        bulge = acceleration * _SAMPLED_S[0] ** 2 / 4  # twice what a path can gain between samples
        self.limits = np.array([speed, acceleration, jerk])
        self.low = np.array(arm.limit("min_position")) + bulge
        self.high = np.array(arm.limit("max_position")) - bulge
        self._position_rows = slice(count, count + kinds.count("position"))
        self._bounds: list[_Bounds] = []
        for share, margin in ((_VELOCITY_SHARE, _POSITION_MARGIN_RAD), (1.0, 0.0)):
            ranges = {
                "jerk": (-jerk, jerk),
                "position": (self.low + margin, self.high - margin),
                "velocity": (-share * speed, share * speed),
                "acceleration": (-acceleration, acceleration),
                "end": (0 * speed, 0 * speed),
            }
            self._bounds.append((np.array([ranges[kind] for kind in kinds]).T, share * speed))

    def follow(self, start: Array, now_ns: int, targets: Array, end_ns: int) -> Plan | None:
        """Pass as near to the targets as the limits allow, and end at rest.

        Args:
            start: Position, velocity and acceleration, (3, joints).
            now_ns: When the plan starts, in trajectory time.
            targets: Positions, (points, joints), due at `offsets_ns` after the start.
            end_ns: The chunk's end. From then on, the targets are where the arm is to stay.
        """
        weights, objective = self._following(bisect_left(self.offsets_ns.tolist(), end_ns - now_ns))
        # A best fit would swing past a target where the path stops short, as at a table. So the
        # first attempt stays between the start and the targets.
        ranges, speeds = self._bounds[0]
        path, narrow = np.concatenate([start[:1], targets]), ranges.copy()
        low, high = narrow[:, :, self._position_rows].swapaxes(0, 1)
        np.maximum(low, path.min(axis=0)[:, None] - _POSITION_MARGIN_RAD, out=low)
        np.minimum(high, path.max(axis=0)[:, None] + _POSITION_MARGIN_RAD, out=high)
        bounds = [(narrow, speeds), *self._bounds]
        return self._solve(start, now_ns, objective, weights * targets, bounds)

    def brake(self, start: Array, now_ns: int) -> Plan | None:
        """Stop from `start`, (3, joints), as soon as the limits allow."""
        return self._solve(start, now_ns, self._braking, 0.0, self._bounds)

    def _following(self, before_end: int) -> tuple[Array, _Objective]:
        """Return each point's weight, and their objective, with so many due before the end."""
        if before_end not in self._objectives:
            # The plan's tail is there to end at rest, and is replaced before it is due.
            weights = np.where(self.offsets_ns <= 0.55 * self.offsets_ns[-1], 1.0, _TAIL_WEIGHT)
            weights[before_end:] = _END_WEIGHT
            weights = weights[:, None] / _SMOOTHING_S3
            self._objectives[before_end] = (weights, _objective(weights * self._maps[1:, 0]))
        return self._objectives[before_end]

    def _bounds_from_outside(self, start: Array) -> Iterator[_Bounds]:
        """Let a joint that stands outside its limits come in, but go no further out."""
        position, speed, _ = start
        ranges, speeds = self._bounds[-1]
        wide = ranges.copy()
        low, high = wide[:, :, self._position_rows].swapaxes(0, 1)
        np.minimum(low, np.where(speed >= -1e-9, position, np.inf)[:, None], out=low)
        np.maximum(high, np.where(speed <= 1e-9, position, -np.inf)[:, None], out=high)
        yield wide, speeds

    def _solve(
        self,
        start: Array,
        now_ns: int,
        objective: _Objective,
        wanted: Array | float,
        bounds: list[_Bounds],
    ) -> Plan | None:
        """Minimise the objective for each joint, in the first bounds that are feasible for it."""
        hessian, by_start, to_gradient = objective
        gradients = (by_start @ start - wanted).T @ to_gradient
        offsets = (start.T @ self._row_offsets.T)[:, None]
        _, speeds, accelerations = start.tolist()
        jerks = np.empty_like(gradients)
        unsolved = set(range(len(speeds)))
        for ranges, top_speeds in chain(bounds, self._bounds_from_outside(start)):
            ends = np.ascontiguousarray((ranges - offsets) * self._row_scale)
            for joint in sorted(unsolved):
                own = ends[joint]
                if _keep_first_speed(
                    own[:, 0], speeds[joint], accelerations[joint], top_speeds[joint]
                ):
                    gradient, sense = gradients[joint].copy(), self._sense.copy()
                    jerks[joint], _, status, _ = daqp.solve(
                        hessian.copy(), gradient, self._rows, own[1], own[0], sense
                    )
                    if status == 1 and isfinite(sum(jerks[joint].tolist())):
                        unsolved.remove(joint)
            if not unsolved:
                break
        else:
            return None
        states = self._maps @ np.concatenate([start, jerks.T])
        # The controller refuses a final velocity of even 1e-6.
        states[-1, 1:] = 0.0
        return Plan(now_ns + self._knots_ns, states)


def _objective(cost: Array) -> _Objective:
    """Stand for |cost @ (start, jerks) - wanted|² + |jerks|²."""
    by_jerk = cost[:, 3:]
    hessian = by_jerk.T @ by_jerk + np.eye(by_jerk.shape[1])
    size = hessian.diagonal().mean()
    return hessian / size, cost[:, :3], by_jerk / size


def _keep_first_speed(jerk_range: Array, speed: float, acceleration: float, limit: float) -> bool:
    """Narrow the first jerk so that the speed, peaking at v - a²/2j, stays within `limit`.

    The first segment's control point is fixed by the start, so it cannot be a constraint.
    Returns whether any jerk is left.
    """
    direction = 1 if acceleration > 0 else -1
    room = limit - direction * speed
    if abs(acceleration) * _FIRST_POINT_NS / 2e9 <= max(room, 1e-9):
        return True
    if room <= 0:
        return False
    jerk_range[int(direction > 0)] = -direction * acceleration**2 / (2 * room)
    return bool(jerk_range[0] <= jerk_range[1])
