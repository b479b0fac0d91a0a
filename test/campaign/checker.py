"""The verdict on one scenario. Nothing that it uses imports vla_ros.motion."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from campaign import reference
from campaign.commands import Commands
from campaign.duties import Duties, moving
from campaign.record import signer
from campaign.scenario import FIRST_START_S, HORIZON_S, MAX_AGE_S
from campaign.task import task_done

_MOVING = 0.1  # rad/s
_CREEP = 0.002  # how far a command, and twice as far an arm, may drift while at rest
_SETTLING_S = 0.2  # five times the largest lag


@dataclass
class Verdict:
    """`struck` has each fault's kind and whether the arm was moving when it began.

    `stops` has the cause of each stop that was called for, and how long the command then took to
    rest: None if it was not moving, or was allowed to move again first.
    `peaks` is the commands' largest share of each limit, and `reference` the reference's, by cause.
    """

    seed: int
    benign: bool
    violations: list[str] = field(default_factory=list)
    struck: list[tuple[str, bool]] = field(default_factory=list)
    stops: list[tuple[str, float | None]] = field(default_factory=list)
    peaks: Counter = field(default_factory=Counter)
    reference: dict[tuple[str, str], float] = field(default_factory=dict)
    messages: int = 0
    rejections: int = 0
    holds: int = 0
    needless_holds: int = 0


def check(scenario, record):
    verdict = Verdict(scenario.seed, scenario.benign)
    arms = [Commands(scenario, record, index) for index in range(scenario.arms)]
    duties = Duties(scenario, record, arms)
    due, found = duties.all(), verdict.violations
    for index, (commands, arm) in enumerate(zip(arms, record.arms, strict=True)):
        found += commands.violations
        verdict.peaks |= commands.peaks
        verdict.messages += len(arm.sent)
        verdict.holds += len(commands.holds)
        verdict.needless_holds += commands.needless_holds
        found += _rejections(arm.sent, verdict)
        found += _forbidden_chunks(record, arm.grips, duties, due)
        for duty in due:
            found += _unrest(duty, commands, arm, scenario.of("blocked"))
        for t, cause, limit, size in reference.excesses(scenario, arm, commands, index == 0):
            verdict.reference[cause, limit] = max(verdict.reference.get((cause, limit), size), size)
            # The controller's own quintic onto a trajectory that it joins late has more jerk.
            if cause == reference.UNDISTURBED and limit != "jerk" and reference.broken(limit, size):
                found.append(f"{t:.3f} s: the reference breaks the {limit} limit ({size:.3f})")
    verdict.stops = [(duty.cause, _time_to_rest(duty, arms)) for duty in due if duty.start]
    verdict.struck = [
        (fault.kind, any(_arm_speed(commands, fault.start) > _MOVING for commands in arms))
        for fault in scenario.faults
    ]
    if scenario.benign:
        if not task_done(scenario, record):
            found.append(f"{record.end:.3f} s: the task is not done")
        states = [(t, state) for t, state in record.states if t >= FIRST_START_S]
        found += [f"{t:.3f} s: it stopped: {state}" for t, state in states if state != "running"]
    return verdict


def _rejections(sent, verdict):
    """Only a stamp that is a horizon old on arrival excuses one."""
    for message in sent:
        overdue = sum(
            (behind_s or 0) > message.offsets_s[-1]
            for _, behind_s in message.arrivals
            if message.rejections
        )
        verdict.rejections += len(message.rejections)
        if len(message.rejections) > overdue:
            yield f"{message.t:.3f} s: the controller rejects a command: {message.rejections[0]}"


def _forbidden_chunks(record, grips, duties, due):
    """Yield a violation for each chunk that is followed though it should not be."""
    reported = set()
    for t, grip in grips:
        copies = [c for c in record.chunks if c.serial == signer(grip) and c.t <= t]
        if signer(grip) in reported:
            continue
        reasons = [_why_forbidden(chunk, t, duties, due) for chunk in copies] or ["never came"]
        if all(reasons):
            reported.add(signer(grip))
            yield f"{t:.3f} s: a chunk is followed that {reasons[-1]}"


def _why_forbidden(chunk, t, duties, due):
    if chunk.malformed:
        return "is malformed"
    if abs(chunk.lead_s) > MAX_AGE_S:
        return f"is stamped {chunk.lead_s:+.1f} s from its arrival"
    for duty in due:
        if duty.start < t and chunk.t < duty.end:
            return f"came before the end of: {duty.cause}"
    _, started, _ = next(span for span in duties.spans if span[1] <= t < span[2])
    if chunk.t + chunk.lead_s < started - 1e-6 and not duties.clock_set_since(started):
        return "was observed before the start"
    return "starts far from the arm" if duties.far(chunk) else ""


def _unrest(duty, commands, arm, blockages):
    """The command rests within a horizon of trajectory time, and the arm once that has come."""
    t, paced = commands.t, commands.paced(commands.t)
    holds = [when for when in commands.holds if duty.start - HORIZON_S < when < duty.end]
    begun = commands.paced(duty.start) + HORIZON_S * bool(duty.start)
    resting = (paced >= begun) & (t > max(holds, default=0)) & (t < duty.end)
    if _drift(commands.path[resting]) > _CREEP:
        yield f"{duty.start:.3f} s: the command does not rest after: {duty.cause}"

    if not resting.any():
        return
    # No sender can stop a controller from acting on a command that comes late.
    late = [
        when
        for sent in arm.sent
        for when, _ in sent.arrivals
        if when - sent.t > reference.PROMPT_S and when < duty.end
    ]
    last = np.interp(max([duty.start, *holds, *late]), t, commands.played)
    played = t[commands.played >= last + HORIZON_S * bool(duty.start)]
    freed = [fault.end for fault in blockages if fault.end < min(duty.end, t[-1])]
    settled = max([t[resting][0], *played[:1], *freed]) + _SETTLING_S
    if len(played) and _drift(commands.arm[(t > settled) & (t < duty.end)]) > 2 * _CREEP:
        yield f"{duty.start:.3f} s: the arm does not rest after: {duty.cause}"


def _drift(path):
    return np.ptp(path, axis=0).max() if len(path) else 0.0


def _time_to_rest(duty, arms):
    times_s = []
    for commands in (each for each in arms if moving(each, duty.start, _MOVING)):
        t, begun = commands.t, commands.paced(duty.start)
        during = (duty.start <= t) & (t < duty.end)
        paced, path = commands.paced(t[during]) - begun, commands.path[during]
        if not len(paced) or paced[-1] < HORIZON_S:
            return None
        away = np.abs(path - path[np.searchsorted(paced, HORIZON_S)]).max(axis=1) > _CREEP
        times_s.append(float(paced[away & (paced <= HORIZON_S)].max(initial=0)))
    return max(times_s, default=None)


def _arm_speed(commands, t):
    after = np.searchsorted(commands.t, t)
    return np.ptp(commands.arm[after - 2 : after], axis=0).max() / (commands.t[1] - commands.t[0])
