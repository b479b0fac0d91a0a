"""The figures of an evaluation. docs/reference/command-line.md defines each."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Config
from vla_ros.evaluation import collisions, grippers, interventions, key_moments
from vla_ros.evaluation.results import Array, BagResult, Event

Figure = float | None
"""None where the bags give nothing to measure."""
Count = int | None
"""None where it cannot be judged, as from a dataset."""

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
    grasps: int
    grasps_not_squeezed: int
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
    gripper_closing_lateness_ms: Figure
    gripper_opening_lateness_ms: Figure
    grasps: int
    grasps_not_squeezed: Count
    squeeze_share: Figure
    squeeze_depth: Figure
    recorded_squeeze_depth: Figure
    limited_chunks: Count
    stops: Count
    force_stops: Count
    workspace_stops: Count
    collision_stops: Count
    colliding_chunks: Count
    temporal_ensemble: float | None
    lost: dict[str, int]
    joints: dict[str, Errors]
    steps: list[StepErrors]
    influence: dict[str, Influence]
    latency: Latency
    bags: list[BagFigures]


def figures(results: Sequence[BagResult], config: Config | None) -> Figures:
    """Compute one checkpoint's figures from its bags, in which each decision weighs the same.

    `config` is None for datasets that were read without one, whose robot's limits are unknown.
    """
    arm, joints = (..., results[0].arm), results[0].joints
    tables = [_error_table(result, config) for result in results]
    table = np.concatenate(tables, axis=1)
    overall = _errors(table[arm])
    mae, still = overall["mae"], overall["hold_still_mae"]
    jumps = np.concatenate([_seam_jumps(result)[arm].max(axis=1) for result in results])
    timings = [
        grippers.gripper_timing(result, gripper)
        for result in results
        for gripper in result.grippers
    ]
    closing_ms = 1e3 * np.array([late_s for timing in timings for late_s in timing.closing_s])
    opening_ms = 1e3 * np.array([late_s for timing in timings for late_s in timing.opening_s])
    late_ms = np.append(closing_ms, opening_ms)
    grasps_by_bag = [grippers.grasps(result) for result in results]
    grasps = [grasp for each in grasps_by_bag for grasp in each]
    missed = sum(timing.missed for timing in timings)
    limited = [interventions.limited(result, config) for result in results]
    stops = [interventions.stops(result) for result in results]
    checker = collisions.contact_checker(config)
    colliding = [
        collisions.colliding(result, config, checker) if config and checker else []
        for result in results
    ]
    model_ms = np.concatenate([result.decisions.model_ms for result in results])
    commands = np.concatenate(
        [result.apart(result.trace.commanded, result.trace.recorded) for result in results]
    )

    def count_stops(counts: Callable[[Event], bool]) -> Count:
        judged = any(result.motion_ran for result in results)
        return sum(counts(event) for each in stops for event in each) if judged else None

    return Figures(
        **overall,
        decisions=len(model_ms),
        mae_ratio=_rounded(mae / still) if mae is not None and still else None,
        command_mae=_mean(np.abs(commands[arm])),
        smoothness=_smoothness([result.decisions.predicted for result in results], results),
        recorded_smoothness=_smoothness([r.decisions.recorded for r in results], results),
        seam_jump_mean=_mean(jumps),
        seam_jump_max=_rounded(jumps.max()) if len(jumps) else None,
        gripper_changes=len(late_ms) + missed,
        gripper_missed=missed,
        gripper_extra=sum(timing.extra for timing in timings),
        gripper_timing_ms=_mean(np.abs(late_ms)),
        gripper_lateness_ms=_mean(late_ms),
        gripper_closing_lateness_ms=_mean(closing_ms),
        gripper_opening_lateness_ms=_mean(opening_ms),
        grasps=len(grasps),
        grasps_not_squeezed=sum(not grasp.squeezed for grasp in grasps) if grasps else None,
        squeeze_share=_mean(np.array([grasp.squeezed for grasp in grasps], np.float64)),
        squeeze_depth=_mean(np.array([grasp.depth for grasp in grasps])),
        recorded_squeeze_depth=_mean(np.array([grasp.recorded_depth for grasp in grasps])),
        limited_chunks=sum(map(len, limited)) if config else None,
        stops=count_stops(lambda event: True),
        force_stops=count_stops(interventions.is_force_stop),
        workspace_stops=count_stops(interventions.is_workspace_stop),
        collision_stops=count_stops(interventions.is_collision_stop) if checker else None,
        colliding_chunks=sum(map(len, colliding)) if checker else None,
        temporal_ensemble=results[0].temporal_ensemble,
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
        influence=_influence(results, still or 0.0),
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
                grasps=len(grasped),
                grasps_not_squeezed=sum(not grasp.squeezed for grasp in grasped),
                events=sorted([*hits, *over, *stopped], key=lambda event: event.time_s),
                warnings=result.warnings,
            )
            for result, own, grasped, over, stopped, hits in zip(
                results, tables, grasps_by_bag, limited, stops, colliding, strict=True
            )
        ],
    )


def _error_table(result: BagResult, config: Config | None) -> Array:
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
        increments = [r.apart(each[1:], each[:-1])[_successive(r)] for each, r in pairs]
    square = _mean(np.concatenate(increments)[..., results[0].arm] ** 2)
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
        jumps.append(np.abs(result.apart(predicted[old + 1, 0], np.array(before))))
    return np.reshape(jumps, (-1, len(result.joints)))


def _influence(results: Sequence[BagResult], still: float) -> dict[str, Influence]:
    found = {}
    every = [result.decisions.influence for result in results]
    for name in dict.fromkeys(name for influence in every for name in influence):
        moved = np.concatenate([influence[name] for influence in every if name in influence])
        shares = [moved[:, g.column] / abs(g.closed - g.open) for g in results[0].grippers]
        arm, gripper = _mean(moved[:, results[0].arm]), _mean(np.array(shares))
        ignored = (arm or 0) <= _IGNORED_SHARE * still and (gripper or 0) <= _IGNORED_SHARE
        found[name] = Influence(arm, gripper, ignored)
    return found


def _mean(values: Array) -> Figure:
    known = values[np.isfinite(values)]
    return _rounded(known.mean()) if len(known) else None


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
