"""Training samples from a bag, made by the timeline that the live node runs."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vla_ros import names
from vla_ros.actions.action_space import ActionSpace
from vla_ros.config import Config
from vla_ros.contract import Contract
from vla_ros.errors import InputError, MessageError, RecordingError
from vla_ros.recordings.bags import Bag
from vla_ros.recordings.playback import Playback
from vla_ros.recordings.recorded_robot import open_recorded_robot
from vla_ros.timeline import Observation, Snapshot, Timeline
from vla_ros.training.loader.events import FORCE_INTERVAL_NS, force_changes

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Sample:
    """`actions` is (steps, dimensions); `valid` is false for steps past the episode's end."""

    observation: Observation
    actions: NDArray[np.float64]
    valid: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Moment:
    """A lead frame, with what the arm was then told to do.

    Attributes:
        episode: The number of the bag's episode that it lies in, if any.
        targets: (steps, joints), in the robot's units.
        valid: (steps,). If the first is false, the frame is no training step.
        command: (joints,), the target for one period later.
        force_change_n: See `events.force_changes`.
    """

    snapshot: Snapshot
    episode: int | None
    targets: NDArray[np.float64]
    valid: NDArray[np.bool_]
    command: NDArray[np.float64]
    force_change_n: float


def read_samples(path: Path, contract: Contract, config: Config) -> Iterator[Sample]:
    """Yield a sample for each lead frame of the bag's episodes that has a step left."""
    with using_bag(path, config, partial(_log.warning, "%s: %s", path)) as (bag, robot):
        space = ActionSpace(contract, robot)
        for moment in read_moments(bag, contract, robot):
            if moment.valid[0]:
                seen = moment.snapshot.observation()
                actions = space.to_actions(moment.targets, seen)
                yield Sample(space.observe(seen), actions, moment.valid)


@contextmanager
def using_bag(
    path: Path, config: Config, warn: Callable[[str], None]
) -> Iterator[tuple[Bag, Config]]:
    """As `open_recorded_robot`. It also names the bag in any error, and passes on its warnings."""
    with open_recorded_robot(path, config) as (bag, robot):
        try:
            yield bag, robot
        except (InputError, MessageError, RecordingError) as error:
            raise RecordingError(f"Cannot use {path}: {str(error).rstrip('.')}.") from error
        for warning in bag.warnings:
            warn(warning)


def read_moments(
    bag: Bag, contract: Contract, config: Config, action_offset: int = 0, instruction: str = ""
) -> Iterator[Moment]:
    """Yield every lead frame that makes an observation, inside an episode or not."""
    timeline, space = Timeline(contract, config, every_frame=True), ActionSpace(contract, config)
    playback = Playback(bag, timeline, config, space.joints, instruction)
    bag.warnings += [
        f"no command on {arm.command_topic}, so the later joint states are the actions"
        for arm in config.arms
        if not playback.has(arm.command_topic)
    ]
    period_ns, any_sample = contract.frame_period_ns, False
    ahead_ns = np.append(period_ns, space.times_ns) + action_offset * period_ns
    for snapshot, change_n in _with_known_targets(playback, timeline, int(ahead_ns[-1])):
        episode, due_ns = playback.episode_at(snapshot.stamp_ns), snapshot.stamp_ns + ahead_ns
        rows = playback.targets.steps(due_ns)
        command, targets = rows[0], rows[1:]
        known = np.asarray(np.isfinite(targets).all(axis=1))
        valid = np.zeros_like(known)
        if episode is not None and known[0]:
            valid = known & (due_ns[1:] <= playback.episodes[episode][1])
        if valid[0] and not snapshot.instruction:
            raise InputError(
                f"no instruction on {config.full_name(names.INSTRUCTION)} or in the config"
            )
        targets[~known] = targets[known][-1] if known.any() else 0
        any_sample |= bool(valid[0])
        yield Moment(snapshot, episode, targets, valid, command, change_n)
    if not any_sample:
        raise InputError(timeline.problem(bag.end_ns) or "no frame is followed by a whole step")


def _with_known_targets(
    playback: Playback, timeline: Timeline, horizon_ns: int
) -> Iterator[tuple[Snapshot, float]]:
    """Yield each snapshot, and its change of force, once the bag is read to its chunk's end."""
    waiting: deque[tuple[Snapshot, float]] = deque()
    last_ns = 0
    for message in playback.messages():
        now_ns = message.time_ns
        while waiting and playback.targets.ready(waiting[0][0].stamp_ns + horizon_ns, now_ns):
            yield waiting.popleft()
        playback.feed(message)
        for snapshot in timeline.advance(now_ns):
            waiting.append((snapshot, _force_change_n(timeline, last_ns, snapshot.stamp_ns)))
            last_ns = snapshot.stamp_ns
    yield from waiting


def _force_change_n(timeline: Timeline, last_ns: int, time_ns: int) -> float:
    """Return the largest change that any arm's force sensor shows between two frames."""
    largest_n = 0.0
    for force in timeline.forces.values():
        span = force.between(last_ns - FORCE_INTERVAL_NS, time_ns)
        span = slice(max(span.start - 1, 0), span.stop)
        changes_n = force_changes(force.times[span], force.values[span], [last_ns, time_ns])
        largest_n = max(largest_n, float(changes_n[1]))
    return largest_n
