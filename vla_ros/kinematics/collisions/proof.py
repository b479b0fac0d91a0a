"""Proves that two shapes stay apart over their sweeps, with planes that lie between them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vla_ros.arrays import Array
from vla_ros.kinematics.collisions.shapes import Shape, separation

# A pair that needs more planes than this is not proved apart. A slower plan needs fewer.
_MAX_PLANES = 40
# coal's distances are exact to about a tenth of this.
_ROUNDING_M = 1e-5
# Nearer than this, a concave mesh cannot say which side the other shape is on.
_ON_THE_MESH_M = 5e-4


@dataclass(frozen=True, eq=False)
class Track:
    """One shape over a sweep.

    Attributes:
        poses: (points, 4, 4): those of the shape's own frame.
        path: The points on the planned path.
        corners: (4, cells).
        bulges_m: (cells,).
    """

    shape: Shape
    poses: Array
    path: NDArray[np.intp]
    corners: NDArray[np.intp]
    bulges_m: Array

    @classmethod
    def still(cls, shape: Shape) -> "Track":
        return cls(shape, shape.pose[None], _FIRST[0], _FIRST, np.zeros(1))

    def lowest(self, normal: Array) -> Array:
        """Return (points,): the least of `normal` · x over the shape."""
        along = normal @ self.poses[:, :3]
        return np.asarray(along[:, 3] - self.shape.extent(-along[:, :3]))

    def shift_m(self, point: int) -> Array:
        """Return (points,): a bound on how far any of the shape is from where it is at `point`."""
        change = self.poses[:, :3] - self.poses[point, :3]
        turn = np.sqrt((change[..., :3] ** 2).sum(axis=(1, 2)) / 2)
        return np.asarray(np.linalg.norm(change[..., 3], axis=1) + turn * self.shape.radius_m)


_FIRST = np.zeros((4, 1), np.intp)


@dataclass(frozen=True, eq=False)
class Verdict:
    """`normal` and `distance_m` are those at the nearest of the points that were measured."""

    apart: bool
    normal: Array
    distance_m: float
    point: int


def prove_apart(mover: Track, other: Track, keep_m: float, least_m: float) -> Verdict:
    """Find out whether two shapes stay apart, wherever each of them is on its track.

    Args:
        mover: A convex shape.
        other: It may be a concave mesh, if it stands still.
        keep_m: For the mover's path, unless that starts nearer. Then it may come no nearer.
        least_m: For everything, between the samples too.
    """
    concave = other.shape.triangles is not None
    least_m = max(least_m, _ON_THE_MESH_M) if concave else least_m
    cells, pair = len(mover.bulges_m), (0, 0)
    tried: set[tuple[int, int]] = set()
    # Rows are the mover's cells and then its path's points; columns are the other's cells.
    room_m = np.full((cells + len(mover.path), len(other.bulges_m)), -np.inf)
    nearest = None
    while len(tried) < (len(mover.poses) if concave else _MAX_PLANES):
        found = separation(mover.shape, mover.poses[pair[0]], other.shape, other.poses[pair[1]])
        distance_m, normal = found.min_distance, np.array(found.normal)
        if not tried:
            keep_m = min(keep_m, distance_m - _ROUNDING_M)
        tried.add(pair)
        if nearest is None or distance_m < nearest[1]:
            nearest = normal, distance_m, pair[0]
        if not distance_m >= least_m:
            break
        low, high = mover.lowest(normal), -other.lowest(-normal)
        edge = high[other.corners].max(axis=0)
        by_cell = low[mover.corners].min(axis=0)
        if concave:  # no plane may fit, but the distance shrinks no faster than the shape moves
            by_shift = high[0] + distance_m - mover.shift_m(pair[0])
            by_cell = np.fmax(by_cell, by_shift[mover.corners].min(axis=0))
            low = np.fmax(low, by_shift)
        by_cell = (by_cell - mover.bulges_m - least_m)[:, None] - edge - other.bulges_m
        by_point = (low[mover.path] - keep_m)[:, None] - edge
        np.fmax(room_m, np.concatenate([by_cell, by_point]), out=room_m)
        row, column = divmod(int(room_m.argmin()), room_m.shape[1])
        if room_m[row, column] >= 0:
            return Verdict(True, *nearest)
        own = mover.corners[:, row] if row < cells else mover.path[row - cells, None]
        left = {(a, b) for a in own.tolist() for b in other.corners[:, column].tolist()} - tried
        if not left:
            break
        pair = min(left, key=lambda each: low[each[0]] - high[each[1]])
    assert nearest is not None
    return Verdict(False, *nearest)
