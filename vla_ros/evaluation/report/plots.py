"""The report's plots, as PNG files: their size does not grow with the bag."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from vla_ros.config import Config
from vla_ros.evaluation import interventions, key_moments
from vla_ros.evaluation.metrics import Figures
from vla_ros.evaluation.results import Array, BagResult
from vla_ros.pages import BLUE, GREY, ORANGE, as_png

_COLOURS = (BLUE, ORANGE)  # one for each checkpoint
_RECORDED_COLOUR = "#1c1e21"
_STOP_COLOUR = "#c62828"
_KEY_MOMENT_COLOUR = "#f6edc9"
# A longer bag's chunks are thinned to at most this many, so that the plot stays legible.
_MAX_CHUNKS = 200


def horizon(runs: Sequence[Figures], labels: Sequence[str]) -> bytes:
    """Plot the error against how far ahead a step lies, for each checkpoint."""
    figure = Figure((10, 3), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, prefix, title in zip(panels, ("", "key_"), ("All steps", "Key moments"), strict=True):
        for run, label, colour in zip(runs, labels, _COLOURS, strict=False):
            ahead_ms = [step.ahead_ms for step in run.steps]
            errors = np.array([getattr(step, f"{prefix}mae") for step in run.steps], float)
            axes.plot(ahead_ms, errors, "o-", color=colour, markersize=3, label=label)
        steps = runs[0].steps
        still = np.array([getattr(step, f"{prefix}hold_still_mae") for step in steps], float)
        axes.plot([step.ahead_ms for step in steps], still, ".--", color=GREY, label="hold still")
        axes.set(title=title, xlabel="ms after the observation")
    panels[0].set(ylabel="mean absolute error", ylim=(0, None))
    panels[0].legend()
    return as_png(figure)


def bag(results: Sequence[BagResult], labels: Sequence[str], config: Config) -> bytes:
    """Plot each joint's chunks over the recording, and the force. `results` are of one bag."""
    first, trace = results[0], results[0].trace
    with_force = bool(np.isfinite(trace.force_n).any())
    count = len(first.joints) + with_force
    rows = (count + 1) // 2
    figure = Figure((10, 0.7 + 1.35 * rows), layout="constrained")
    panels = figure.subplots(rows, 2, sharex=True, squeeze=False).ravel()
    # A gap between episodes breaks the line.
    breaks = [episode.start for episode in trace.episodes()[1:]]

    def line(axes: Axes, values: Array, label: str) -> None:
        time_s, values = (np.insert(column, breaks, np.nan) for column in (trace.time_s, values))
        axes.plot(time_s, values, color=_RECORDED_COLOUR, linewidth=1.2, label=label)

    for axes, joint in zip(panels, first.joints, strict=False):
        axes.set_title(joint)
        line(axes, trace.recorded[:, first.joints.index(joint)], "recorded")
        for result, label, colour in zip(results, labels, _COLOURS, strict=False):
            if joint in result.joints:
                _draw_policy(axes, result, result.joints.index(joint), label, colour)
    if with_force:
        limits = " and ".join(f"{force.max_force_n:g}" for force in config.forces)
        panels[count - 1].set_title(f"force after tare, N (limit {limits})")
        line(panels[count - 1], trace.force_n, "force")

    window_s = key_moments.KEY_WINDOW_S
    keys = [(time_s - window_s, 2 * window_s) for time_s in key_moments.key_times_s(first, config)]
    stops_s = [event.time_s for result in results for event in interventions.stops(result)]
    for axes in panels[:count]:
        full = axes.get_xaxis_transform()
        if keys:
            axes.broken_barh(
                keys, (0, 1), transform=full, color=_KEY_MOMENT_COLOUR, zorder=0, label="key moment"
            )
        if stops_s:
            axes.vlines(stops_s, 0, 1, _STOP_COLOUR, transform=full, linewidth=1, label="stop")
    for axes in panels[count:]:
        axes.set_visible(False)
    figure.supxlabel("seconds from the start of the bag", fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=4)
    return as_png(figure)


def chunk(result: BagResult, decision: int) -> bytes:
    """Plot one decision's predicted and recorded targets, for the joint with the most error."""
    decisions = result.decisions
    predicted, recorded = decisions.predicted[decision], decisions.recorded[decision]
    joint = result.arm[np.nansum(np.abs(predicted - recorded), axis=0)[result.arm].argmax()]
    figure = Figure((3.6, 2.2), layout="constrained")
    axes, ahead_ms = figure.subplots(), np.append(0, result.steps_ns / 1e6)
    for values, label, colour in (
        (recorded, "recorded", _RECORDED_COLOUR),
        (predicted, "predicted", _COLOURS[0]),
    ):
        path = np.append(decisions.measured[decision, joint], values[:, joint])
        axes.plot(ahead_ms, path, ".-", color=colour, label=label)
    axes.set(title=result.joints[joint], xlabel="ms after the observation")
    axes.legend()
    return as_png(figure)


def _draw_policy(axes: Axes, result: BagResult, joint: int, label: str, colour: str) -> None:
    shown = slice(None, None, 1 + len(result.time_s) // _MAX_CHUNKS)
    due_s = result.time_s[shown, None] + result.steps_ns / 1e9
    chunks = np.stack([due_s, result.decisions.predicted[shown, :, joint]], axis=2)
    style: dict[str, Any] = {"color": colour, "alpha": 0.35, "label": f"{label}: chunks"}
    if len(result.steps_ns) > 1:
        axes.add_collection(LineCollection(list(chunks), linewidths=0.8, **style))
    else:
        axes.plot(*chunks[:, 0].T, ".", markersize=3, **style)
    commanded = result.trace.commanded[:, joint]
    axes.plot(result.trace.time_s, commanded, "--", color=colour, label=f"{label}: commanded")
