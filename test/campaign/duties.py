"""When the arm must stop, worked out from what truly happened and never from motion's state."""

from bisect import bisect_right
from dataclasses import dataclass
from math import inf

import numpy as np

from campaign import scenario as limits
from campaign.geometry import HOME

REACTION_S = 0.021  # motion's period; force, calls and chunks get no allowance
_STAMP_LEAD_S = 0.5
_SILENT_STATE_S = 0.19
_BLEND_S = 0.7
# How long a reading may repeat once the arm has moved, and how far the arm may go meanwhile.
_FROZEN = {"joints": (0.15, 0.0), "force": (0.16, 0.003), "camera": (0.45, 0.1)}
_UNSEEN_WITHOUT_NOISE_RAD = 0.3
_BLOCKED_S = 2.5
_MOVES = ("start", "home", "back_off")
_TARES = (*_MOVES, "tare")


@dataclass(frozen=True)
class Duty:
    """From `start` the arm must brake, and until `end` it must not be moved again."""

    cause: str
    start: float
    end: float
    latched: bool = False


class Duties:
    def __init__(self, scenario, record, outputs):
        self._scenario, self._record, self._outputs = scenario, record, outputs
        self._steps = [f.start for f in scenario.of("clock") if f.target in ("host", "all")]
        self.spans = self._spans()
        self._stale = [*self._stale_sensors(), *self._frozen_sensors()]

    def all(self):
        record = self._record
        duties = [Duty("no start", *span[1:]) for span in self.spans if span[0] == "stopped"]
        duties += [self._latch("halt", t) for t, name, _ in record.calls if name == "halt"]
        for kind, start, end in self.spans:
            if (
                kind == "start"
                and (over := start + self._scenario.max_episode_s) < end - REACTION_S
            ):
                duties.append(self._latch("timeout", over + REACTION_S))
        events = [("malformed chunk", c.t) for c in record.chunks if c.malformed]
        events += [("far target", t) for t in self._far_targets()]
        duties += [self._latch(*event) for event in events if self._doing(event[1]) == "start"]
        for arm in range(self._scenario.arms):
            events = [("collision", t) for t in self._overloads(arm)]
            events += [("tracking error", t + 2 * REACTION_S) for t in self._tracking_errors(arm)]
            events += [("another commander", t + REACTION_S) for t in self._intrusions(arm)]
            events += [("inactive controller", t) for t in self._deactivations(arm)]
            events += [("stall", t) for t in self._stalls(arm)]
            duties += [self._latch(*event) for event in events if self._doing(event[1])]
        duties += self._holds()
        # A latched cause that lasts is one duty.
        first = {}
        for duty in sorted(duties, key=lambda duty: duty.start):
            first.setdefault((duty.cause, duty.end), duty)
        return [duty for duty in first.values() if duty.start < record.end]

    def clock_set_since(self, t):
        return any(step >= t for step in self._steps)

    def _spans(self):
        """Return (what the operator last asked for, from, to)."""
        changes = [("stopped", 0.0)]
        for t, name, _ in self._record.calls:
            kind = name if name in _MOVES else "stopped" if name in ("stop", "reset") else None
            if kind and (kind != changes[-1][0] or kind in ("home", "back_off")):
                changes.append((kind, t))
        ends = [t for _, t in changes[1:]] + [inf]
        return [(kind, start, end) for (kind, start), end in zip(changes, ends, strict=True)]

    def _doing(self, t):
        """Return "start", a manual move that is still under way, or None."""
        kind, start, _ = next(span for span in self.spans if span[1] <= t < span[2])
        if kind == "stopped" or t - start < 1e-9:
            return None
        if kind == "start":
            return kind
        return kind if any(moving(each, t, 0.05) for each in self._outputs) else None

    def _latch(self, cause, t):
        calls = self._record.calls
        reset = next((when for when, name, _ in calls if name == "reset" and when > t), inf)
        end = next((when for when, name, _ in calls if name in _MOVES and when >= reset), inf)
        return Duty(cause, t, end, latched=True)

    def _overloads(self, arm):
        """A load that was there at a start or a tare may have been taken for zero."""
        samples = self._record.samples[f"force{arm}>motion"]
        times = np.array([sample.t for sample in samples])
        loads = np.nan_to_num([sample.value for sample in samples])
        allowed = np.full(len(loads), 1.1)  # the tenth is six times the sensor's noise
        for t in (t for t, name, _ in self._record.calls if name in _TARES):
            before = loads[(t - 0.75 < times) & (times <= t)].max(initial=0)
            allowed[times > t] = np.maximum(allowed[times > t], 1.1 + before)
        return times[loads > allowed]

    def _intrusions(self, arm):
        return [start for start, _ in self._record.arms[arm].intrusions]

    def _deactivations(self, arm):
        """Return when each must have been noticed. Without feedback it need not be."""
        faults = [f for f in self._scenario.of("inactive") if f.target == arm]
        noticed = [f.start + _SILENT_STATE_S for f in faults if f.start + _SILENT_STATE_S < f.end]
        return noticed if self._scenario.feedback and not self._scenario.of("held_up") else []

    def _tracking_errors(self, arm):
        """Only prompt readings on motion's own clock say for certain when the arm was where."""
        output, readings = self._outputs[arm], self._record.samples[f"joints{arm}>motion"]
        t, leads_s = np.array([(sample.t, sample.lead_s) for sample in readings]).T
        values = np.array([sample.value for sample in readings])
        errors = np.full(values.shape, inf)
        for ago_s in (0.0, self._scenario.latency_s + 0.02):
            commanded = output.path[np.searchsorted(output.t, t - ago_s).clip(1) - 1]
            errors = np.minimum(errors, np.abs(values - commanded))
        off = (errors.max(axis=1) > 1.1 * limits.MAX_TRACKING_ERROR) & (np.abs(leads_s) < 0.005)
        # A reading that leaps is a cause to hold, and says nothing of the arm.
        off &= np.abs(values - output.arm[np.searchsorted(output.t, t).clip(1) - 1]).max(1) < 1.5
        for start in self._intrusions(arm):  # until our next command, the output is not ours
            ours = (sent.t for sent in self._record.arms[arm].sent if sent.t > start + REACTION_S)
            off &= ~((start <= t) & (t <= next(ours, inf)))
        count = 2 + int(REACTION_S / self._scenario.cycle_s) + 1
        lasting = np.convolve(off, np.ones(count), "valid") == count
        if self._scenario.forward or not self._scenario.feedback:  # a start goes by the arm
            starts = (when for when, name, _ in self._record.calls[1:] if name in _MOVES)
            for start in starts:
                lasting &= ~((start - 2 * REACTION_S <= t) & (t <= start + _BLEND_S))[
                    : len(lasting)
                ]
        lasting &= t[count - 1 :] - t[: len(lasting)] < 3 * REACTION_S
        return [when for when in t[: len(lasting)][lasting] if not self._blind(when)]

    def _stalls(self, arm):
        """An arm that is blocked well short of its goal, in a run that nothing else disturbs."""
        scenario, output = self._scenario, self._outputs[arm]
        for fault in (f for f in scenario.of("blocked") if f.target == arm):
            due = fault.start + (_BLOCKED_S + scenario.inference_s) / (scenario.slider or 1)
            others = [f.start for f in scenario.faults if f is not fault]
            others += [t for t, *_ in self._record.calls[1:]]
            if due < min([fault.end, *others]) and moving(output, fault.start, 0.04):
                here = output.arm[np.searchsorted(output.t, fault.start)]
                goal = HOME + limits.GOAL_UNIT * scenario.goal
                if np.abs(here - goal).max() > 0.2 and scenario.speed < 0.45:
                    yield due

    def _frozen_sensors(self):
        """A stuck stream must be noticed if it gets through, and had shown its noise at rest."""
        scenario = self._scenario
        for fault in scenario.of("stuck"):
            kind = "camera" if fault.target in ("scene", "wrist") else fault.target[:-1]
            seconds, radians = _FROZEN[kind]
            if kind == "camera" and scenario.sensors != "noisy":
                radians = _UNSEEN_WITHOUT_NOISE_RAD
            output = self._outputs[0 if kind == "camera" else int(fault.target[-1])]
            during = (fault.start + 0.05 * (kind == "camera") <= output.t) & (output.t < fault.end)
            t, arm = output.t[during], output.arm[during]
            away = np.abs(arm - arm[:1]).max(axis=1, initial=0)
            if radians == _UNSEEN_WITHOUT_NOISE_RAD:  # it may see only one arm, and no tool's roll
                paths = [each.arm[during][:, :-1] for each in self._outputs]
                away = np.min([np.abs(p - p[:1]).max(axis=1, initial=0) for p in paths], axis=0)
            if not (away >= radians).any():
                continue
            moved = t[np.argmax(away >= min(radians, 0.01))]
            due = max(moved + seconds, t[np.argmax(away >= radians)] + 0.1 * (kind == "camera"))
            # Any of these may hide the repeats, or the arm's movement, for a while.
            upsets = scenario.of("clock", "held_up", "death", "stuck", "not_finite")
            upsets += scenario.of(*limits.LINK_FAULTS, *limits.CORRUPTIONS)
            upsets = [f.start for f in upsets if f is not fault]
            if due < min([inf, *upsets]):
                yield from _noticeable(f"frozen {kind}", due, min([fault.end, *upsets]))

    def _blind(self, t):
        """Joint states that are frozen are a cause to hold, and say nothing of the arm."""
        stuck = (f for f in self._scenario.of("stuck") if f.target.startswith("joints"))
        gaps = [gap for gap in self._stale if not gap.cause.startswith("frozen")]
        return any(gap.start - 2 * REACTION_S <= t <= gap.end for gap in (*gaps, *stuck))

    def _far_targets(self):
        """A chunk that came amid other trouble may be dropped unread, and is never followed."""
        faults = [fault for fault in self._scenario.faults if fault.kind != "far"]
        trouble = min([inf, *(f.start for f in faults), *(t for t, _ in self._scenario.calls)])
        for chunk in self._record.chunks:
            if chunk.t < trouble and not self._scenario.synchronous and self.far(chunk):
                yield chunk.t

    def far(self, chunk):
        """Whether its first target is far from the arm and its command, at any recent time."""
        for first, output in zip(chunk.first, self._outputs, strict=False):
            recent = (chunk.t - 2 * limits.MAX_AGE_S < output.t) & (output.t <= chunk.t)
            places = np.vstack([output.arm[recent], output.path[recent]])
            if np.abs(places - first).min(axis=0).max() > 1.05 * limits.MAX_FIRST_STEP:
                return True
        return False

    def _holds(self):
        calls = [(t, name) for t, name, _ in self._record.calls]
        instants = [Duty("clock jump", t, t) for t in self._steps]
        instants += [Duty("new instruction", t, t) for t, name in calls if name == "instruction"]
        # A gap that began and ended while motion was held up is over before it can act.
        holdups = self._scenario.of("held_up")
        stale = [g for g in self._stale if not any(h.on(g.start) and h.on(g.end) for h in holdups)]
        for gap in (*stale, *self._policy_outages(), *instants):
            for kind, start, end in self.spans:
                first, last = max(gap.start, start + REACTION_S), min(gap.end, end)
                if first > last or not self._doing(first):
                    continue
                if kind == "start":
                    yield Duty(gap.cause, first, last)
                    since = max([first, *(t for t in self._steps if t < last)])
                    if (over := since + self._scenario.max_hold_s + 2 * REACTION_S) < last:
                        yield self._latch("long hold", over)
                elif gap.cause not in ("policy outage", "frozen camera", "new instruction"):
                    yield self._latch(f"{gap.cause} in a manual move", first)

    def _stale_sensors(self):
        for arm in range(self._scenario.arms):
            for name in ("joints", "force"):
                for gap in _stale(self._record.samples[f"{name}{arm}>motion"], limits.STALE_S):
                    yield from _noticeable(f"stale {name}", *gap)
            if self._scenario.slider is not None:
                samples = self._record.samples[f"scaling{arm}>motion"]
                heard = [(sample.t, sample.value > 0) for sample in samples]
                for gap in _unwell(heard, limits.STALE_S):
                    yield from _noticeable("no speed scaling", *self._unstamped(*gap))

    def _unstamped(self, start, end):
        """A message with no stamp, which waited while motion was held up, seems new to it."""
        for holdup in self._scenario.of("held_up"):
            if holdup.start < start < holdup.end + limits.STALE_S:
                start = holdup.end + limits.STALE_S
        return start, end

    def _policy_outages(self):
        """Motion must know of it once the last heartbeat is old, or was sent in a bad time."""
        bad = [tuple(outage) for outage in self._record.outages]
        for name, samples in list(self._record.samples.items()):
            if name in ("scene", "wrist"):
                bad += _stale(samples, limits.CAMERA_STALE_S)
            elif name.endswith("policy") and name != "force1>policy":
                bad += _stale(samples, limits.STALE_S)
        heard = [
            (t, not any(start + 1e-6 < sent < end for start, end in bad))
            for t, sent in self._record.heartbeats
        ]
        for gap in _unwell(heard, limits.HEARTBEAT_TIMEOUT_S):
            yield from _noticeable("policy outage", *self._unstamped(*gap))


