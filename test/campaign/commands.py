"""Rebuilds an arm's commanded motion from its messages alone, and holds it against the limits."""

from collections import Counter
from math import factorial, perm

import numpy as np

from campaign.geometry import HIGH, HOME, LOW, depth_m
from campaign.scenario import HORIZON_S, MAX_TRACKING_ERROR, STALE_S

RATES = ("velocity", "acceleration", "jerk")
ROUNDING = 1.001
# From rest, a command starts this near to the last one, or to a reading taken since that ended.
TAKEOVER = 0.005
_READING_S = 0.02
_STANDING = 1e-3  # rad/s
_POWERS = np.array([[perm(power, order) for power in range(6)] for order in range(4)])
_EXPONENTS = np.maximum(np.arange(6) - np.arange(4)[:, None], 0)


def _basis(shares):
    """Return (shares, 4, 6): the powers 0 to 5 and their first three derivatives."""
    return _POWERS * np.asarray(shares, float)[:, None, None] ** _EXPONENTS


_FIT = np.linalg.inv(_basis([0, 1])[:, :3].reshape(6, 6))


class Quintics:
    """What a controller makes of `knots`, (knots, 3, joints), at `times`."""

    def __init__(self, times, knots):
        self.times, self.knots = times, knots
        self._scales = np.diff(times)[:, None, None] ** np.arange(4)[:, None]
        ends = [side * self._scales[:, :3] for side in (knots[:-1], knots[1:])]
        self._coefficients = _FIT @ np.concatenate(ends, axis=1)

    def at(self, times):
        """Return (times, 4, joints): position, velocity, acceleration and jerk."""
        times = np.clip(times, self.times[0], self.times[-1])
        piece = np.searchsorted(self.times[1:-1], times, side="right")
        shares = (times - self.times[piece]) / self._scales[piece, 1, 0]
        return _basis(shares) @ self._coefficients[piece] / self._scales[piece]


def rates_of(times, positions):
    """Return velocity, acceleration and jerk by divided differences, which never overestimate."""
    rates, differences = [], positions
    for order in (1, 2, 3):
        differences = np.diff(differences, axis=0) / (times[order:] - times[:-order])[:, None]
        rates.append(factorial(order) * differences)
    return rates


