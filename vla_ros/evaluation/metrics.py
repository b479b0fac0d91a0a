"""The figures of an evaluation. docs/reference/command-line.md defines each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Config
from vla_ros.evaluation import interventions, key_moments
from vla_ros.evaluation.results import Array, BagResult, Event

Figure = float | None
"""None where the bags give nothing to measure."""

# An input counts as ignored if withholding it moves the arm's targets by no more than this share of
# the hold-still error, and the gripper's by no more than this share of its stroke.
_IGNORED_SHARE = 0.02


@dataclass(frozen=True)
class Errors:
    """Mean absolute errors of the policy and of holding still: overall, and at key moments."""

    mae: Figure
    hold_still_mae: Figure
    key_mae: Figure
    key_hold_still_mae: Figure


@dataclass(frozen=True)
class StepErrors(Errors):
    ahead_ms: float
    joints: dict[str, Figure]


@dataclass(frozen=True)
class Influence:
    """How far the targets move without an input: in joint units, and in gripper strokes."""

    arm: Figure
    gripper: Figure
    ignored: bool


@dataclass(frozen=True)
class Latency:
    """The model's time per inference on this machine: the only figures that vary between runs."""

    median_ms: Figure
    p95_ms: Figure
    horizon_ms: float


@dataclass(frozen=True)
class BagFigures(Errors):
    path: str
    instruction: str
    truth: str
    decisions: int
    events: list[Event]
    warnings: list[str]


@dataclass(frozen=True)
class Figures(Errors):
    decisions: int
    mae_ratio: Figure
    command_mae: Figure
    smoothness: Figure
    recorded_smoothness: Figure
    seam_jump_mean: Figure
    seam_jump_max: Figure
    gripper_changes: int
    gripper_missed: int
    gripper_extra: int
    gripper_timing_ms: Figure
    gripper_lateness_ms: Figure
    limited_chunks: int
    stops: int
    force_stops: int
    workspace_stops: int
    lost: dict[str, int]
    joints: dict[str, Errors]
    steps: list[StepErrors]
    influence: dict[str, Influence]
    latency: Latency
    bags: list[BagFigures]


def figures(results: Sequence[BagResult], config: Config) -> Figures:
    """Compute one checkpoint's figures from its bags, in which each decision weighs the same."""
    arm, joints = (..., results[0].arm), results[0].joints
    tables = [_error_table(result, config) for result in results]
    table = np.concatenate(tables, axis=1)
    overall = _errors(table[arm])
    mae, still = overall["mae"], overall["hold_still_mae"]
    jumps = np.concatenate([_seam_jumps(result)[arm].max(axis=1) for result in results])
    timings = [
        key_moments.gripper_timing(result, gripper)
        for result in results
        for gripper in key_moments.grippers(result, config)
    ]
    late_ms = 1e3 * np.array([error for timing in timings for error in timing.errors_s])
    missed = sum(timing.missed for timing in timings)
    limited = [interventions.limited(result, config) for result in results]
    stops = [interventions.stops(result) for result in results]
    model_ms = np.concatenate([result.decisions.model_ms for result in results])
    commands = np.concatenate(
        [result.trace.commanded - result.trace.recorded for result in results]
    )
    return Figures(
        **overall,
        decisions=len(model_ms),
        mae_ratio=_rounded(mae / still) if mae is not None and still else None,
        command_mae=_mean(np.abs(commands[arm])),
        smoothness=_smoothness([result.decisions.predicted[arm] for result in results], results),
        recorded_smoothness=_smoothness([r.decisions.recorded[arm] for r in results], results),
        seam_jump_mean=_mean(jumps),
        seam_jump_max=_rounded(jumps.max()) if len(jumps) else None,
        gripper_changes=len(late_ms) + missed,
        gripper_missed=missed,
        gripper_extra=sum(timing.extra for timing in timings),
        gripper_timing_ms=_mean(np.abs(late_ms)),
        gripper_lateness_ms=_mean(late_ms),
        limited_chunks=sum(map(len, limited)),
        stops=sum(map(len, stops)),
        force_stops=sum(interventions.is_force_stop(event) for each in stops for event in each),
        workspace_stops=sum(sum(map(interventions.is_workspace_stop, each)) for each in stops),
        lost=dict(sum((Counter(result.lost) for result in results), Counter())),
        joints={name: Errors(**_errors(table[..., index])) for index, name in enumerate(joints)},
        steps=[
            StepErrors(
                **_errors(table[:, :, step][arm]),
                ahead_ms=round(ahead_ns / 1e6, 3),
                joints=dict(zip(joints, map(_mean, table[0, :, step].T), strict=True)),
            )
            for step, ahead_ns in enumerate(results[0].steps_ns.tolist())
        ],
        influence=_influence(results, config, still or 0.0),
        latency=Latency(
            median_ms=_rounded(float(np.median(model_ms))),
            p95_ms=_rounded(float(np.percentile(model_ms, 95))),
            horizon_ms=round(int(results[0].steps_ns[-1]) / 1e6, 3),
        ),
        bags=[
            BagFigures(
                **_errors(own[arm]),
                path=result.path,
                instruction=result.instruction,
                truth=result.truth,
                decisions=len(result.time_s),
                events=sorted([*over, *stopped], key=lambda event: event.time_s),
                warnings=result.warnings,
            )
            for result, own, over, stopped in zip(results, tables, limited, stops, strict=True)
        ],
    )


