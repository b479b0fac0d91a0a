"""Checks many pairs of shapes over a sweep, and spends time only on those that are near.

A pair is cleared by the first of three tests that it passes: its last distance against how far the
joints have gone since; its last separating plane, at all samples at once; or new planes from coal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vla_ros.arrays import Array
from vla_ros.kinematics.collisions.body import Body, Part
from vla_ros.kinematics.collisions.proof import Track, prove_apart
from vla_ros.kinematics.collisions.shapes import separation
from vla_ros.kinematics.collisions.sweep import Sweep

# A pair that starts in contact gets this much play, or no motion could be proved harmless.
_PLAY_M = 5e-4
# A mesh counts as its box, unless that comes this near to its plane.
_EXACT_WITHIN_M = 0.03

Indices = NDArray[np.intp]
Key = tuple[int, int]
"""A segment, and the one that it is seen from."""


@dataclass(frozen=True, eq=False)
class Pair:
    """`moving` is on an arm.

    Attributes:
        levers: (joints,): how far a unit of each of its joints can move it, seen from `other`.
        other_levers: The same for `other`, if that is on the other arm.
        yield_m: The part of the margin that is kept for arms that yield. No stop may use it.
    """

    moving: Part
    other: Part
    margin_m: float
    levers: Array
    other_levers: Array | None = None
    yield_m: float = 0.0

    def yielding(self, room_m: float) -> "Pair":
        """Return the pair for arms that may be this far from their commands."""
        return replace(self, margin_m=self.margin_m + room_m, yield_m=room_m) if room_m else self


@dataclass(frozen=True)
class Approach:
    """Two parts that come too near.

    Attributes:
        margin_m: What they were to keep.
        between_arms: Whether both move, so that waiting may help.
    """

    moving: str
    other: str
    margin_m: float
    between_arms: bool = False

    def __str__(self) -> str:
        if self.margin_m < 2 * _PLAY_M:
            return f"{self.moving} further into {self.other}"
        return f"{self.moving} within {1000 * self.margin_m:.0f} mm of {self.other}"


@dataclass(frozen=True, eq=False)
class Gap:
    """The distance between two parts, and `ends_m`, (2, 3), their nearest points in the world."""

    moving: str
    other: str
    distance_m: float
    margin_m: float
    ends_m: Array


class _Side:
    """One part of each pair, and how far it reaches along that pair's normal."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._poses = [part.shape.pose for part in parts]
        # The normal's products with the shape's axes and centre are linear in a pose's entries.
        self._weights = np.zeros((len(parts), 4, 12))
        self._sizes_m = np.reshape([[*p.shape.half_m, p.shape.disc_m] for p in parts], (-1, 1, 4))
        self._balls_m = [part.shape.ball_m for part in parts]
        self._vertices = [part.shape.vertices for part in parts]
        self._has_meshes = any(each is not None for each in self._vertices)
        self._offsets_m = np.zeros((len(parts), 1))

    def aim(self, pair: int, normal: Array, height_m: float) -> None:
        """Set a pair's plane: normal · x = `height_m`."""
        weights = normal[None, :, None] * self._poses[pair].T[:, None, :]
        self._weights[pair] = weights.reshape(4, 12)
        self._offsets_m[pair] = height_m + self._balls_m[pair]

    def clearances(self, pairs: Indices, keys: Sequence[Key], poses: Mapping[Key, Array]) -> Array:
        """Return (pairs, points): how far each part is above its plane, at least.

        Args:
            pairs: Which ones.
            keys: For each, what its segment's poses are under.
            poses: Each (points, 4, 4), in the frame of the planes.
        """
        weights, first = self._weights[pairs].reshape(-1, 12), 0
        along = np.empty((len(weights), len(poses[keys[0]])))
        for key, run in groupby(keys):
            last = first + 4 * len([*run])
            np.dot(weights[first:last], poses[key].reshape(-1, 16)[:, :12].T, out=along[first:last])
            first = last
        by_pair = along.reshape(len(pairs), 4, -1)
        sizes = np.abs(by_pair)
        np.sqrt(np.abs(1 - sizes[:, 2] ** 2), out=sizes[:, 3])  # the part in the disc's plane
        extents = (self._sizes_m[pairs] @ sizes)[:, 0]
        centres_m = by_pair[:, 3] - self._offsets_m[pairs]
        clearances_m = centres_m - extents
        if self._has_meshes:
            for place in (clearances_m.min(axis=1) < _EXACT_WITHIN_M).nonzero()[0].tolist():
                if (vertices := self._vertices[pairs[place]]) is not None:
                    clearances_m[place] = centres_m[place] + (vertices @ by_pair[place, :3]).min(0)
        return np.asarray(clearances_m)