class Commands:
    """Commands run on trajectory time, at the pace of the last speed scaling that motion got.

    Attributes:
        t, arm: The time of each control cycle, and where the arm truly was.
        path: The commanded position at each of those times.
        holds: When an arm that was paused, or off its command, was told to stay where it was.
        needless_holds: How many of those were for a reading that only seemed to be off.
        takeovers: When a command started at the arm, away from the last command.
        peaks: The largest share of each limit in any message, whether or not it was replaced.
    """

    def __init__(self, scenario, record, index):
        self.violations, self.holds, self.takeovers, self.peaks = [], [], [], Counter()
        self.needless_holds = 0
        self._limits, self._has_workspace = scenario.limits, index == 0
        self._readings = record.samples[f"joints{index}>motion"]
        arm, scalings = record.arms[index], record.samples[f"scaling{index}>motion"]
        self.t, self.played, self.reference, self.arm = map(np.array, zip(*arm.cycles, strict=True))
        self._changes = np.array([0.0, *(sample.t for sample in scalings), record.end + 1])
        paces = [1.0, *(sample.value for sample in scalings)]
        self._paced = np.cumsum([0.0, *(np.diff(self._changes) * paces)])
        self.path = np.tile(HOME, (len(self.t), 1))
        if arm.sent:
            (self._check_stream if scenario.forward else self._check_trajectories)(arm.sent)

    def paced(self, t):
        return np.interp(t, self._changes, self._paced)

    def _check_trajectories(self, messages):
        grid, running, rest, rest_t = self.paced(self.t), None, HOME, 0.0
        for sent in messages:
            now, points, first_s = self.paced(sent.t), sent.points, sent.offsets_s[0]
            later = self.t >= sent.t
            if not np.isfinite(points).all() or points[-1, 1:].any():
                self._report(sent.t, "a trajectory does not end at rest")
            if sent.offsets_s[-1] > HORIZON_S * ROUNDING:
                self._report(sent.t, "a trajectory is longer than the horizon")
            start = running.at([now])[0, :3] if running else np.array([rest, 0 * rest, 0 * rest])
            if len(points) == 1 and self._is_hold(sent.t, points[0, 0], start[0]):
                running, rest, rest_t = None, points[0, 0], sent.t
                self.path[later] = rest
                continue
            if running is None or now >= running.times[-1]:
                # From rest under constant jerk, the first point tells where the motion starts.
                origin = points[0, 0] - points[0, 2] * first_s**2 / 6
                self._check_takeover(sent.t, origin, start[0], rest_t)
                start = np.array([origin, 0 * origin, 0 * origin])
            running = Quintics(now + np.append(0, sent.offsets_s), np.vstack([[start], points]))
            rest_t = sent.t + sent.offsets_s[-1]
            states = running.at(np.union1d(running.times, np.linspace(*running.times[[0, -1]], 64)))
            self._check_limits(sent.t, states[:, 0], states[:, 1:].swapaxes(0, 1), stride=3)
            self.path[later] = running.at(grid[later])[:, 0]

    def _check_stream(self, messages):
        t = np.array([0.0, *(sent.t for sent in messages)])
        positions = np.array([HOME, *(sent.points[0, 0] for sent in messages)])
        self.path = positions[np.searchsorted(t, self.t, side="right") - 1]
        steps = np.abs(np.diff(positions, axis=0)).max(axis=1)
        news = np.append(True, (np.diff(self.paced(t)) > 1e-9) | (steps != 0))
        t, positions = t[news], positions[news]
        times = self.paced(t) + 1e-12 * np.arange(len(t))
        steps = np.abs(np.diff(positions, axis=0)).max(axis=1)
        standing = np.append(True, steps < _STANDING * np.diff(times))
        readings = {sample.value[0] for sample in self._readings}
        breaks, moved = [], 0
        for i in range(1, len(t)):
            is_reading = not standing[i] and positions[i, 0] in readings
            if is_reading and self._is_hold(t[i], positions[i], positions[i - 1]):
                breaks.append(i)
                standing[i], moved = True, i
                continue
            if standing[i - 1] and steps[i - 1] > self._limits[2].min() * 1e-8:
                self._check_takeover(t[i], positions[i], positions[i - 1], t[moved])
                breaks.append(i)
                standing[i] |= i + 1 == len(t) or times[i + 1] - times[i] > 0.05
            elif not standing[i - 1] and times[i] - times[i - 1] > 0.05:
                self._report(t[i - 1], "the positions break off while the arm moves")
            moved = moved if standing[i] else i
        if not standing[-1] and self.paced(self.t[-1]) - times[-1] > 0.05:
            self._report(t[-1], "the positions break off while the arm moves")
        for part in np.split(np.arange(len(t)), breaks):
            rates = rates_of(times[part], positions[part])
            self._check_limits(t[part[0]], positions[part], rates, stride=1)

    def _is_hold(self, t, target, commanded):
        """Whether `target` is a fresh reading of an arm that is paused, or well off its command."""
        if self.holds and t - self.holds[-1] < 0.15 and (target == commanded).all():
            self.holds.append(t)
            return True
        recent = (sample for sample in self._readings if t - STALE_S <= sample.t <= t)
        sampled = [sample.sampled for sample in recent if (sample.value == target).all()]
        if not sampled:
            return False
        if self.paced(t + 1e-6) == self.paced(t):
            self.holds.append(t)
            return True
        # The path is complete up to now, though not beyond.
        then = self.path[np.searchsorted(self.t, max(sampled)).clip(1) - 1]
        if is_off := np.abs(target - [then, commanded]).max() > MAX_TRACKING_ERROR / 2:
            self.holds.append(t)
            self.needless_holds += np.abs(target - then).max() < 0.7 * MAX_TRACKING_ERROR
        return is_off

    def _check_takeover(self, t, origin, commanded, since):
        if np.abs(origin - commanded).max() <= TAKEOVER:
            return
        self.takeovers.append(t)
        places = (s.value for s in self._readings if since - _READING_S <= s.sampled and s.t <= t)
        if not any(np.abs(place - origin).max() <= TAKEOVER for place in places):
            self._report(t, "a command starts neither at the last one nor at the arm")

    def _check_limits(self, t, positions, rates, stride):
        if not ((positions >= LOW) & (positions <= HIGH)).all():
            self._report(t, "a command passes a position limit")
        for name, rate, limit in zip(RATES, rates, self._limits, strict=True):
            share = np.abs(rate / limit).max(initial=0)
            self.peaks[name] = max(self.peaks[name], share)
            if not share <= ROUNDING:
                self._report(t, f"a command has {share:.3f} times the {name} limit")
        if self._has_workspace:
            depths_m = depth_m(positions[::stride])
            if depths_m.max() > max(depths_m[0], 0) + 1e-4:
                self._report(t, f"a command leaves the workspace by {1e3 * depths_m.max():.1f} mm")

    def _report(self, t, what):
        self.violations.append(f"{t:.3f} s: {what}")
