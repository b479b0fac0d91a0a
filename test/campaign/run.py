"""Plays and checks scenarios, and adds up their verdicts."""

import traceback
from collections import Counter, defaultdict
from statistics import median

from campaign.checker import Verdict, check
from campaign.commands import RATES
from campaign.reference import UNDISTURBED, broken
from campaign.scenario import benign_scenario, fault_scenario
from campaign.world import World


def judge(seed, benign):
    scenario = benign_scenario(seed) if benign else fault_scenario(seed)
    try:
        return check(scenario, World(scenario).play())
    except Exception:  # in a node it would have ended the process
        return Verdict(seed, benign, [traceback.format_exc()])


def failures(verdicts):
    return [
        f"{'benign' if verdict.benign else 'fault'} seed {verdict.seed}: {violation}"
        for verdict in verdicts
        for violation in verdict.violations
    ]


def summary(verdicts):
    faulty = [verdict for verdict in verdicts if not verdict.benign]
    benign = [verdict for verdict in verdicts if verdict.benign]
    struck = [moving for verdict in faulty for _, moving in verdict.struck]
    first = [moving for verdict in faulty for _, moving in verdict.struck[:1]]
    peaks = Counter()
    for verdict in verdicts:
        peaks |= verdict.peaks
    return [
        f"fault scenarios: {_tally(faulty)}",
        f"  the arm was moving at the first fault in {sum(first)}, "
        f"and at {sum(struck)} of all {len(struck)} faults",
        f"benign scenarios: {_tally(benign)}",
        f"commands: {sum(v.messages for v in verdicts)}, at most "
        + ", ".join(f"{peaks[name]:.3f} of the {name} limit" for name in RATES),
        f"  rejected for arriving a horizon late: {sum(v.rejections for v in verdicts)}",
        f"  scenarios with an arm told to stay where it was: {sum(v.holds > 0 for v in verdicts)}",
        f"    though it was following: {[v.seed for v in verdicts if v.needless_holds]} (seeds)",
        *_stops(faulty),
        *_reference("fault", faulty),
        *_reference("benign", benign),
    ]


def _tally(verdicts):
    return f"{len(verdicts)}, {sum(bool(v.violations) for v in verdicts)} with violations"


def _stops(verdicts):
    stops = defaultdict(list)
    for cause, time_s in (stop for verdict in verdicts for stop in verdict.stops):
        stops[cause].append(time_s)
        stops["all"].append(time_s)
    yield f"\n{'stops called for':<34}{'count':>6}{'timed':>7}   to rest: median, longest"
    for cause, times_s in sorted(stops.items()):
        timed = [time_s for time_s in times_s if time_s is not None]
        rest = f"   {median(timed):.2f} s, {max(timed):.2f} s" if timed else ""
        yield f"{cause:<34}{len(times_s):>6}{len(timed):>7}{rest}"


def _reference(kind, verdicts):
    """Rates are shares of their limits; position is radians past its limit, workspace metres."""
    limits, sizes = ("position", "workspace", *RATES), defaultdict(lambda: defaultdict(list))
    for verdict in verdicts:
        for (cause, limit), size in verdict.reference.items():
            sizes[cause][limit].append((size, verdict.seed))
    yield f"\nthe reference in {kind} scenarios: how many broke each limit (the worst, its seed)"
    for cause in sorted(sizes, key=lambda cause: (cause != UNDISTURBED, cause)):
        cells = [
            f"{limit} {sum(broken(limit, size) for size, _ in found)} ({{:.3g}}, {{}})".format(
                *max(found)
            )
            for limit in limits
            if (found := sizes[cause][limit])
        ]
        yield f"{cause}, in {len(sizes[cause]['position'])}: {'; '.join(cells)}"
