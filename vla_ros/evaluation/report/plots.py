"""The report's plots, as PNG files: their size does not grow with the bag."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import tau
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from vla_ros.config import Config
from vla_ros.evaluation import interventions, key_moments
from vla_ros.evaluation.metrics import Figures
from vla_ros.evaluation.report.clips import Clip
from vla_ros.evaluation.results import Array, BagResult
from vla_ros.pages import BLUE, GREY, ORANGE, as_png

_COLOURS = (BLUE, ORANGE)  # one for each checkpoint
_RECORDED_COLOUR = "#1c1e21"
_STOP_COLOUR = "#c62828"
_COLLISION_COLOUR = "#6a1b9a"
_KEY_MOMENT_COLOUR = "#f6edc9"
# A longer clip's chunks are thinned to at most this many, so that the plot stays legible.
_MAX_CHUNKS = 200


@dataclass(frozen=True)
class Curves:
    """A picture of several panels that share a time axis.

    Attributes:
        panels: Each one's left edge, top edge, width and height, in per cent of the picture's.
    """

    png: bytes
    panels: list[tuple[float, float, float, float]]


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


def curves(
    clip: Clip, results: Sequence[BagResult], labels: Sequence[str], config: Config | None
) -> Curves:
    """Plot each joint's chunks over a clip, and the force. `results` are each checkpoint's."""
    first, trace = results[0], results[0].trace
    # Only the clip is drawn, so that the axes fit its values and a long bag costs no more.
    shown = (trace.time_s >= clip.start_s) & (trace.time_s <= clip.end_s)
    with_force = bool(np.isfinite(trace.force_n).any())
    count = len(first.joints) + with_force
    rows = (count + 1) // 2
    figure = Figure((8, 0.8 + 1.2 * rows), layout="constrained")
    panels = figure.subplots(rows, 2, sharex=True, squeeze=False).ravel()
    # A gap between episodes breaks the line.
    breaks = np.flatnonzero(np.diff(trace.episode[shown])) + 1

    def line(axes: Axes, values: Array, label: str, colour: str = _RECORDED_COLOUR) -> None:
        time_s, values = (np.insert(each[shown], breaks, np.nan) for each in (trace.time_s, values))
        axes.plot(time_s, values, color=colour, linewidth=1.2, label=label)

    for axes, joint in zip(panels, first.joints, strict=False):
        axes.set_title(joint)
        line(axes, _beside_the_arm(first, trace.recorded)[:, first.joints.index(joint)], "recorded")
        for result, label, colour in zip(results, labels, _COLOURS, strict=False):
            if joint in result.joints:
                _draw_policy(axes, clip, result, result.joints.index(joint), label, colour)
    for gripper in first.grippers:
        line(panels[gripper.column], trace.measured[:, gripper.column], "fingers", GREY)
    if with_force:
        limits = " and ".join(f"{each.max_force_n:g}" for each in (config.forces if config else ()))
        panels[count - 1].set_title("force after tare, N" + f" (limit {limits})" * bool(limits))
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
        if hits_s := [event.time_s for event in clip.collisions]:
            axes.vlines(hits_s, 0, 0.15, _COLLISION_COLOUR, transform=full, label="collision")
        if stops_s:
            axes.vlines(stops_s, 0, 1, _STOP_COLOUR, transform=full, linewidth=1, label="stop")
    for axes in panels[count:]:
        axes.set_visible(False)
    panels[0].set_xlim(clip.start_s, clip.end_s)
    figure.supxlabel("seconds from the start of the recording", fontsize=9)
    legend = {
        label: handle
        for axes in panels[: len(first.joints)]
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend, loc="outside upper left", ncols=4)
    png = as_png(figure)  # this settles the layout
    boxes = [axes.get_position() for axes in panels[:count]]
    return Curves(
        png, [(100 * b.x0, 100 * (1 - b.y1), 100 * b.width, 100 * b.height) for b in boxes]
    )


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


def _beside_the_arm(result: BagResult, positions: Array, time_s: Array | None = None) -> Array:
    """Return positions, (rows, J), with the continuous joints drawn as one unbroken curve.

    `time_s` has the time of each row. By default they are the trace's.
    """
    trace = result.trace
    known = np.isfinite(trace.measured[:, result.continuous]).all(axis=1)
    if not result.continuous or not known.any():
        return positions
    arm = np.unwrap(trace.measured[known][:, result.continuous], axis=0)
    rows = np.searchsorted(trace.time_s[known], trace.time_s if time_s is None else time_s)
    turns = np.round((arm[rows.clip(max=len(arm) - 1)] - positions[:, result.continuous]) / tau)
    positions = positions.copy()
    positions[:, result.continuous] += tau * turns
    return positions


def _draw_policy(
    axes: Axes, clip: Clip, result: BagResult, joint: int, label: str, colour: str
) -> None:
    shown = np.flatnonzero((result.time_s >= clip.start_s) & (result.time_s <= clip.end_s))
    shown = shown[:: 1 + len(shown) // _MAX_CHUNKS]
    due_s = result.time_s[shown, None] + result.steps_ns / 1e9
    predicted = result.decisions.predicted[shown]
    first_steps = _beside_the_arm(result, predicted[:, 0], result.time_s[shown])
    predicted = predicted + (first_steps - predicted[:, 0])[:, None]
    chunks = np.stack([due_s, predicted[..., joint]], axis=2)
    style: dict[str, Any] = {"color": colour, "alpha": 0.35, "label": f"{label}: chunks"}
    if len(result.steps_ns) > 1:
        axes.add_collection(LineCollection(list(chunks), linewidths=0.8, **style))
    else:
        axes.plot(*chunks[:, 0].T, ".", markersize=3, **style)
    time_s, commanded = (
        result.trace.time_s,
        _beside_the_arm(result, result.trace.commanded)[:, joint],
    )
    within = (time_s >= clip.start_s) & (time_s <= clip.end_s)
    if np.isfinite(commanded[within]).any():
        axes.plot(
            time_s[within], commanded[within], "--", color=colour, label=f"{label}: commanded"
        )
