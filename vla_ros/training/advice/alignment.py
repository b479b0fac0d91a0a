"""Whether the actions are in the right rows.

A shift and a lag look alike, so a verdict needs something that no lag explains, or a known lag.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from vla_ros.training.advice.response import Response, moves
from vla_ros.training.advice.trace import Demonstrations

Verdict = Literal["aligned", "plausible", "late", "early", "suspect", "unknown"]

_LEAST_ARRIVAL = 0.75
_MOST_ERROR = 0.25
# A slow controller arrives late, but starts at once. Servos on a serial bus may do neither.
_USUAL_IDLE_MS, _MOST_IDLE_MS = 30, 55
_INDUSTRIAL = re.compile(
    r"wrist_3_joint|(?<![a-z])(ur\d+e?|panda|franka|fr3|kuka|iiwa|xarm|kinova)(?![a-z])", re.I
)


@dataclass(frozen=True)
class Alignment:
    """`lag_ms` is how long after its target's time, a period past its row, the arm is there."""

    verdict: Verdict
    action_offset: int
    reason: str
    lag_ms: float | None = None


def judge(
    demonstrations: Demonstrations, response: Response | None, arm_lag_ms: float | None = None
) -> Alignment:
    if not demonstrations.commanded:
        return Alignment("unknown", 0, "A bag has no commands; its later states stand in.")
    if not moves(demonstrations):
        return Alignment("unknown", 0, "The state shows too little motion to check the actions by.")
    if response is None:
        return Alignment("unknown", 0, "Too few rows show the state following the actions.")
    if response.error > _MOST_ERROR or not (
        response.shifts[0] < response.arrival < response.shifts[-1] - 0.5
    ):
        return Alignment("unknown", 0, "The motion does not fix the lag to within a frame.")
    period_ms = 1000 / demonstrations.rate_hz
    lag_ms = round((response.arrival - 1) * period_ms, 1)
    verdict, offset, why = _verdict(demonstrations, response, arm_lag_ms)
    for doubt in (-2 * response.error, 2 * response.error):
        other = replace(response, arrival=response.arrival + doubt)
        if offset and not _verdict(demonstrations, other, arm_lag_ms)[1]:
            verdict, offset, why = "unknown", 0, ", but too roughly to tell a shift"
    side = "lags" if lag_ms >= 0 else "leads"
    reason = f"The state {side} the actions by {abs(lag_ms):.0f} ms{why}."
    return Alignment(verdict, offset, reason, lag_ms)


def _verdict(
    demonstrations: Demonstrations, response: Response, arm_lag_ms: float | None
) -> tuple[Verdict, int, str]:
    period_ms, lag = 1000 / demonstrations.rate_hz, response.arrival - 1
    if response.copied:
        return _off_by(-round(lag), ", and they are copied from it")
    if arm_lag_ms is not None:
        own = arm_lag_ms / period_ms
        # A delta from the measured state spans the lag, and so shows only half of it.
        least = own / 2 if response.meaning == "change" else own
        offset = round(min(max(lag, least), own) - lag)
        return _off_by(offset, f", and the arm's own lag is {arm_lag_ms:g} ms")
    if response.arrival < _LEAST_ARRIVAL:
        return _off_by(math.ceil(_LEAST_ARRIVAL - response.arrival), ", which no arm can")

    if (idle_ms := response.idle * period_ms) > _USUAL_IDLE_MS and lag > _LEAST_ARRIVAL:
        idle = f", and does not react for {idle_ms:.0f} ms"
        # In deltas from the measured state, a soft arm's lag looks like idling too.
        industrial = response.meaning == "position" and _INDUSTRIAL.search(demonstrations.robot)
        if industrial and idle_ms > _MOST_IDLE_MS:
            rows = math.ceil((idle_ms - _MOST_IDLE_MS) / period_ms)
            return _off_by(-rows, f"{idle}, too long for an industrial arm")
        return "suspect", 0, f"{idle}: a slow arm, or early actions. Give --arm-lag-ms"
    return "plausible", 0, ", as an arm may. Only --arm-lag-ms can rule out a shift"


def _off_by(offset: int, why: str) -> tuple[Verdict, int, str]:
    if not offset:
        return "aligned", 0, why
    verdict: Verdict = "late" if offset > 0 else "early"
    rows = "a row" if abs(offset) == 1 else f"{abs(offset)} rows"
    return verdict, offset, f"{why}: each action is {rows} {verdict}"
