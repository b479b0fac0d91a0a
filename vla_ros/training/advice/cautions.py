"""Where skipping would hurt. Every threshold is a rule of thumb."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vla_ros.contract import Contract
from vla_ros.training.advice.key_events import KeyEvents
from vla_ros.training.advice.trace import Demonstrations

_CONTACT_SHARE, _PULSES_PER_S = 0.4, 2.0
_SHORT_S, _SHORT_FRAMES = 2.0, 20
_FEW_EPISODES, _FEW_FRAMES = 20, 1000
_UNMATCHED_SHARE, _SKEW_S = 0.1, 0.1
_EVERY_SKIP = ("history_skip", "decision_skip", "action_skip", "sample_skip")


@dataclass(frozen=True)
class Caution:
    """`forbids` names the skips that are to stay at 1."""

    kind: str
    reason: str
    forbids: tuple[str, ...]


def find_cautions(demonstrations: Demonstrations, events: KeyEvents) -> Iterator[Caution]:
    rate_hz, frames, count = (
        demonstrations.rate_hz,
        demonstrations.frames,
        len(demonstrations.traces),
    )
    felt_s = sum(len(t.times_s) for t in demonstrations.traces if len(t.force_n)) / rate_hz or 1
    touching, pulses = min(events.contacts.sum() / felt_s, 1), len(events.force_pulses) / felt_s
    if touching > _CONTACT_SHARE or pulses > _PULSES_PER_S:
        reason = (
            f"The arm is in contact {touching:.0%} of the time, with {pulses:.1f} force pulses a "
            "second. A policy must see and answer these at once."
        )
        yield Caution("contact_rich", reason, _EVERY_SKIP)

    length = float(np.median([len(trace.times_s) for trace in demonstrations.traces]))
    if length < max(_SHORT_FRAMES, _SHORT_S * rate_hz):
        reason = (
            f"The median episode has {length:g} frames, {length / rate_hz:.1f} s. Much of a "
            "skipped history or chunk would lie outside it."
        )
        yield Caution("short_episodes", reason, _EVERY_SKIP)

    if count < _FEW_EPISODES or frames < _FEW_FRAMES:
        reason = (
            f"With {frames} frames in {count} episode{'s' * (count > 1)}, there are none to spare. "
            f"Thinning wants {_FEW_FRAMES} in {_FEW_EPISODES} at least."
        )
        yield Caution("little_data", reason, ("sample_skip",))

    for fault in _camera_faults(demonstrations):
        reason = f"{fault} Check its rate, clock and latency_s before thinning the frames."
        yield Caution("cameras_out_of_step", reason, ("history_skip", "sample_skip"))


def _camera_faults(demonstrations: Demonstrations) -> Iterator[str]:
    traces, period_s = demonstrations.traces, 1 / demonstrations.rate_hz
    tolerance_s = Contract.model_fields["frame_tolerance"].default * period_s
    for name in traces[0].camera_gaps_s:
        unmatched = np.mean(np.concatenate([t.camera_gaps_s[name] for t in traces]) > tolerance_s)
        skew_s = np.median([trace.camera_delays_s[name] for trace in traces])
        if unmatched > _UNMATCHED_SHARE:
            yield (
                f"The camera '{name}' has no frame within {1000 * tolerance_s:.0f} ms of "
                f"{unmatched:.0%} of the lead camera's, and the loader drops those steps."
            )
        elif abs(skew_s) > max(_SKEW_S, period_s):
            yield (
                f"On arrival, the frames of the camera '{name}' are {1000 * abs(skew_s):.0f} ms "
                f"{'older' if skew_s > 0 else 'newer'} than the lead camera's."
            )
