"""The advice's plots, as PNG files."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from vla_ros.pages import BLUE, GREY, ORANGE, as_png, plot_style
from vla_ros.training.advice.advice import Advice
from vla_ros.training.advice.changes import changes
from vla_ros.training.advice.key_events import missed_share
from vla_ros.training.advice.trace import Array

# One for each kind of event in `KeyEvents`.
_COLOURS = (BLUE, "#7b4fb5", ORANGE, "#2e7d32")
# The left end of a logarithmic axis, which cannot show zero. A share of a column's range.
_MIN_CHANGE_SHARE = 1e-4


def draw(advice: Advice) -> dict[str, bytes]:
    """Return the plots for which there is anything to show, by name."""
    plots = {"changes": _changes, "durations": _durations, "missed": _missed, "lag": _lag}
    drawn = {}
    with plot_style():
        for name, plot in plots.items():
            figure = Figure((9, 2.8), layout="constrained")
            plot(axes := figure.subplots(), advice)
            if axes.has_data():
                figure.legend(loc="outside right upper")
                drawn[name] = as_png(figure)
    return drawn


def _changes(axes: Axes, advice: Advice) -> None:
    bins = np.geomspace(_MIN_CHANGE_SHARE, 1, 41)
    skips = sorted({1, int(advice.choices["history_skip"].value or 1)})
    for skip, colour in zip(skips, _COLOURS[::2], strict=False):
        if len(values := changes(advice.paths, skip).clip(_MIN_CHANGE_SHARE, 1)):
            shares = np.histogram(values, bins)[0] / len(values)
            label = f"over {skip} frame{'s' * (skip > 1)}"
            axes.stairs(shares, bins, fill=True, alpha=0.55, color=colour, label=label)
    axes.set(xscale="log", xlabel="change, as a share of the range", ylabel="share of frames")
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _durations(axes: Axes, advice: Advice) -> None:
    for label, durations_s, colour in _kinds(advice):
        ms, counts = np.unique(1000 * durations_s, return_counts=True)
        shares = np.append(0, counts.cumsum() / counts.sum())
        label = f"{label} ({len(durations_s)})"
        axes.step(np.append(ms[0], ms), shares, where="post", color=colour, label=label, lw=2)
    if axes.has_data():
        period_ms = 1000 / advice.demonstrations.rate_hz
        axes.axvline(period_ms, color=GREY, linestyle=":", label="one frame")
        axes.set(xscale="log", xlabel="ms", ylabel="share that last no longer")
        axes.set_xlim(min(axes.get_xlim()[0], 5), max(axes.get_xlim()[1], 2000))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _missed(axes: Axes, advice: Advice) -> None:
    skips, rate_hz = advice.skips, advice.demonstrations.rate_hz
    for label, durations_s, colour in _kinds(advice):
        shares = np.array([missed_share(durations_s, skip / rate_hz) for skip in skips])
        axes.plot(skips, shares, "o-", color=colour, markersize=4, label=label)
    if len(advice.events.force_pulses) or len(advice.events.contacts):
        axes.plot(skips, np.zeros(len(skips)), "--", color="black", label="force, by windows")
    axes.set(xlabel="K, in frames", ylabel="share missed", xticks=skips, ylim=(-0.05, 1.05))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _lag(axes: Axes, advice: Advice) -> None:
    if (response := advice.response) is None or advice.alignment.lag_ms is None:
        return
    lags_ms = (response.shifts - 1) * 1000 / advice.demonstrations.rate_hz
    axes.plot(
        lags_ms, response.correlation, "o-", color=_COLOURS[0], markersize=4, label="each row"
    )
    axes.axvspan(lags_ms[0], 0, color=GREY, alpha=0.15, label="ahead of the command")
    lag_ms = advice.alignment.lag_ms
    axes.axvline(lag_ms, color=_COLOURS[2], label=f"best match: {lag_ms:.0f} ms")
    axes.set(xlabel="the state's lag, in ms", ylabel="correlation of speeds")


def _kinds(advice: Advice) -> list[tuple[str, Array, str]]:
    kinds = zip(vars(advice.events).items(), _COLOURS, strict=True)
    return [(name.replace("_", " "), s, colour) for (name, s), colour in kinds if len(s)]
