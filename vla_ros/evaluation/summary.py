"""An evaluation in words and rows, for the terminal and the report alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from vla_ros.evaluation.metrics import Figure, Figures
from vla_ros.evaluation.results import BagResult

# The table's rows, by the figure's JSON key: its label, and the key of a baseline to show with it.
_ROWS = {
    "decisions": ("Decisions", ""),
    "mae": ("Error of the arm's targets", "hold_still_mae"),
    "key_mae": ("Error at key moments", "key_hold_still_mae"),
    "command_mae": ("Error of what motion would have sent", ""),
    "smoothness": ("Smoothness, RMS increment", "recorded_smoothness"),
    "seam_jump_mean": ("Jump at a chunk seam, mean", ""),
    "seam_jump_max": ("Jump at a chunk seam, largest", ""),
    "gripper_changes": ("Gripper changes recorded", ""),
    "gripper_missed": ("Gripper changes missed", ""),
    "gripper_extra": ("Gripper changes added", ""),
    "gripper_timing_ms": ("Gripper timing error, ms", ""),
    "gripper_closing_lateness_ms": ("Gripper closes late by, ms", ""),
    "gripper_opening_lateness_ms": ("Gripper opens late by, ms", ""),
    "grasps": ("Grasps recorded", ""),
    "squeeze_share": ("Grasps in which it squeezes", ""),
    "squeeze_depth": ("Squeeze past the stalled fingers, of the stroke", "recorded_squeeze_depth"),
    "limited_chunks": ("Chunks beyond the limits", ""),
    "stops": ("Holds and faults", ""),
    "force_stops": ("Force stops among them", ""),
    "workspace_stops": ("Workspace and floor stops among them", ""),
    "collision_stops": ("Stops short of a collision among them", ""),
    "colliding_chunks": ("Chunks that would collide", ""),
}
# Here "none" would be read as a count of zero.
_OF_THE_ROBOT = ("command_mae", "limited_chunks", "stops", "force_stops", "workspace_stops")
_OF_THE_SHAPES = ("collision_stops", "colliding_chunks")
_PER_CENT = ("squeeze_share", "squeeze_depth")
# A policy that squeezes in a smaller share of the grasps is one that does not squeeze.
_LEAST_SQUEEZE_SHARE = 0.5
# One that squeezes in this share of them is not remarked on.
_GOOD_SQUEEZE_SHARE = 0.9


@dataclass(frozen=True)
class Row:
    """`values` has one entry for each checkpoint."""

    label: str
    key: str
    values: list[str]


def number(value: Figure) -> str:
    if value is None:
        return "none"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def per_cent(value: Figure) -> str:
    return "none" if value is None else f"{round(100 * value)}%"


def does_not_squeeze(run: Figures) -> bool:
    return run.squeeze_share is not None and run.squeeze_share < _LEAST_SQUEEZE_SHARE


def rows(runs: Sequence[Figures]) -> list[Row]:
    """Return the table of figures, with a value in each row for each checkpoint in `runs`."""
    table = []
    for key, (label, baseline) in _ROWS.items():
        shown = per_cent if key in _PER_CENT else number
        values = [shown(getattr(run, key)) for run in runs]
        for index, run in enumerate(runs):
            if key in _OF_THE_ROBOT + _OF_THE_SHAPES and getattr(run, key) is None:
                values[index] = "not judged"
            if baseline and getattr(run, baseline) is not None:
                name = "recorded" if baseline.startswith("recorded") else "hold still"
                values[index] += f" ({name} {shown(getattr(run, baseline))})"
        table.append(Row(label, key, values))
    late = [f"{number(r.latency.p95_ms)} (horizon {number(r.latency.horizon_ms)})" for r in runs]
    return [*table, Row("Model latency, 95% within, ms", "latency.p95_ms", late)]


def findings(run: Figures) -> list[tuple[bool, str]]:
    """Return what a reader should know first, each with whether it is good news."""
    found = []
    if run.mae_ratio is not None:
        verdict = "" if run.mae_ratio < 1 else ", so it is no better than doing nothing"
        text = f"The error is {run.mae_ratio:.0%} of that of holding still{verdict}."
        found.append((run.mae_ratio < 1, text))
    if run.squeeze_share is not None:
        found.append((run.squeeze_share >= _GOOD_SQUEEZE_SHARE, _squeezing(run)))
    concerns = {
        f"The gripper misses {run.gripper_missed} of {run.gripper_changes} recorded changes.": (
            run.gripper_missed
        ),
        f"{run.limited_chunks} of {run.decisions} chunks ask for more than the limits allow.": (
            run.limited_chunks
        ),
        f"{run.colliding_chunks} of {run.decisions} chunks would collide.": (run.colliding_chunks),
        f"Stops that motion would have made: {run.stops}; on force: {run.force_stops}; at the "
        f"workspace: {run.workspace_stops}.": run.stops,
        "Here the model is slower than its horizon. Set motion.mode to synchronous.": (
            (run.latency.p95_ms or 0) > run.latency.horizon_ms
        ),
    }
    for name, influence in run.influence.items():
        text = f"Withholding {name} hardly moves the actions: the policy may ignore it."
        concerns[text] = influence.ignored
    return found + [(False, text) for text, applies in concerns.items() if applies]


def not_judged(results: Sequence[BagResult], robot_known: bool) -> list[str]:
    """Return a sentence for each thing that these recordings cannot show."""
    found = []
    if not all(result.motion_ran for result in results):
        found.append(
            "A dataset has neither the topics' timing nor their raw samples, so motion is not run "
            "on it: holds, faults, lost frames and command_mae can be judged only from bags."
        )
    if not robot_known:
        found.append(
            "Without --config the limits are not checked, and a config's own ensembling and mode "
            "are not applied."
        )
    first = results[0]
    if len(first.arm) + len(first.grippers) < len(first.joints):
        found.append("The gripper's timing and squeeze need its ends. Give --gripper-range.")
    return found


def _squeezing(run: Figures) -> str:
    failed = run.grasps_not_squeezed or 0
    if does_not_squeeze(run):
        return (
            f"The policy does not squeeze: in {failed} of {run.grasps} grasps it commands hardly "
            "past where the fingers stalled, or not as far, so expect it to drop what it picks up. "
            "If it learnt the fingers' measured width, train it again from the bags."
        )
    return f"The policy squeezes in {run.grasps - failed} of {run.grasps} grasps."