class PairSet:
    """Pairs within one arm and what stands still, or pairs of one part from each of two arms.

    Args:
        pairs: Those to check.
        bodies: The arm of every `moving`, and that of every `other` if that is another.
    """

    def __init__(self, pairs: Sequence[Pair], bodies: Sequence[Body]) -> None:
        pairs = sorted(pairs, key=lambda pair: (pair.moving.segment, pair.other.segment))
        self._pairs, self._bodies, self._two_arms = pairs, bodies, len(bodies) == 2
        self._segments = [(pair.moving.segment, pair.other.segment) for pair in pairs]
        self._moving = _Side([pair.moving for pair in pairs])
        self._other = _Side([pair.other for pair in pairs])
        levers = [(p.levers, () if p.other_levers is None else p.other_levers) for p in pairs]
        joints = sum(len(body.low) for body in bodies)
        self._levers = np.reshape([[*own, *other] for own, other in levers], (len(pairs), joints))
        self._ones = np.ones(joints)
        self._margins_m = np.array([pair.margin_m for pair in pairs])
        self._keep_m = self._margins_m.copy()
        self._stop_room_m = np.array([(pair.margin_m - pair.yield_m) / 2 for pair in pairs])
        # At these joint positions, each pair was at least this far apart.
        self._seen_at, self._seen_m = np.zeros_like(self._levers), np.full(len(pairs), -np.inf)

    def settle(self, positions: Sequence[Array]) -> None:
        """Take the arms to stand at `positions`. A pair within its margin may come no nearer."""
        poses = self._poses_at(positions)
        for index, pair in enumerate(self._pairs):
            found = self._measure(pair, poses)
            normal = np.array(found.normal)
            frame = poses[0][0 if self._two_arms else pair.other.segment]
            self._remember_plane(index, normal @ frame[:3, :3])
            self._seen_m[index] = found.min_distance
        self._seen_at[:] = np.concatenate(positions)
        self._keep_m = np.minimum(self._margins_m, self._seen_m)

    def nearest(self, positions: Sequence[Array]) -> Gap | None:
        """Return the pair that has the least room beyond its margin at `positions`."""
        poses, best = self._poses_at(positions), None
        moved_m = (self._levers * np.abs(np.concatenate(positions) - self._seen_at)).sum(axis=1)
        bounds_m = self._seen_m - moved_m - self._margins_m
        for index in bounds_m.argsort().tolist():
            if best and bounds_m[index] >= best.distance_m - best.margin_m:
                break
            pair = self._pairs[index]
            found = self._measure(pair, poses)
            self._seen_at[index], self._seen_m[index] = (
                np.concatenate(positions),
                found.min_distance,
            )
            if not best or found.min_distance - pair.margin_m < best.distance_m - best.margin_m:
                ends_m = np.array([found.getNearestPoint2(), found.getNearestPoint1()])
                names = pair.moving.name, pair.other.name
                best = Gap(*names, found.min_distance, pair.margin_m, ends_m)
        return best

    def approach(self, sweeps: Sequence[Sweep], mover: int = 0) -> Approach | None:
        """Return a pair that cannot be proved to stay apart, if there is one.

        Args:
            sweeps: One for each of the bodies. The two may be anywhere on them at the same time.
            mover: The index of the sweep that is new, whose path must keep the whole margin.
        """
        (low, high), bulge = sweeps[0].box, sweeps[0].largest_bulge
        if self._two_arms:
            low, high = np.concatenate([sweeps[0].box, sweeps[1].box], axis=1)
            bulge = np.concatenate([bulge, sweeps[1].largest_bulge])
        furthest = np.maximum(high - self._seen_at, self._seen_at - low)
        moved_m = (self._levers * furthest) @ self._ones
        far = self._seen_m - moved_m >= self._margins_m
        # A pair that has left its margin must keep all of it again.
        np.copyto(self._keep_m, self._margins_m, where=far)
        (near,) = (~far).nonzero()
        if not len(near):
            return None
        gaps_m = self._plane_gaps(near, sweeps)
        bulges_m = (self._levers @ bulge)[near]
        free = near[gaps_m - bulges_m >= self._margins_m[near]]
        self._keep_m[free] = self._margins_m[free]
        if len(free) == len(near):
            return None
        keep_m = self._keep_m[near]
        least_m = keep_m - np.minimum(np.maximum(keep_m / 2, _PLAY_M), self._stop_room_m[near])
        room_m = np.minimum(gaps_m - keep_m, gaps_m - bulges_m - least_m)
        for place in sorted(np.flatnonzero(~(room_m >= 0)).tolist(), key=room_m.__getitem__):
            if found := self._prove(near[place], sweeps, mover, least_m[place]):
                return found
        return None

    def _plane_gaps(self, near: Indices, sweeps: Sequence[Sweep]) -> Array:
        """Return each pair's least gap across its plane, and note the gap half way along."""
        segments = [self._segments[index] for index in near.tolist()]
        middles = [each.path[len(each.path) // 2] for each in sweeps]
        if not self._two_arms:
            poses = _relative_poses(sweeps[0].poses, segments)
            gaps_m = self._moving.clearances(near, segments, poses)
            self._seen_at[near] = sweeps[0].positions[middles[0]]
            self._seen_m[near] = gaps_m[:, middles[0]]
            return np.asarray(gaps_m.min(axis=1))
        sides_m = []
        for index, side in enumerate((self._moving, self._other)):
            keys = [(each[index], 0) for each in segments]
            sides_m.append(side.clearances(near, keys, _relative_poses(sweeps[index].poses, keys)))
        self._seen_at[near] = [*sweeps[0].positions[middles[0]], *sweeps[1].positions[middles[1]]]
        self._seen_m[near] = sides_m[0][:, middles[0]] + sides_m[1][:, middles[1]]
        return np.asarray(sides_m[0].min(axis=1) + sides_m[1].min(axis=1))

    def _prove(
        self, index: int, sweeps: Sequence[Sweep], mover: int, least_m: float
    ) -> Approach | None:
        pair, own = self._pairs[index], sweeps[0]
        if pair.other_levers is None:
            tracks = [track_seen_from_other(pair, own), Track.still(pair.other.shape)]
        else:
            sides = zip(
                (pair.moving, pair.other), sweeps, (pair.levers, pair.other_levers), strict=True
            )
            tracks = [
                _track(part, on.poses[part.segment], on, levers) for part, on, levers in sides
            ]
        keep_m = float(self._keep_m[index])
        verdict = prove_apart(tracks[mover], tracks[1 - mover], keep_m, least_m)
        self._remember_plane(index, -verdict.normal if mover else verdict.normal)
        if not self._two_arms:
            self._seen_at[index], self._seen_m[index] = (
                own.positions[verdict.point],
                verdict.distance_m,
            )
        if verdict.apart:
            return None
        names = pair.moving.name, pair.other.name
        return Approach(names[mover], names[1 - mover], keep_m, self._two_arms)

    def _remember_plane(self, index: int, normal: Array) -> None:
        """`normal` is in the world for two arms, and otherwise in the other part's segment."""
        shape = self._pairs[index].other.shape
        if not abs(normal @ normal - 1) < 1e-9 or shape.kind == "floor":
            normal = shape.pose[:3, 2]  # any unit vector gives a true bound
        if self._two_arms:
            self._moving.aim(index, normal, 0.0)
            self._other.aim(index, -normal, 0.0)
        else:
            along = normal @ shape.pose[:3]
            self._moving.aim(index, normal, along[3] + shape.extent(along[None, :3])[0])

    def _poses_at(self, positions: Sequence[Array]) -> list[Array]:
        pairs = zip(self._bodies, positions, strict=True)
        return [body.poses(position[None])[:, 0] for body, position in pairs]

    def _measure(self, pair: Pair, poses: Sequence[Array]) -> Any:
        moving, other = pair.moving, pair.other
        moving_at = poses[0][moving.segment] @ moving.shape.pose
        other_at = poses[-1][other.segment] @ other.shape.pose
        return separation(moving.shape, moving_at, other.shape, other_at)


def track_seen_from_other(pair: Pair, sweep: Sweep) -> Track:
    """Return the moving part's track in the frame of the other's segment, on the same arm."""
    (poses,) = _relative_poses(sweep.poses, [(pair.moving.segment, pair.other.segment)]).values()
    return _track(pair.moving, poses, sweep, pair.levers)


def _track(part: Part, poses: Array, sweep: Sweep, levers: Array) -> Track:
    own = poses @ part.shape.pose
    return Track(part.shape, own, sweep.path, sweep.corners, sweep.bulges @ levers)


def _relative_poses(poses: Array, keys: Sequence[Key]) -> dict[Key, Array]:
    """Return, for each key, its segment's poses as the other sees them: (points, 4, 4)."""
    relative, inverses = {}, {}
    for segment, viewer in set(keys):
        if viewer and viewer not in inverses:
            inverse = inverses[viewer] = poses[viewer].swapaxes(1, 2).copy()
            inverse[:, :3, 3:] = -inverse[:, :3, :3] @ poses[viewer, :, :3, 3:]
            inverse[:, 3, :3] = 0.0
        relative[segment, viewer] = inverses[viewer] @ poses[segment] if viewer else poses[segment]
    return relative
