"""Which stretches of the recordings get a video and curves, and where one can jump within each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vla_ros.evaluation import grippers, interventions
from vla_ros.evaluation.decision_log import MOMENT_SPACING_NS
from vla_ros.evaluation.results import BagResult, Event
from vla_ros.evaluation.summary import number

# These two bound the page's size, and the time that it takes to make.
MAX_CLIPS = 8
MAX_CLIP_S = 30.0
# Of each kind: the worst errors, grasps without a squeeze, collisions and stops.
_JUMPS_PER_KIND = 3


@dataclass(frozen=True, eq=False)
class Clip:
    """A stretch of one recording, in seconds from that recording's start.

    Attributes:
        collisions: The recording's decisions whose chunks would collide.
    """

    result: BagResult
    start_s: float
    end_s: float
    collisions: Sequence[Event] = ()

    def shows(self, result: BagResult, time_s: float) -> bool:
        return result is self.result and self.start_s <= time_s <= self.end_s

    def jumps(self) -> list[Event]:
        """Return what is worth looking at, in time order."""
        result = self.result
        weak = [grasp for grasp in grippers.grasps(result) if not grasp.squeezed]
        kinds = [
            _worst(result, self.start_s, self.end_s),
            [Event(grasp.time_s, "no squeeze") for grasp in weak],
            [Event(each.time_s, "collision") for each in _firsts(self.collisions)],
            [Event(stop.time_s, "stop") for stop in interventions.stops(result)],
        ]
        within = [[each for each in kind if self.shows(result, each.time_s)] for kind in kinds]
        chosen = [each for kind in within for each in kind[:_JUMPS_PER_KIND]]
        return sorted(chosen, key=lambda each: each.time_s)


def choose_clips(
    moments: Sequence[tuple[BagResult, float]], worst_first: Sequence[BagResult]
) -> list[Clip]:
    """Return a clip for each of the `moments`, and then for the worst recordings.

    Args:
        moments: The worst of all, each as a recording and a time in it. At most `MAX_CLIPS`.
        worst_first: Every recording. The clips are returned in this order.
    """
    clips: list[Clip] = []
    for result, time_s in moments:
        if not any(clip.shows(result, time_s) for clip in clips):
            clips.append(_around(result, time_s))
    for result in worst_first:
        if len(clips) < MAX_CLIPS and not any(clip.result is result for clip in clips):
            worst = _worst(result, -np.inf, np.inf)
            clips.append(_around(result, worst[0].time_s if worst else float(result.time_s[0])))
    return sorted(clips, key=lambda clip: (worst_first.index(clip.result), clip.start_s))


def _firsts(events: Sequence[Event]) -> list[Event]:
    """Return the first of each run of events that follow each other closely."""
    before_s = [-np.inf, *(each.time_s for each in events)]
    pairs = zip(events, before_s, strict=False)
    return [each for each, last_s in pairs if each.time_s - last_s > MOMENT_SPACING_NS / 1e9]


def _around(result: BagResult, time_s: float) -> Clip:
    """Return all that was scored of a recording or, if that is too long, the part about a time."""
    first_s = float(result.time_s[0])
    last_s = float(result.time_s[-1] + result.steps_ns[0] / 1e9)
    last_s = float(result.trace.time_s.max(initial=last_s))
    start_s = max(first_s, min(time_s - MAX_CLIP_S / 2, last_s - MAX_CLIP_S))
    return Clip(result, start_s, min(last_s, start_s + MAX_CLIP_S))


def _worst(result: BagResult, start_s: float, end_s: float) -> list[Event]:
    """Return the decisions with the most error in a stretch, worst first, and well apart."""
    errors = np.ma.masked_invalid(result.arm_errors).mean(axis=(1, 2)).filled(-1.0)
    time_s, found = result.time_s, []
    errors[(time_s < start_s) | (time_s > end_s)] = -1
    for _ in range(_JUMPS_PER_KIND):
        if errors[row := errors.argmax()] >= 0:
            found.append(Event(float(time_s[row]), f"error {number(errors[row])}"))
            errors[np.abs(time_s - time_s[row]) < MOMENT_SPACING_NS / 1e9] = -1
    return found
