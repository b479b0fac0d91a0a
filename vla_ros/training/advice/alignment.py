"""Checks whether each action is stored in the same row as the observation that it answers.

Actions that are shifted by a row look just like an arm that lags. So a verdict needs either the
arm's known lag, or evidence that no lag can explain.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from vla_ros.training.advice.response import Response, state_moves
from vla_ros.training.advice.trace import Demonstrations

Verdict = Literal["aligned", "plausible", "late", "early", "suspect", "unknown"]

# An arm without lag reaches its target one frame after the action's row. Clearly sooner is
# impossible, so the actions are then stored late.
_MIN_ARRIVAL_FRAMES = 0.75
# With a larger standard error, two errors either way span more than a frame.
_MAX_ERROR_FRAMES = 0.25
# A slow controller arrives late, but starts to move at once. An arm that does not react for longer
# than this has slow servos, as on a serial bus, or its actions are stored early.
_USUAL_IDLE_MS = 30
# An industrial arm is taken to react within this, so any more is put down to early actions.
_MAX_INDUSTRIAL_IDLE_MS = 55
# Recognises such an arm by the recording's robot type or joint names.
_INDUSTRIAL = re.compile(
    r"wrist_3_joint|(?<![a-z])(ur\d+e?|panda|franka|fr3|kuka|iiwa|xarm|kinova)(?![a-z])", re.I
)


@dataclass(frozen=True)
class Alignment:
    """Whether the actions are in the right rows, and how to correct them.

    Attributes:
        action_offset: The loader's setting that corrects them, in rows.
        reason: One sentence for the user.
        lag_ms: How late the arm reaches a target, which is due one period after its row.
    """

    verdict: Verdict
    action_offset: int
    reason: str
    lag_ms: float | None = None


def check_alignment(
    demonstrations: Demonstrations, response: Response | None, arm_lag_ms: float | None = None
) -> Alignment:
    """Decide from the measured `response` whether the actions are shifted against the state.

    An offset is recommended only if one is still needed two standard errors either side of the
    measured lag. `arm_lag_ms` is the arm's own lag, if it is known.
    """
    if not demonstrations.commanded:
        return Alignment("unknown", 0, "A bag has no commands; its later states stand in.")
    if not state_moves(demonstrations):
        return Alignment("unknown", 0, "The state shows too little motion to check the actions by.")
    if response is None:
        return Alignment("unknown", 0, "Too few rows show the state following the actions.")
    if response.error > _MAX_ERROR_FRAMES or not (
        response.shifts[0] < response.arrival < response.shifts[-1] - 0.5
    ):
        return Alignment("unknown", 0, "The motion does not fix the lag to within a frame.")
    period_ms = 1000 / demonstrations.rate_hz
    lag_ms = round((response.arrival - 1) * period_ms, 1)
    verdict, offset, why = _verdict(demonstrations, response, arm_lag_ms)
    for error_frames in (-2 * response.error, 2 * response.error):
        other = replace(response, arrival=response.arrival + error_frames)
        if offset and not _verdict(demonstrations, other, arm_lag_ms)[1]:
            verdict, offset, why = "unknown", 0, ", but too roughly to tell a shift"
    side = "lags" if lag_ms >= 0 else "leads"
    reason = f"The state {side} the actions by {abs(lag_ms):.0f} ms{why}."
    return Alignment(verdict, offset, reason, lag_ms)


def _verdict(
    demonstrations: Demonstrations, response: Response, arm_lag_ms: float | None
) -> tuple[Verdict, int, str]:
    """Return the verdict, the offset in rows, and the end of the sentence that explains them."""
    period_ms, lag = 1000 / demonstrations.rate_hz, response.arrival - 1
    if response.copied:
        return _off_by(-round(lag), ", and they are copied from it")
    if arm_lag_ms is not None:
        arm_lag = arm_lag_ms / period_ms
        # A delta from the measured state spans the lag, and so shows only half of it.
        min_lag = arm_lag / 2 if response.meaning == "change" else arm_lag
        offset = round(min(max(lag, min_lag), arm_lag) - lag)
        return _off_by(offset, f", and the arm's own lag is {arm_lag_ms:g} ms")
    if response.arrival < _MIN_ARRIVAL_FRAMES:
        return _off_by(math.ceil(_MIN_ARRIVAL_FRAMES - response.arrival), ", which no arm can")

    if (idle_ms := response.idle * period_ms) > _USUAL_IDLE_MS and lag > _MIN_ARRIVAL_FRAMES:
        idle = f", and does not react for {idle_ms:.0f} ms"
        # In deltas from the measured state, a soft arm's lag looks like idling too.
        industrial = response.meaning == "position" and _INDUSTRIAL.search(demonstrations.robot)
        if industrial and idle_ms > _MAX_INDUSTRIAL_IDLE_MS:
            rows = math.ceil((idle_ms - _MAX_INDUSTRIAL_IDLE_MS) / period_ms)
            return _off_by(-rows, f"{idle}, too long for an industrial arm")
        return "suspect", 0, f"{idle}: a slow arm, or early actions. Give --arm-lag-ms"
    return "plausible", 0, ", as an arm may. Only --arm-lag-ms can rule out a shift"


def _off_by(offset: int, why: str) -> tuple[Verdict, int, str]:
    if not offset:
        return "aligned", 0, why
    verdict: Verdict = "late" if offset > 0 else "early"
    rows = "a row" if abs(offset) == 1 else f"{abs(offset)} rows"
    return verdict, offset, f"{why}: each action is {rows} {verdict}"
