"""Plays and checks scenarios, and adds up their verdicts."""

import traceback
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import median

from campaign.checker import Verdict, check
from campaign.output import RATES
from campaign.scenario import benign_scenario, fault_scenario
from campaign.world import World


def scenario_for(seed, benign, real_controller=False):
    scenario = benign_scenario(seed) if benign else fault_scenario(seed)
    if real_controller:
        return replace(scenario, real_controller=True, forward=False, variant="jazzy")
    return scenario


def judge(seed, benign, real_controller=False):
    scenario = scenario_for(seed, benign, real_controller)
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
        f"commands: {sum(v.messages for v in verdicts)}. Outside the excuses, the output had "
        + ", ".join(f"{peaks[name]:.3f} of the {name} limit" for name in RATES),
        *_stops(faulty),
        *_excused("fault", faulty),
        *_excused("benign", benign),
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


def _excused(kind, verdicts):
    steps = defaultdict(list)
    for verdict in verdicts:
        for cause, step in verdict.excused.items():
            steps[cause].append((1e3 * step, verdict.seed))
    count = sum(bool(verdict.excused) for verdict in verdicts)
    yield f"\n{count} {kind} scenarios had an excused breach. Steps in mrad: median, largest (seed)"
    for cause, found in sorted(steps.items()):
        middle, (largest, seed) = median(step for step, _ in found), max(found)
        yield f"{cause:<44}{len(found):>6}   {middle:.2f}, {largest:.1f} ({seed})"
