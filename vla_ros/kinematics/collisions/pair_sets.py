"""Checks many pairs of shapes over a sweep, and spends time only on those that are near.

A pair is cleared by the first of three tests that it passes: its last distance against how far the
joints have gone since; its last separating plane, at all samples at once; or new planes from coal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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

Indices = NDArray[np.intp]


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
    """One part of each pair, as arrays."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.segments = np.array([part.segment for part in parts], np.intp)
        self._poses = np.reshape([part.shape.pose for part in parts], (-1, 4, 4))
        self._halves_m = np.reshape([part.shape.half_m for part in parts], (-1, 1, 3))
        self._discs_m = np.reshape([part.shape.disc_m for part in parts], (-1, 1))
        self._balls_m = np.reshape([part.shape.ball_m for part in parts], (-1, 1))

    def lowest(self, pairs: Indices, normals: Array, poses: Array) -> Array:
        """Return (pairs, points): the least of normal · x over each part's bounding shape.

        Args:
            pairs: Which ones.
            normals: (pairs, 3).
            poses: (pairs, points, 4, 4): those of each part's segment, in the normal's frame.
        """
        weights = normals[:, None, :, None] * self._poses[pairs].swapaxes(1, 2)[:, :, None, :]
        rows = poses.reshape(len(pairs), -1, 16)[:, :, :12]
        along = weights.reshape(-1, 4, 12) @ rows.swapaxes(1, 2)
        across = np.sqrt(along[:, 0] ** 2 + along[:, 1] ** 2) * self._discs_m[pairs]
        extents = (self._halves_m[pairs] @ np.abs(along[:, :3]))[:, 0]
        return np.asarray(along[:, 3] - extents - across - self._balls_m[pairs])


class PairSet:
    """Pairs within one arm and what stands still, or pairs of one part from each of two arms.

    Call `settle` before the first check.

    Args:
        pairs: Those to check.
        bodies: The arm of every `moving`, and that of every `other` if that is another.
    """

    def __init__(self, pairs: Sequence[Pair], bodies: Sequence[Body]) -> None:
        self._pairs, self._bodies, self._two_arms = pairs, bodies, len(bodies) == 2
        self._moving = _Side([pair.moving for pair in pairs])
        self._other = _Side([pair.other for pair in pairs])
        levers = [[p.levers, *[p.other_levers] * self._two_arms] for p in pairs]
        joints = sum(len(body.low) for body in bodies)
        self._levers = np.reshape([np.concatenate(each) for each in levers], (len(pairs), joints))
        self._margins_m = np.array([pair.margin_m for pair in pairs])
        self._keep_m = self._margins_m.copy()
        self._stop_room_m = np.array([(pair.margin_m - pair.yield_m) / 2 for pair in pairs])
        # Each pair's plane: in the world for two arms, and otherwise in the other part's segment.
        self._normals, self._heights_m = np.zeros((len(pairs), 3)), np.zeros(len(pairs))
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
        middle, half = sweeps[0].box
        if self._two_arms:
            middle, half = np.concatenate([sweeps[0].box, sweeps[1].box], axis=1)
        moved_m = np.einsum("pj,pj->p", self._levers, np.abs(middle - self._seen_at) + half)
        near = np.flatnonzero(~(self._seen_m - moved_m >= self._margins_m))
        if not len(near):
            return None
        gaps_m, centre_m, centre = self._plane_gaps(near, sweeps)
        self._seen_at[near], self._seen_m[near] = centre, centre_m
        bulges_m = self._levers[near] @ np.concatenate([each.largest_bulge for each in sweeps])
        # A pair that has left its margin must keep all of it again.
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

    def _plane_gaps(self, near: Indices, sweeps: Sequence[Sweep]) -> tuple[Array, Array, Array]:
        """Return each pair's least gap across its plane, the gap at one point, and that point."""
        normals, poses = self._normals[near], sweeps[0].poses
        points = [each.path[len(each.path) // 2] for each in sweeps]
        centre = np.concatenate([s.positions[p] for s, p in zip(sweeps, points, strict=True)])
        if self._two_arms:
            low = self._moving.lowest(near, normals, poses[self._moving.segments[near]])
            high = -self._other.lowest(near, -normals, sweeps[1].poses[self._other.segments[near]])
            return (
                low.min(axis=1) - high.max(axis=1),
                low[:, points[0]] - high[:, points[1]],
                centre,
            )
        couples = [
            *zip(
                self._moving.segments[near].tolist(),
                self._other.segments[near].tolist(),
                strict=True,
            )
        ]
        places = {couple: place for place, couple in enumerate(dict.fromkeys(couples))}
        relative = _relative_poses(poses, [*places])[[places[couple] for couple in couples]]
        gaps_m = self._moving.lowest(near, normals, relative) - self._heights_m[near, None]
        return gaps_m.min(axis=1), gaps_m[:, points[0]], centre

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
        shape = self._pairs[index].other.shape
        if not abs(normal @ normal - 1) < 1e-6 or shape.kind == "floor":
            normal = shape.pose[:3, 2]  # any unit vector gives a true bound
        along = normal @ shape.pose[:3]
        self._normals[index] = normal
        self._heights_m[index] = along[3] + shape.extent(along[None, :3])[0]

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
    (poses,) = _relative_poses(sweep.poses, [(pair.moving.segment, pair.other.segment)])
    return _track(pair.moving, poses, sweep, pair.levers)


def _track(part: Part, poses: Array, sweep: Sweep, levers: Array) -> Track:
    own = poses @ part.shape.pose
    return Track(part.shape, own, sweep.path, sweep.corners, sweep.bulges @ levers)


def _relative_poses(poses: Array, couples: Sequence[tuple[int, int]]) -> Array:
    """Return (couples, points, 4, 4): each couple's first segment, seen from its second."""
    relative = np.empty((len(couples), *poses.shape[1:]))
    inverses: dict[int, Array] = {}
    for out, (segment, viewer) in zip(relative, couples, strict=True):
        if not viewer:
            out[:] = poses[segment]
            continue
        if viewer not in inverses:
            inverse = inverses[viewer] = poses[viewer].swapaxes(1, 2).copy()
            inverse[:, :3, 3] = -np.einsum(
                "tij,ti->tj", poses[viewer, :, :3, :3], inverse[:, 3, :3]
            )
            inverse[:, 3, :3] = 0.0
        np.matmul(inverses[viewer], poses[segment], out=out)
    return relative
