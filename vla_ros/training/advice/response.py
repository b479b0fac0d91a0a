"""How long after an action's row the state shows it.

Speeds are compared, not positions, so that a servo's sag or a calibration offset does not count.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from vla_ros.training.advice.trace import Array, Demonstrations, Meaning

# The search begins this many frames from an action's row, so that it finds actions stored late.
_EARLIEST_SHIFT = -3
# The longest lag that is searched for.
_LATEST_SHIFT_S = 0.4
# A cap on that in frames, since the work grows with the square of the number of shifts.
_MAX_SHIFT = 64
# With fewer usable rows, a correlation is not trusted.
_MIN_ROWS = 100
# These two bound the time and the memory that a large dataset takes.
_MAX_ROWS = 20_000
_MAX_COLUMNS = 64
# What an action column must reach to count, by whether its state column is known. If it is not, the
# best of all columns is taken, and chance alone makes that higher.
_MIN_CORRELATION = {True: 0.5, False: 0.7}
# The standard error comes from leaving out each of this many blocks of rows in turn.
_JACKKNIFE_BLOCKS = 8


@dataclass(frozen=True, eq=False)
class Response:
    """How the measured state follows the actions in time.

    A shift is a number of frames after an action's row. An arm without lag arrives at shift 1.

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


def state_moves(demonstrations: Demonstrations) -> bool:
    """Return whether any state column varies by more than its noise from frame to frame."""
    states = [trace.state for trace in demonstrations.traces if len(trace.state) > 1]
    spread = sum(len(state) * state.var(axis=0) for state in states)
    noise = sum(np.square(np.diff(state, axis=0)).sum(axis=0) for state in states)
    return bool(np.any((spread > noise) & (noise > 1e-12)))


def measure_response(demonstrations: Demonstrations) -> Response | None:
    """Measure the state's lag behind the actions, by correlating their speeds.

    If the recording does not say whether the actions are positions or changes, the better fit is
    taken. Returns None if there are too few rows, or no action column explains a state column.
    """
    meanings: list[Meaning] = ["position", "change"]
    if demonstrations.meaning:
        meanings = [demonstrations.meaning]
    found = filter(None, (_measure(demonstrations, meaning) for meaning in meanings))
    return max(found, key=lambda response: response.correlation.max(), default=None)


def _measure(demonstrations: Demonstrations, meaning: Meaning) -> Response | None:
    latest = int(np.clip(_LATEST_SHIFT_S * demonstrations.rate_hz, 6, _MAX_SHIFT))
    shifts = np.arange(_EARLIEST_SHIFT, latest + 1, dtype=np.float64)
    commanded, measured, rows = _speeds(demonstrations, meaning, latest)
    if len(rows) < _MIN_ROWS:
        return None
    speeds = _standardised(measured[rows])
    products, copied = np.zeros((_JACKKNIFE_BLOCKS, len(shifts) + 1, len(shifts) + 1)), True
    for column in range(commanded.shape[1]):
        raw = sliding_window_view(commanded[:, column], len(shifts))[rows - latest, ::-1]
        shifted = _standardised(raw)
        candidates = speeds[:, [column]] if demonstrations.paired else speeds
        fits = shifted.T @ candidates / len(rows)
        # Between a tool's axis and a joint, the sign means nothing.
        best = (fits if demonstrations.paired else np.abs(fits)).argmax()
        shift, joint = np.unravel_index(best, fits.shape)
        sign = 1 if demonstrations.paired else np.sign(fits[shift, joint])
        if sign * fits[shift, joint] >= _MIN_CORRELATION[demonstrations.paired]:
            both = np.column_stack([shifted, sign * candidates[:, joint]])
            products += [block.T @ block for block in np.array_split(both, _JACKKNIFE_BLOCKS)]
            copied &= bool(sign * fits[shift, joint] > 1 - 1e-7)
    if not (total := products.sum(axis=0)).any():
        return None
    leave_one_out = [_arrival(total - block) for block in products]
    return Response(
        meaning=meaning,
        arrival=_arrival(total),
        error=float(np.std(leave_one_out) * np.sqrt(_JACKKNIFE_BLOCKS - 1)),
        shifts=shifts,
        correlation=total[-1, :-1] / total[-1, -1],
        idle=_idle(total, shifts),
        copied=copied,
    )


def _speeds(
    demonstrations: Demonstrations, meaning: Meaning, latest: int
) -> tuple[Array, Array, NDArray[np.intp]]:
    """Return commanded and measured changes per frame, episodes end to end, and the usable rows.

    A row is usable if all shifts up to `latest` stay within its episode and cross no lost frame.
    """
    commanded, measured, usable, count = [], [], [], 0
    traces = demonstrations.traces
    for trace in traces[:: 1 + demonstrations.frames // _MAX_ROWS]:
        state, actions = (
            values[:_MAX_ROWS, :_MAX_COLUMNS] for values in (trace.state, trace.actions)
        )
        commanded.append(np.diff(actions, axis=0) if meaning == "position" else actions[1:])
        measured.append(np.diff(state, axis=0))
        whole = np.diff(trace.times_s[:_MAX_ROWS]) < 1.5 / demonstrations.rate_hz
        lost = np.append(0, np.cumsum(~whole))
        rows = np.arange(latest, len(whole) + _EARLIEST_SHIFT)
        usable.append(count + rows[lost[rows - latest] == lost[rows - _EARLIEST_SHIFT + 1]])
        count += len(whole)
    return np.concatenate(commanded), np.concatenate(measured), np.concatenate(usable)


def _standardised(values: Array) -> Array:
    """Scale columns to mean 0 and deviation 1. One that is nearly constant becomes zeros."""
    spread = values.std(axis=0)
    varies = spread > 1e-3 * np.abs(values).max(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.where(varies, spread, np.inf))


def _arrival(products: Array) -> float:
    """Return the shift, to a hundredth of a frame, at which the actions match the state best.

    The actions are interpolated, not the state: that would smooth the state's noise, and so favour
    half frames.

    Args:
        products: (shifts + 1, shifts + 1), the inner products among the commanded speed at each
            shift and, last, the measured speed.
    """
    squares, cross = np.diag(products)[:-1, None], products[-1, :-1, None]
    neighbours, late = np.diag(products, 1)[:-1, None], np.arange(100) / 100
    early = 1 - late
    power = early**2 * squares[:-1] + 2 * early * late * neighbours + late**2 * squares[1:]
    fit = (early * cross[:-1] + late * cross[1:]) / np.sqrt(np.maximum(power, 1e-12))
    return _EARLIEST_SHIFT + int(fit.argmax()) / 100


def _idle(products: Array, shifts: Array) -> float:
    """Fit a dead time and a first-order lag to `products`, and return the dead time in frames."""
    waits, best = np.linspace(0, shifts[-1] - 1, 121), []
    quantiles = -np.log(np.arange(0.5, 16) / 16)
    for time_constant in 2 * shifts[-1] * np.linspace(0, 1, 31) ** 2:
        delays = 1 + waits[:, None, None] + time_constant * quantiles[:, None]
        weights = np.maximum(0, 1 - np.abs(shifts - delays)).mean(axis=1)
        power = np.sum(weights @ products[:-1, :-1] * weights, axis=1)
        fits = weights @ products[-1, :-1] / np.sqrt(np.maximum(power, 1e-12))
        best.append((fits.max(), waits[fits.argmax()]))
    return float(max(best)[1])
