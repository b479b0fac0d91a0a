"""Where skipping would hurt. Every threshold is a rule of thumb."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vla_ros.contract import Contract
from vla_ros.training.advice.key_events import KeyEvents
from vla_ros.training.advice.trace import Demonstrations

# A task is contact-rich above this share of the time in contact, or this rate of force pulses.
_MAX_CONTACT_SHARE = 0.4
_MAX_PULSES_PER_S = 2.0
# If the median episode is shorter than either, much of a skipped history would lie outside it.
_MIN_EPISODE_S = 2.0
_MIN_EPISODE_FRAMES = 20
# With fewer episodes, or fewer frames in all, no sample can be spared.
_MIN_EPISODES = 20
_MIN_FRAMES = 1000
# A camera is out of step if it has no frame near more than this share of the lead camera's.
_MAX_UNMATCHED_SHARE = 0.1
# It is also out of step if its latency differs from the lead camera's by more than this, and by
# more than a frame.
_MAX_SKEW_S = 0.1
_EVERY_SKIP = ("history_skip", "decision_skip", "action_skip", "sample_skip")


@dataclass(frozen=True)
class Caution:
    """A reason not to skip frames. `forbids` names the skips that are to stay at 1."""

    kind: str
    reason: str
    forbids: tuple[str, ...]


def find_cautions(demonstrations: Demonstrations, events: KeyEvents) -> Iterator[Caution]:
    rate_hz, frames, count = (
        demonstrations.rate_hz,
        demonstrations.frames,
        len(demonstrations.traces),
    )
    with_force_s = (
        sum(len(t.times_s) for t in demonstrations.traces if len(t.force_n)) / rate_hz or 1
    )
    contact_share, pulses_per_s = (
        min(events.contacts.sum() / with_force_s, 1),
        len(events.force_pulses) / with_force_s,
    )
    if contact_share > _MAX_CONTACT_SHARE or pulses_per_s > _MAX_PULSES_PER_S:
        reason = (
            f"The arm is in contact {contact_share:.0%} of the time, with {pulses_per_s:.1f} "
            "force pulses a second. A policy must see and answer these at once."
        )
        yield Caution("contact_rich", reason, _EVERY_SKIP)

    length = float(np.median([len(trace.times_s) for trace in demonstrations.traces]))
    if length < max(_MIN_EPISODE_FRAMES, _MIN_EPISODE_S * rate_hz):
        reason = (
            f"The median episode has {length:g} frames, {length / rate_hz:.1f} s. Much of a "
            "skipped history or chunk would lie outside it."
        )
        yield Caution("short_episodes", reason, _EVERY_SKIP)

    if count < _MIN_EPISODES or frames < _MIN_FRAMES:
        reason = (
            f"With {frames} frames in {count} episode{'s' * (count > 1)}, there are none to spare. "
            f"Thinning wants {_MIN_FRAMES} in {_MIN_EPISODES} at least."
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
        if unmatched > _MAX_UNMATCHED_SHARE:
            yield (
                f"The camera '{name}' has no frame within {1000 * tolerance_s:.0f} ms of "
                f"{unmatched:.0%} of the lead camera's, and the loader drops those steps."
            )
        elif abs(skew_s) > max(_MAX_SKEW_S, period_s):
            yield (
                f"On arrival, the frames of the camera '{name}' are {1000 * abs(skew_s):.0f} ms "
                f"{'older' if skew_s > 0 else 'newer'} than the lead camera's."
            )
