"""Finds straight lines in joint space that pass through a contact, by asking the judge."""

from dataclasses import dataclass

import numpy as np

MOST_RAD = np.array([6.28, 6.28, 3.14, 6.28, 6.28, 6.28])

# The poses that are drawn, with the first joint counted from the bearing of something to hit.
_DRAWN = np.array([[-1.0, -2.2, -2.6, -3.1, -3.1, -3.1], [1.0, -0.3, 2.6, 3.1, 3.1, 3.1]])
_STEP_RAD = 0.14
_STEPS = 12
# The share of each family's contacts that is taken. The floor is the easiest to find.
_TAKEN = {"self": 0.6, "floor": 0.4, "obstacle": 1.0, "twin": 1.0}


@dataclass(frozen=True, eq=False)
class Line:
    """`start` is clear of everything, and `contact` touches `aim`. Each pose is (arms, 6)."""

    aim: str
    start: np.ndarray
    contact: np.ndarray
    goal: np.ndarray


class LineFinder:
    def __init__(self, scene, judge, rng):
        self._scene, self._judge, self._rng = scene, judge, rng

    def clear_pose(self):
        """Return a pose in which twins face each other, or one arm faces an obstacle."""
        scene, rng = self._scene, self._rng
        while True:
            pose = rng.uniform(*_DRAWN, (scene.arms, 6))
            if scene.twin is None:
                x, y, _ = scene.obstacles[rng.integers(len(scene.obstacles))].position_m
                pose[0, 0] += np.arctan2(y, x)
            else:
                x, y, _, yaw = scene.twin
                pose[:, 0] += (
                    np.arctan2(y, x),
                    (np.arctan2(-y, -x) - yaw + np.pi) % (2 * np.pi) - np.pi,
                )
            if self._clear(pose):
                return pose

    def into(self, run_up_rad):
        """Return a line that goes deep. It starts up to `run_up_rad` before the last clear pose."""
        while True:
            aim, contact, direction = self._contact()
            goal = contact + self._rng.uniform(0.2, 1.5) * direction
            if aim == "floor":
                before = contact - _STEP_RAD * direction
                contact = goal = self._deepest_in_the_floor(before, direction)
            start = self._way_out(contact, -direction, run_up_rad)
            if start is not None and (aim != "floor" or self._least(goal) < -0.005):
                return Line(aim, start, contact, goal)

    def grazing(self, run_up_rad):
        """Return a line that is a tangent to a contact, a few millimetres deep."""
        while True:
            aim, inside, inwards = self._contact()
            outside = inside - _STEP_RAD * inwards
            for _ in range(5):
                middle = (inside + outside) / 2
                inside, outside = (middle, outside) if self._least(middle) < 0 else (inside, middle)
            here = self._least(inside)
            slope = self._least(inside + 0.003 * inwards) - here
            for _ in range(3 * (slope < 0)):
                along = self._direction()
                along -= inwards * (self._least(inside + 0.003 * along) - here) / slope
                along /= max(np.abs(along).max(), 1e-9)
                if (start := self._way_out(inside, -along, run_up_rad)) is not None:
                    return Line(aim, start, inside, inside + self._rng.uniform(0.3, 1.0) * along)

    def towards(self, home):
        """Return a line to `home` from beyond a contact, or from anywhere if none is found.

        Most are moved aside a little, so that they may pass near enough to be allowed.
        """
        for _ in range(40):
            direction = self._direction()
            if found := self._walk(home, direction):
                aim, contact = found
                if (start := self._way_out(contact, direction, 0.0)) is not None:
                    aside = start + self._rng.uniform(0, 0.8) * self._direction()
                    return Line(aim, aside if self._clear(aside) else start, contact, home)
        return Line("anything", self.clear_pose(), home, home)

    def _contact(self):
        while True:
            pose = self.clear_pose()
            for _ in range(3):
                direction = self._direction()
                if found := self._walk(pose, direction):
                    aim, contact = found
                    share = _TAKEN[aim] * (1 if self._scene.arms == 1 or aim == "twin" else 0.25)
                    if self._rng.random() < share:
                        return aim, contact, direction

    def _walk(self, pose, direction):
        for step in range(1, _STEPS):
            there = pose + step * _STEP_RAD * direction
            if (np.abs(there) > MOST_RAD).any():
                break
            for (family, *_), distance in self._distances(there).items():
                if distance < 0:
                    return family, there
        return None

    def _deepest_in_the_floor(self, pose, direction):
        """The workspace's floor already holds the joints and the tool's point, so those stay up."""
        for _ in range(12):
            self._distances(further := pose + 0.03 * direction)
            if self._judge.lowest_point_m() < 0.008:
                break
            pose = further
        return pose

    def _way_out(self, contact, direction, further_rad):
        for step in range(1, 8):
            if self._clear(there := contact + step * _STEP_RAD * direction):
                further = there + further_rad * direction
                return further if self._clear(further) else there
        return None

    def _direction(self):
        """Some joints move, and the fastest by 1. One time in three, one of two arms stands."""
        rng, shape = self._rng, (self._scene.arms, 6)
        while True:
            direction = rng.normal(size=shape) * (rng.random(shape) < 0.75)
            if len(direction) > 1 and rng.random() < 1 / 3:
                direction[rng.integers(2)] = 0
            if direction.any():
                return direction / np.abs(direction).max()

    def _clear(self, pose):
        return (np.abs(pose) < MOST_RAD - 0.05).all() and not self._distances(pose)

    def _least(self, pose):
        return min(self._distances(pose).values(), default=1.0)

    def _distances(self, pose):
        with_open_fingers = np.zeros((len(pose), 7))
        with_open_fingers[:, :6] = pose
        return self._judge.distances(with_open_fingers)
