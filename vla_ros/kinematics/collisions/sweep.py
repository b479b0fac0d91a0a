"""A set of joint positions that an arm may pass through, as samples and the cells between them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from vla_ros.arrays import Array
from vla_ros.kinematics.collisions.body import Body


@dataclass(frozen=True, eq=False)
class Sweep:
    """Within a cell, each point of the arm stays near the hull of its places at the corners.

    So a plane that has all four corners on one side, with that much room, has the whole cell there.
    No obstacle is too thin for that test.

    Attributes:
        body: The arm.
        positions: (points, joints). The first is where the motion starts.
        path: Which of them the arm is meant to pass. The others it meets only if it is stopped.
        corners: (4, cells), as indices of points.
        bulges: (cells, joints). Times a part's levers, this is how near it stays to that hull.
    """

    body: Body
    positions: Array
    path: NDArray[np.intp]
    corners: NDArray[np.intp]
    bulges: Array

    @classmethod
    def over(cls, body: Body, grid: Array) -> "Sweep":
        """Return the smooth surface through an evenly sampled `grid`, (rows, columns, joints).

        Its first column is the path, and each row a stop from there.
        """
        rows, columns, joints = grid.shape
        path, corners = _cells(rows, columns)
        down = _bulges(grid, body.turns)
        across = _bulges(grid.swapaxes(0, 1), body.turns).swapaxes(0, 1)
        if columns > 1:
            down = np.maximum(down[:, 1:], down[:, :-1])
        if rows > 1:
            across = np.maximum(across[1:], across[:-1])
        bulges = (down + across).reshape(-1, joints)
        return cls(body, grid.reshape(-1, joints), path, corners, bulges)

    @classmethod
    def along(cls, body: Body, path: Array) -> "Sweep":
        """Return the smooth path through `path`, (points, joints). One point is a pose."""
        return cls.over(body, path[:, None])

    def joined(self, other: "Sweep") -> "Sweep":
        """Return all that is in either."""
        count = len(self.positions)
        return Sweep(
            self.body,
            np.concatenate([self.positions, other.positions]),
            np.concatenate([self.path, other.path + count]),
            np.concatenate([self.corners, other.corners + count], axis=1),
            np.concatenate([self.bulges, other.bulges]),
        )

    @cached_property
    def poses(self) -> Array:
        """(segments, points, 4, 4)."""
        return self.body.poses(self.positions)

    @cached_property
    def largest_bulge(self) -> Array:
        """(joints,)."""
        return np.asarray(self.bulges.max(axis=0))

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The middle of each joint's range, and half its width."""
        low, high = self.positions.min(axis=0), self.positions.max(axis=0)
        return (low + high) / 2, (high - low) / 2 + self.largest_bulge


def _bulges(grid: Array, turns: Array) -> Array:
    """Return how far the motion between each two rows can leave its chord, for unit levers."""
    if len(grid) == 1:
        return np.zeros_like(grid)
    steps = grid[1:] - grid[:-1]
    sizes = np.abs(steps)
    # Even on a straight line in joint space, the joints that turn carry the arm along arcs.
    bulges = sizes * (sizes @ (turns / 4))[..., None]
    if len(steps) > 1:
        bends = np.abs(steps[1:] - steps[:-1]) / 8
        bends = np.concatenate([bends[:1], bends, bends[-1:]])
        bulges += np.maximum(bends[1:], bends[:-1])
    return np.asarray(bulges)


@lru_cache(maxsize=64)
def _cells(rows: int, columns: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    index = np.arange(rows * columns).reshape(rows, columns)
    sides = [(slice(0, max(n - 1, 1)), slice(min(1, n - 1), n)) for n in (rows, columns)]
    return index[:, 0], np.array([index[a, b].ravel() for a in sides[0] for b in sides[1]])