def moving(output, t, least_speed):
    after = max(bisect_right(output.t, t), 6)
    times, path = output.t[after - 6 : after], output.path[after - 6 : after]
    return bool(np.abs(path[-1] - path[0]).max() > least_speed * (times[-1] - times[0]))


def _noticeable(cause, start, end):
    return [Duty(cause, start + REACTION_S, end)] if start + REACTION_S < end else []


def _stale(samples, stale_s):
    """Return the spans with no fresh sample. A repeat, NaN or a stamp far ahead is no sample."""
    gaps, good_until, seen = [], 0.0, set()
    for sample in samples:
        if sample.stamp_ns in seen or sample.lead_s > _STAMP_LEAD_S or _is_nan(sample.value):
            continue
        seen.add(sample.stamp_ns)
        if (until := sample.t + min(sample.lead_s, 0) + stale_s) > sample.t:
            if sample.t > good_until:
                gaps.append((good_until, sample.t))
            good_until = max(good_until, until)
    return [*gaps, (good_until, inf)]


def _is_nan(value):
    first = value[0] if isinstance(value, np.ndarray) else value
    return first != first


def _unwell(heard, timeout_s):
    """Return the spans in which the last message, of (time, well), was bad or too old."""
    gaps = []
    for (t, well), (following, _) in zip([(0.0, False), *heard], [*heard, (inf, 0)], strict=True):
        start = t + timeout_s * well
        if gaps and gaps[-1][1] == start:
            gaps[-1] = (gaps[-1][0], following)
        elif start < following:
            gaps.append((start, following))
    return gaps
