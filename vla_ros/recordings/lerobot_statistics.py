"""The statistics that a LeRobot dataset keeps of each feature."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Statistics = dict[str, list[Any]]

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
# The 256 values of an 8-bit pixel, on LeRobot's scale of 0 to 1.
_LEVELS = np.linspace(0, 1, 256)


def of_values(values: NDArray[Any]) -> Statistics:
    """Return the statistics of a numeric feature, given as (frames,) or (frames, dimensions)."""
    table = values.reshape(len(values), -1).astype(np.float64)
    figures = {
        "min": table.min(axis=0),
        "max": table.max(axis=0),
        "mean": table.mean(axis=0),
        "std": table.std(axis=0),
        "count": np.array([len(table)]),
        **{name: np.quantile(table, share, axis=0) for name, share in _QUANTILES.items()},
    }
    return {name: figure.tolist() for name, figure in figures.items()}


def of_pixels(histogram: NDArray[np.int64], frames: int) -> Statistics:
    """Return a camera's statistics from the counts of its pixel levels, (3, 256).

    Each figure is (3, 1, 1), for pixels from 0 to 1.
    """
    totals = histogram.sum(axis=1, keepdims=True)
    mean = (histogram / totals) @ _LEVELS
    below = histogram.cumsum(axis=1)
    figures = {
        "min": _LEVELS[(below > 0).argmax(axis=1)],
        "max": _LEVELS[(below == totals).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((histogram / totals * (_LEVELS - mean[:, None]) ** 2).sum(axis=1)),
        **{name: _LEVELS[(below >= q * totals).argmax(axis=1)] for name, q in _QUANTILES.items()},
    }
    return {"count": [frames], **{k: v.reshape(3, 1, 1).tolist() for k, v in figures.items()}}
