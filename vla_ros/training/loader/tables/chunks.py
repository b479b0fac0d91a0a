"""Chunk alignment: from a table's action rows to steps that each cover several of them."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Action
from vla_ros.recordings.datasets.table import Values

Places = NDArray[np.int64]


def aligned_chunks(
    rows: Values,
    places: Places,
    starts: Places,
    rows_in_a_step: Fraction,
    action: Action,
    grippers: Sequence[int],
) -> tuple[Values, NDArray[np.bool_]]:
    """Return the chunk that begins at each of `starts`, (R, L, D), and which steps are valid.

    `places` says where each of `rows` lies, in the table's periods; those between were lost.
    `action` is the rows' convention, in which `undeclared` counts as absolute. A step that lacks
    a row is not valid, and stands still.
    """
    edges = [int(step * rows_in_a_step + Fraction(1, 2)) for step in range(action.chunk_length + 1)]
    bounds = starts[:, None] + np.array(edges)
    indices = np.searchsorted(places, bounds)
    first, last = indices[:, :-1], np.maximum(indices[:, 1:] - 1, 0)
    steps = rows[last]
    if action.space in ("joint_absolute", "cartesian_absolute", "undeclared"):
        return steps, places[last] == bounds[:, 1:] - 1

    counts = np.diff(indices)
    valid = counts == np.diff(edges)
    moving = np.setdiff1d(np.arange(rows.shape[1]), grippers)
    combined = np.zeros_like(steps)
    for count in np.unique(counts[valid]).tolist():
        chosen = valid & (counts == count)
        # Many chunks share a step, so each is worked out once.
        beginnings, which = np.unique(first[chosen], return_inverse=True)
        runs = rows[beginnings[:, None] + np.arange(count)]
        combined[chosen] = _combine(runs, action, moving)[which]
    steps[..., moving] = combined[..., moving]
    return steps, valid


def _combine(runs: Values, action: Action, moving: Places) -> Values:
    """Return (N, D) for (N, rows, D)."""
    if action.space == "joint_velocity":
        return np.asarray(runs.mean(axis=1))
    combined = np.asarray(runs.sum(axis=1))
    if action.space == "cartesian_delta" and runs.shape[1] > 1:
        for columns in moving.reshape(-1, 6):
            combined[:, columns] = _compose(runs[..., columns], action)
    return combined


def _compose(runs: Values, action: Action) -> Values:
    """Return the one move, (N, 6), that ends where the (N, rows, 6) moves do."""
    from scipy.spatial.transform import Rotation

    euler = action.rotation == "euler"
    shift, turn = np.zeros((len(runs), 3)), Rotation.identity(len(runs))
    for row in runs.swapaxes(0, 1):
        angles = row[:, 3:] * action.rotation_scale
        more = Rotation.from_euler("xyz", angles) if euler else Rotation.from_rotvec(angles)
        if action.frame == "tool":
            shift, turn = shift + turn.apply(row[:, :3].copy()), turn * more
        else:
            shift, turn = shift + row[:, :3], more * turn
    angles = turn.as_euler("xyz") if euler else turn.as_rotvec()
    return np.hstack([shift, angles / action.rotation_scale])
