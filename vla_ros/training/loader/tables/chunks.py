"""Chunk alignment: from a table's action rows to steps that each cover several of them."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Action
from vla_ros.recordings.datasets.table import Values

Indices = NDArray[np.int64]


def aligned_chunks(
    rows: Values,
    row_times: Indices,
    starts: Indices,
    rows_per_step: Fraction,
    action: Action,
    grippers: Sequence[int],
) -> tuple[Values, NDArray[np.bool_]]:
    """Build action chunks from a table's rows, where one step may cover several rows.

    An absolute step is the last of its rows, a velocity their mean, and a delta their sum or
    composition. A gripper always takes the last row's value.

    Args:
        rows: The recorded actions, (N, D).
        row_times: Each row's time in periods of the table, (N,), increasing. A gap means lost rows.
        starts: The time at which each chunk begins, (R,), in the same periods.
        rows_per_step: A step's length in those periods.
        action: The rows' convention, with the chunk length L. `undeclared` counts as absolute.
        grippers: The columns that are grippers.

    Returns:
        The chunks, (R, L, D), and which steps are valid, (R, L). A step that lacks a row is not
            valid, and stands still.
    """
    edges = [int(step * rows_per_step + Fraction(1, 2)) for step in range(action.chunk_length + 1)]
    bounds = starts[:, None] + np.array(edges)
    indices = np.searchsorted(row_times, bounds)
    first, last = indices[:, :-1], np.maximum(indices[:, 1:] - 1, 0)
    steps = rows[last]
    if action.space in ("joint_absolute", "cartesian_absolute", "undeclared"):
        return steps, row_times[last] == bounds[:, 1:] - 1

    counts = np.diff(indices)
    valid = counts == np.diff(edges)
    arm_columns = np.setdiff1d(np.arange(rows.shape[1]), grippers)
    combined = np.zeros_like(steps)
    for count in np.unique(counts[valid]).tolist():
        chosen = valid & (counts == count)
        # Many chunks share a step, so each is worked out once.
        beginnings, which = np.unique(first[chosen], return_inverse=True)
        groups = rows[beginnings[:, None] + np.arange(count)]
        combined[chosen] = _combine(groups, action, arm_columns)[which]
    steps[..., arm_columns] = combined[..., arm_columns]
    return steps, valid


def _combine(groups: Values, action: Action, arm_columns: Indices) -> Values:
    """Merge each group of velocities or deltas, (N, rows, D), into one step, (N, D)."""
    if action.space == "joint_velocity":
        return np.asarray(groups.mean(axis=1))
    combined = np.asarray(groups.sum(axis=1))
    if action.space == "cartesian_delta" and groups.shape[1] > 1:
        for columns in arm_columns.reshape(-1, 6):
            combined[:, columns] = _compose(groups[..., columns], action)
    return combined


def _compose(groups: Values, action: Action) -> Values:
    """Return the one move, (N, 6), that ends where the (N, rows, 6) moves do."""
    from scipy.spatial.transform import Rotation

    euler = action.rotation == "euler"
    translation, rotation = np.zeros((len(groups), 3)), Rotation.identity(len(groups))
    for row in groups.swapaxes(0, 1):
        angles = row[:, 3:] * action.rotation_scale
        increment = Rotation.from_euler("xyz", angles) if euler else Rotation.from_rotvec(angles)
        if action.frame == "tool":
            translation, rotation = (
                translation + rotation.apply(row[:, :3].copy()),
                rotation * increment,
            )
        else:
            translation, rotation = translation + row[:, :3], increment * rotation
    angles = rotation.as_euler("xyz") if euler else rotation.as_rotvec()
    return np.hstack([translation, angles / action.rotation_scale])
