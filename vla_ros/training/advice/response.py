"""How long after an action's row the state shows it.

Speeds are compared, not positions, so that a servo's sag or a calibration offset does not count.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from vla_ros.training.advice.trace import Array, Demonstrations, Meaning

_EARLIEST, _LATEST_S, _MOST_SHIFTS = -3, 0.4, 64
_LEAST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 100, 20_000, 64
# Of a column with its own joint; and with the best of all, which chance alone makes higher.
_LEAST_CORRELATION = {True: 0.5, False: 0.7}
_BLOCKS = 8


@dataclass(frozen=True, eq=False)
class Response:
    """Shifts count frames from an action's row. An arm without lag arrives at shift 1.

    Attributes:
        arrival: The shift, with its fraction, at which the state matches the actions best.
        error: Its standard error, from leaving out an eighth of the rows at a time.
        correlation: At each of `shifts`, between commanded and measured speed.
        idle: The frames of the lag for which the arm does not react at all.
        copied: Whether the actions are the state's own values, which no real arm manages.
    """

    meaning: Meaning
    arrival: float
    error: float
    shifts: Array
    correlation: Array
    idle: float
    copied: bool


def moves(demonstrations: Demonstrations) -> bool:
    """Whether any state column travels further than it trembles."""
    states = [trace.state for trace in demonstrations.traces if len(trace.state) > 1]
    spread = sum(len(state) * state.var(axis=0) for state in states)
    tremble = sum(np.square(np.diff(state, axis=0)).sum(axis=0) for state in states)
    return bool(np.any((spread > tremble) & (tremble > 1e-12)))


def measure_response(demonstrations: Demonstrations) -> Response | None:
    """Return None if there are too few rows, or no action column explains a state column."""
    meanings: list[Meaning] = ["position", "change"]
    if demonstrations.meaning:
        meanings = [demonstrations.meaning]
    found = filter(None, (_measure(demonstrations, meaning) for meaning in meanings))
    return max(found, key=lambda response: response.correlation.max(), default=None)


def _measure(demonstrations: Demonstrations, meaning: Meaning) -> Response | None:
    latest = int(np.clip(_LATEST_S * demonstrations.rate_hz, 6, _MOST_SHIFTS))
    shifts = np.arange(_EARLIEST, latest + 1, dtype=np.float64)
    commanded, measured, rows = _speeds(demonstrations, meaning, latest)
    if len(rows) < _LEAST_ROWS:
        return None
    speeds = _standardised(measured[rows])
    products, copied = np.zeros((_BLOCKS, len(shifts) + 1, len(shifts) + 1)), True
    for column in range(commanded.shape[1]):
        raw = sliding_window_view(commanded[:, column], len(shifts))[rows - latest, ::-1]
        shifted = _standardised(raw)
        candidates = speeds[:, [column]] if demonstrations.paired else speeds
        fits = shifted.T @ candidates / len(rows)
        # Between a tool's axis and a joint, the sign means nothing.
        best = (fits if demonstrations.paired else np.abs(fits)).argmax()
        shift, joint = np.unravel_index(best, fits.shape)
        sign = 1 if demonstrations.paired else np.sign(fits[shift, joint])
        if sign * fits[shift, joint] >= _LEAST_CORRELATION[demonstrations.paired]:
            both = np.column_stack([shifted, sign * candidates[:, joint]])
            products += [block.T @ block for block in np.array_split(both, _BLOCKS)]
            copied &= bool(sign * fits[shift, joint] > 1 - 1e-7)
    if not (total := products.sum(axis=0)).any():
        return None
    without = [_arrival(total - block) for block in products]
    return Response(
        meaning=meaning,
        arrival=_arrival(total),
        error=float(np.std(without) * np.sqrt(_BLOCKS - 1)),
        shifts=shifts,
        correlation=total[-1, :-1] / total[-1, -1],
        idle=_idle(total, shifts),
        copied=copied,
    )


def _speeds(
    demonstrations: Demonstrations, meaning: Meaning, latest: int
) -> tuple[Array, Array, NDArray[np.intp]]:
    """Return the episodes end to end, and the rows that have every shift within their own."""
    commanded, measured, usable, count = [], [], [], 0
    traces = demonstrations.traces
    for trace in traces[:: 1 + demonstrations.frames // _MOST_ROWS]:
        state, actions = (
            values[:_MOST_ROWS, :_MOST_COLUMNS] for values in (trace.state, trace.actions)
        )
        commanded.append(np.diff(actions, axis=0) if meaning == "position" else actions[1:])
        measured.append(np.diff(state, axis=0))
        whole = np.diff(trace.times_s[:_MOST_ROWS]) < 1.5 / demonstrations.rate_hz
        lost = np.append(0, np.cumsum(~whole))
        rows = np.arange(latest, len(whole) + _EARLIEST)
        usable.append(count + rows[lost[rows - latest] == lost[rows - _EARLIEST + 1]])
        count += len(whole)
    return np.concatenate(commanded), np.concatenate(measured), np.concatenate(usable)


def _standardised(values: Array) -> Array:
    """A column that is constant but for rounding becomes zeros."""
    spread = values.std(axis=0)
    varies = spread > 1e-3 * np.abs(values).max(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.where(varies, spread, np.inf))


def _arrival(products: Array) -> float:
    """Interpolate the actions, not the state: smoothing its noise would favour half frames."""
    squares, cross = np.diag(products)[:-1, None], products[-1, :-1, None]
    neighbours, late = np.diag(products, 1)[:-1, None], np.arange(100) / 100
    early = 1 - late
    power = early**2 * squares[:-1] + 2 * early * late * neighbours + late**2 * squares[1:]
    fit = (early * cross[:-1] + late * cross[1:]) / np.sqrt(np.maximum(power, 1e-12))
    return _EARLIEST + int(fit.argmax()) / 100


def _idle(products: Array, shifts: Array) -> float:
    """Fit an arm that waits and then closes in exponentially, and return how long it waits."""
    waits, best = np.linspace(0, shifts[-1] - 1, 121), []
    quantiles = -np.log(np.arange(0.5, 16) / 16)
    for time_constant in 2 * shifts[-1] * np.linspace(0, 1, 31) ** 2:
        delays = 1 + waits[:, None, None] + time_constant * quantiles[:, None]
        weights = np.maximum(0, 1 - np.abs(shifts - delays)).mean(axis=1)
        power = np.sum(weights @ products[:-1, :-1] * weights, axis=1)
        fits = weights @ products[-1, :-1] / np.sqrt(np.maximum(power, 1e-12))
        best.append((fits.max(), waits[fits.argmax()]))
    return float(max(best)[1])
