"""Sums on a few rows of joint values, which every command waits for.

At this size NumPy's `clip` and `interp` spend most of their time on their arguments.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def within(values: Array, low: Array, high: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(values, low), high))


def interpolated(at: Iterable[float], times: Sequence[float], rows: Array) -> Array:
    """Return (at, columns): `rows` joined by straight lines, and held beyond their ends."""
    before, after, shares = [], [], []
    for time in at:
        late = bisect_right(times, time)
        early, late = max(late - 1, 0), min(late, len(times) - 1)
        before.append(early)
        after.append(late)
        shares.append([(time - times[early]) / (times[late] - times[early]) if late > early else 0])
    first = rows.take(before, axis=0)
    return np.asarray(first + np.array(shares) * (rows.take(after, axis=0) - first))
