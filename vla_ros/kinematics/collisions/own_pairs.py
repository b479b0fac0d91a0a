"""Works out which of an arm's own shapes need checking against each other, and the floor."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from vla_ros.arrays import Array
from vla_ros.kinematics.collisions.body import Body, Part
from vla_ros.kinematics.collisions.pair_sets import Pair, track_seen_from_other
from vla_ros.kinematics.collisions.proof import Track, prove_apart
from vla_ros.kinematics.collisions.shapes import separation
from vla_ros.kinematics.collisions.sweep import Sweep

# All poses of two joints can be searched. Shapes that more joints lie between are always checked.
_MAX_JOINTS_SEARCHED = 2
# Each joint's range is searched at so many positions.
_POSITIONS = 41
# A pair that is proved this far apart at every pose never touches.
_NEVER_M = 1e-3
# A pair that is within its margin at so many random ones of those poses always is.
_ALWAYS_POSES = 200


def own_pairs(body: Body, parts: Sequence[Part], margin_m: float, yield_m: float) -> Iterator[Pair]:
    """Yield the pairs among `parts` that can touch, and do not always.

    A pair that the arm's build brings within the margin, but never into contact, is left out too.
    `yield_m` is added for the parts that many joints lie between.
    """
    above = _links_above(body, {part.link for part in parts if part.name == part.link})
    sweeps: dict[tuple[int, ...], Sweep] = {}
    for other, moving in combinations(sorted(parts, key=lambda part: part.segment), 2):
        if moving.segment == other.segment or above.get(moving.name) == other.name:
            continue
        if moving.touches and other.shape.kind == "floor":
            continue
        pair = Pair(moving, other, margin_m, body.levers(moving, other.segment))
        joints = tuple(np.flatnonzero(pair.levers).tolist())
        if len(joints) > _MAX_JOINTS_SEARCHED:
            yield pair.yielding(yield_m)
            continue
        if joints not in sweeps:
            sweeps[joints] = _all_poses(body, joints)
        if needed := _searched(pair, sweeps[joints]):
            yield needed


def _links_above(body: Body, solid: set[str]) -> dict[str, str]:
    """Return, for each link with shapes, the nearest such link that it is joined to."""
    above = {}
    for link in solid:
        for candidate in body.description.ancestors(link)[1:]:
            if candidate in solid:
                if (
                    len(body.line(body.segments[link])) - len(body.line(body.segments[candidate]))
                    < 2
                ):
                    above[link] = candidate
                break
    return above


def _all_poses(body: Body, joints: tuple[int, ...]) -> Sweep:
    grid = np.zeros((_POSITIONS if len(joints) > 1 else 1, _POSITIONS, len(body.low)))
    for axis, joint in enumerate(joints):
        low, high = body.low[joint], body.high[joint]
        high = min(high, low + 2 * np.pi) if body.turns[joint] == 1 else high
        grid[..., joint] = np.expand_dims(np.linspace(low, high, _POSITIONS), axis)
    return Sweep(body, grid)


def _searched(pair: Pair, sweep: Sweep) -> Pair | None:
    moving, other = pair.moving.shape, pair.other.shape
    track = track_seen_from_other(pair, sweep)
    verdict = prove_apart(track, Track.still(other), _NEVER_M, _NEVER_M)
    if verdict.apart:
        return None
    least_m = most_m = verdict.distance_m
    normals = np.zeros((len(track.poses), 3))
    for count, index in enumerate(np.random.default_rng(0).permutation(len(track.poses))):
        if least_m <= 0 and (most_m >= pair.margin_m or count > _ALWAYS_POSES):
            break
        found = separation(moving, track.poses[index], other, other.pose)
        least_m, most_m = min(least_m, found.min_distance), max(most_m, found.min_distance)
        normals[index] = found.normal
    if least_m <= 0 or _changes_sides(normals.reshape(-1, _POSITIONS, 3)):
        return pair if most_m >= pair.margin_m else None
    return pair if least_m >= pair.margin_m else None


def _changes_sides(normals: Array) -> bool:
    """Whether one shape may pass through the other between two neighbouring poses of the grid."""
    neighbours = normals[1:] * normals[:-1], normals[:, 1:] * normals[:, :-1]
    return any((each.sum(axis=2) < 0).any() for each in neighbours)
