"""Training samples from a bag, made by the timeline that the live node runs."""

import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vla_ros import names
from vla_ros.config import Config
from vla_ros.contract import Contract
from vla_ros.errors import InputError, MessageError, RecordingError
from vla_ros.motion.action_space import ActionSpace
from vla_ros.recordings.bags import Bag, open_bag
from vla_ros.recordings.playback import Playback
from vla_ros.timeline import Observation, Snapshot, Timeline

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Sample:
    """`actions` is (steps, dimensions); `valid` is false for steps past the episode's end."""

    observation: Observation
    actions: NDArray[np.float64]
    valid: NDArray[np.bool_]


def read_samples(path: Path, contract: Contract, config: Config) -> Iterator[Sample]:
    """Yield a sample for each lead frame of the bag's episodes that has a step left."""
    with open_bag(path) as bag:
        try:
            yield from _samples(bag, contract, config)
        except (InputError, MessageError, RecordingError) as error:
            raise RecordingError(f"Cannot use {path}: {str(error).rstrip('.')}.") from error
        for warning in bag.warnings:
            _log.warning("%s: %s", path, warning)


def _samples(bag: Bag, contract: Contract, config: Config) -> Iterator[Sample]:
    timeline, space = Timeline(contract, config, every_frame=True), ActionSpace(contract, config)
    playback = Playback(bag, timeline, config, space.joints, "")
    bag.warnings += [
        f"no command on {arm.command_topic}, so the later joint states are the actions"
        for arm in config.arms
        if not playback.has(arm.command_topic)
    ]
    any_sample = False
    for snapshot in _with_known_targets(playback, timeline, int(space.times_ns[-1])):
        episode = playback.episode_at(snapshot.stamp_ns)
        if episode is None:
            continue
        due_ns = snapshot.stamp_ns + space.times_ns
        targets = playback.targets.steps(due_ns)
        known = np.isfinite(targets).all(axis=1)
        valid = known & (due_ns <= playback.episodes[episode][1])
        if not valid[0]:
            continue
        if not snapshot.instruction:
            raise InputError(f"no instruction on /{names.INSTRUCTION} or in the config")
        targets[~known] = targets[known][-1]
        observation, any_sample = snapshot.observation(), True
        yield Sample(space.observe(observation), space.to_actions(targets, observation), valid)
    if not any_sample:
        raise InputError(timeline.problem(bag.end_ns) or "no frame is followed by a whole step")


def _with_known_targets(
    playback: Playback, timeline: Timeline, horizon_ns: int
) -> Iterator[Snapshot]:
    """Yield each snapshot once the bag has been read to the end of its chunk."""
    waiting: deque[Snapshot] = deque()
    for message in playback.messages():
        now_ns = message.time_ns
        while waiting and playback.targets.ready(waiting[0].stamp_ns + horizon_ns, now_ns):
            yield waiting.popleft()
        playback.feed(message)
        waiting += timeline.advance(now_ns)
    yield from waiting
