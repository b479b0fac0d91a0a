"""A set of joint positions that an arm may pass through, as samples and the cells between them."""

from functools import cached_property, lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from vla_ros.arrays import Array
from vla_ros.kinematics.collisions.body import Body


class Sweep:
    """Within a cell, each point of the arm stays near the hull of its places at the corners.

    So a plane that has all four corners on one side, with that much room, has the whole cell there.
    No obstacle is too thin for that test.

    Args:
        body: The arm.
        grids: Smooth surfaces, each evenly sampled as (columns, rows, joints). The first column is
            the path, and each row a stop from there. One column is a bare path.

    Attributes:
        positions: (points, joints). The first is where the motion starts.
        path: Which of them the arm is meant to pass. The others it meets only if it is stopped.
        corners: (4, cells), as indices of points.
        largest_bulge: (joints,): no less than any of `bulges`, and quicker to find.
    """

    def __init__(self, body: Body, *grids: Array) -> None:
        self.body, self._grids = body, grids
        self.path, self.corners = _cells(tuple(grid.shape[:2] for grid in grids))
        self.positions = np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in grids])
        self.largest_bulge = reduce(np.maximum, (_largest(grid, body.turns) for grid in grids))

    @cached_property
    def poses(self) -> Array:
        """(segments, points, 4, 4)."""
        return self.body.poses(self.positions)

    @cached_property
    def bulges(self) -> Array:
        """(cells, joints). Times a part's levers, this is how near it stays to a cell's hull."""
        found = []
        for grid in self._grids:
            across = _bulges(grid, self.body.turns)
            along = _bulges(grid.swapaxes(0, 1), self.body.turns).swapaxes(0, 1)
            if grid.shape[1] > 1:
                across = np.maximum(across[:, 1:], across[:, :-1])
            if len(grid) > 1:
                along = np.maximum(along[1:], along[:-1])
            found.append((across + along).reshape(-1, grid.shape[2]))
        return np.concatenate(found)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The least and the greatest position of each joint."""
        by_joint = self.positions.T.copy()
        return by_joint.min(axis=1) - self.largest_bulge, by_joint.max(axis=1) + self.largest_bulge


def _largest(grid: Array, turns: Array) -> Array:
    """Return (joints,): what `_bulges` gives for the largest step and bend in each direction."""
    columns, rows, joints = grid.shape
    by_joint = grid.transpose(2, 0, 1)
    changes = np.zeros((2, 2, joints, columns, rows))
    steps, bends = changes
    np.subtract(by_joint[:, 1:], by_joint[:, :-1], out=steps[0, :, 1:])
    np.subtract(by_joint[..., 1:], by_joint[..., :-1], out=steps[1, ..., 1:])
    np.subtract(steps[0, :, 2:], steps[0, :, 1:-1], out=bends[0, :, 2:])
    np.subtract(steps[1, ..., 2:], steps[1, ..., 1:-1], out=bends[1, ..., 2:])
    steps, bends = np.abs(changes).reshape(2, 2, joints, -1).max(axis=3)
    return np.asarray(steps @ turns @ steps / 4 + (bends[0] + bends[1]) / 8)


def _bulges(grid: Array, turns: Array) -> Array:
    """Return how far the motion between neighbours can leave its chord, for unit levers."""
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


@lru_cache(maxsize=256)
def _cells(sizes: tuple[tuple[int, ...], ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the path's points and the cells' corners, for grids of these columns and rows."""
    paths, corners, first = [], [], 0
    for size in sizes:
        index = first + np.arange(size[0] * size[1]).reshape(size)
        sides = [(slice(0, max(n - 1, 1)), slice(min(1, n - 1), n)) for n in size]
        paths.append(index[0])
        corners.append([index[a, b].ravel() for a in sides[0] for b in sides[1]])
        first += index.size
    return np.concatenate(paths), np.concatenate(corners, axis=1)
