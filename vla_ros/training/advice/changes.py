"""How much the actions change from frame to frame, and what longer steps lose of their path."""

from collections.abc import Sequence

import numpy as np

from vla_ros.training.advice.trace import Array, Demonstrations, Meaning

# A column's range counts as at least this share of the largest. Otherwise a joint that shows only
# noise would weigh as much as one that moves.
_MIN_RANGE_SHARE = 0.1


def scaled_paths(demonstrations: Demonstrations, meaning: Meaning | None) -> list[Array]:
    """Return each episode's targets, (T, m), in units of each column's range."""
    paths = [trace.actions for trace in demonstrations.traces]
    if meaning == "change":
        paths = [path.cumsum(axis=0) for path in paths]
    ranges = np.ptp(np.concatenate(paths), axis=0)
    ranges = np.maximum(ranges, _MIN_RANGE_SHARE * ranges.max(initial=0))
    return [path / np.where(ranges > 0, ranges, 1) for path in paths]


def changes(paths: Sequence[Array], skip: int = 1) -> Array:
    """Return the largest change of any column over `skip` frames, from each frame."""
    return _largest([path[skip:] - path[:-skip] for path in paths])


def corner_cut(paths: Sequence[Array], skip: int) -> float:
    """Return how far straight steps of `skip` frames stray from the recorded paths.

    It is the 95th percentile of the error at a step's middle, as a share of the column's range.
    """
    half = skip // 2
    errors = _largest(
        [
            path[:-skip] + (path[skip:] - path[:-skip]) * half / skip - path[half : half - skip]
            for path in paths
            if len(path) > skip
        ]
    )
    return float(np.quantile(errors, 0.95)) if len(errors) else 0.0


def _largest(differences: Sequence[Array]) -> Array:
    return np.concatenate([[], *(np.abs(each).max(axis=1, initial=0) for each in differences)])
