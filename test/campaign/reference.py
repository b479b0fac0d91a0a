"""Judges the controller's reference, which motion can keep within limits only through its link."""

from math import inf

import numpy as np

from campaign.commands import ROUNDING, rates_of
from campaign.geometry import HIGH, LOW, depth_m
from campaign.scenario import HORIZON_S

PROMPT_S = 0.002
_SETTLING_S, _PERIOD_S = 0.3, 0.01
UNDISTURBED = "undisturbed"


def disturbances(scenario, sent, commands):
    """Return (cause, from, to) for each span in which the controller did not get what was meant.

    A span ends once a later command has come through and the reference has settled onto it.
    """
    spans, open_spans = [], []
    for message in sent:
        if cause := _mishap(scenario, message):
            open_spans.append((cause, message.t, max([message.t, *dict(message.arrivals)])))
            continue
        spans += [(cause, t, message.t) for cause, t, last in open_spans if last <= message.t]
        open_spans = [span for span in open_spans if span[2] > message.t]
    spans += [(cause, t, inf) for cause, t, _ in open_spans]
    spans += [("arm paused or off its command", t, t + HORIZON_S) for t in commands.holds]
    spans += [("arm paused or off its command", t, t) for t in commands.takeovers]
    # Each message resets trajectory time to the clock, so its delay passes unscaled.
    if not scenario.forward and (scenario.slider or 1) < 1:
        spans.append(("speed slider below 100%", 0.0, inf))
    for fault in scenario.of("clock"):
        if not scenario.forward and fault.target in ("driver", "all"):
            # A command that came in time may be taken up only after the jump.
            spans.append(("controller's clock differs", fault.start, fault.start))
    for fault in scenario.faults:
        if scenario.slider is not None and (
            fault.kind == "slider" or str(fault.target).startswith("scaling")
        ):
            spans.append(("speed slider moved or unknown", fault.start, fault.end + HORIZON_S))
    # A span is counted in real time, and the reference settles in trajectory time.
    played = [np.interp(end, commands.t, commands.played) + _SETTLING_S for *_, end in spans]
    ends = np.append(commands.t, inf)[np.searchsorted(commands.played, played)]
    return [(cause, start, end) for (cause, start, _), end in zip(spans, ends, strict=True)]


def _mishap(scenario, message):
    if len(message.arrivals) != 1 or message.arrivals[0][0] - message.t > PROMPT_S:
        return "command lost, late or repeated"
    t, behind_s = message.arrivals[0]
    if scenario.forward:
        return ""
    if behind_s is None:
        return "unstamped command"
    return "controller's clock differs" if abs(behind_s - (t - message.t)) > 1e-6 else ""


def excesses(scenario, arm, commands, has_workspace):
    """Return (time, cause, limit, size) for each limit and cause: the worst share, or distance."""
    if scenario.forward:  # it applies each position as it comes, and expects one each period
        came = sorted((t, *sent.points[0, 0]) for sent in arm.sent for t, _ in sent.arrivals)
        came = np.array([(0.0, *commands.reference[0]), *came])
        paused = came[np.append(np.diff(came[:, 0]) > _SETTLING_S, False)]
        came = np.vstack([came, *(paused + n * _PERIOD_S * np.eye(7)[0] for n in (1, 2, 3))])
        came = came[came[:, 0].argsort(kind="stable")]
        t, path, times = came[:, 0], came[:, 1:], _PERIOD_S * np.arange(len(came))
    else:
        played = np.append(True, np.diff(commands.played) > 0)
        t, path, times = commands.t[played], commands.reference[played], commands.played[played]
    sizes = {"position": np.maximum(LOW - path, path - HIGH).max(axis=1)}
    if has_workspace:
        every = max(round(0.01 / (times[1] - times[0])), 1) if len(times) > 1 else 1
        sizes["workspace"] = np.repeat(depth_m(path[::every]), every)[: len(t)]
    rates = zip(("velocity", "acceleration", "jerk"), rates_of(times, path), strict=True)
    for (name, rate), limit in zip(rates, scenario.limits, strict=True):
        sizes[name] = np.append(np.zeros(len(t) - len(rate)), np.abs(rate / limit).max(axis=1))

    spans = disturbances(scenario, arm.sent, commands)
    causes = np.full(len(t), UNDISTURBED, object)
    # Of several causes, the one that began last is blamed.
    for cause, start, end in sorted(spans, key=lambda span: span[1]):
        causes[(start <= t) & (t <= end)] = cause
    for cause in dict.fromkeys(causes):
        during = np.flatnonzero(causes == cause)
        for name, size in sizes.items():
            worst = during[size[during].argmax()]
            yield float(t[worst]), cause, name, float(size[worst])


def broken(limit, size):
    return size > (0 if limit in ("position", "workspace") else ROUNDING)
