"""How many of a periodic stream's samples are missing, going by the stamps of the rest."""

from collections.abc import Sequence

import numpy as np

# Fewer intervals than this show no period.
_LEAST_INTERVALS = 3
# In periods: how near to a whole number of them the long intervals must be on average, to count as
# lost samples. Intervals that have nothing to do with the period average 0.25.
_ON_THE_GRID = 0.12
# A longer interval means that the stream was stopped, and not that samples were lost.
_PAUSE_NS = 2_000_000_000


def missing_share(stamps_ns: Sequence[int]) -> float:
    """Return 0 to 1. A pause is not loss, and nor are stamps that are merely uneven."""
    intervals = np.sort(np.diff(np.asarray(stamps_ns, dtype=np.int64)))
    intervals = intervals[(intervals > 0) & (intervals < _PAUSE_NS)]
    if len(intervals) < _LEAST_INTERVALS:
        return 0.0
    # When most are lost, only the shortest intervals are one period long.
    shortest = intervals[intervals < 1.5 * intervals[len(intervals) // 20]]
    for period in shortest.mean(), intervals[len(intervals) // 2]:
        periods = intervals[intervals > 1.5 * period] / period
        if len(periods) and np.abs(periods - periods.round()).mean() < _ON_THE_GRID:
            missing = float((periods.round() - 1).sum())
            return missing / (missing + len(intervals))
    return 0.0