def _error_table(result: BagResult, config: Config) -> Array:
    """Return (4, N, S, J), in the order of the fields of `Errors`, with NaN where none applies."""
    decisions = result.decisions
    still = np.abs(decisions.measured[:, None] - decisions.recorded)
    both = np.stack([np.abs(decisions.predicted - decisions.recorded), still])
    both[:, np.isnan(still)] = np.nan
    key = key_moments.key_steps(result, config)[..., None]
    return np.concatenate([both, np.where(key, both, np.nan)])


def _errors(table: Array) -> dict[str, Figure]:
    return dict(zip(Errors.__dataclass_fields__, map(_mean, table), strict=True))


def _smoothness(chunks: Sequence[Array], results: Sequence[BagResult]) -> Figure:
    """Return the RMS increment between a chunk's steps, or between chunks if they have one step."""
    if chunks[0].shape[1] > 1:
        increments = [np.diff(each, axis=1) for each in chunks]
    else:
        pairs = zip(chunks, results, strict=True)
        increments = [np.diff(each, axis=0)[_successive(result)] for each, result in pairs]
    square = _mean(np.concatenate(increments) ** 2)
    return None if square is None else _rounded(square**0.5)


def _successive(result: BagResult) -> NDArray[np.intp]:
    """Return the decisions that are followed by another in the same episode."""
    return np.flatnonzero(np.diff(result.decisions.episode) == 0)


def _seam_jumps(result: BagResult) -> Array:
    """Return (seams, J): how far each chunk's first step is from where the one before was then."""
    time_s, predicted, steps_s = result.time_s, result.decisions.predicted, result.steps_ns / 1e9
    jumps = []
    for old in _successive(result).tolist():
        then_s = time_s[old + 1] + steps_s[0] - time_s[old]
        before = [np.interp(then_s, steps_s, joint) for joint in predicted[old].T]
        jumps.append(np.abs(predicted[old + 1, 0] - before))
    return np.reshape(jumps, (-1, len(result.joints)))


def _influence(results: Sequence[BagResult], config: Config, still: float) -> dict[str, Influence]:
    found = {}
    every = [result.decisions.influence for result in results]
    for name in dict.fromkeys(name for influence in every for name in influence):
        moved = np.concatenate([influence[name] for influence in every if name in influence])
        shares = [
            moved[:, results[0].joints.index(each.joint)] / abs(each.closed - each.open)
            for each in key_moments.grippers(results[0], config)
        ]
        arm, gripper = _mean(moved[:, results[0].arm]), _mean(np.array(shares))
        ignored = (arm or 0) <= _IGNORED_SHARE * still and (gripper or 0) <= _IGNORED_SHARE
        found[name] = Influence(arm, gripper, ignored)
    return found


def _mean(values: Array) -> Figure:
    known = values[np.isfinite(values)]
    return _rounded(known.mean()) if len(known) else None


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
