"""A bag's episodes as traces. States and commands are read as the loader reads them."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from vla_ros.config import Config
from vla_ros.contract import Contract
from vla_ros.errors import InputError
from vla_ros.recordings.bags import Bag
from vla_ros.recordings.playback import Playback
from vla_ros.timeline import Frame, Timeline
from vla_ros.timeline.force import Wrench
from vla_ros.training.advice.trace import Array, Trace


class _RecordingTimeline(Timeline):
    """Keeps every frame's time and every force. It takes no decision, so refuses no frame."""

    def __init__(self, contract: Contract, config: Config) -> None:
        super().__init__(contract, config)
        self.frames_ns: dict[str, list[int]] = {topic: [] for topic in self.cameras}
        self.delays_ns: dict[str, list[int]] = {topic: [] for topic in self.cameras}
        self.forces_n: dict[int, Wrench] = {}

    def add_frame(self, topic: str, stamp_ns: int, frame: Frame, arrival_ns: int) -> None:
        if (time_ns := self.cameras[topic].add(stamp_ns, frame, arrival_ns)) is not None:
            self.frames_ns[topic].append(time_ns)
            self.delays_ns[topic].append(arrival_ns - time_ns)

    def add_sample(self, name: str, stamp_ns: int, reading: Wrench, arrival_ns: int) -> None:
        if (time_ns := self.forces[name].add(stamp_ns, reading, arrival_ns)) is not None:
            self.forces_n[time_ns] = reading[:3]


def bag_traces(bag: Bag, contract: Contract, config: Config) -> tuple[list[Trace], bool]:
    """Return the episodes, and whether the bag has a command for every arm."""
    timeline = _RecordingTimeline(contract, config)
    playback = Playback(bag, timeline, config, config.joints, "unused")
    rows = dict(_rows(playback, timeline))
    times_ns = np.array(sorted(rows), np.int64)
    force_ns = np.array(sorted(timeline.forces_n), np.int64)
    force_n = np.array([timeline.forces_n[time_ns] for time_ns in force_ns.tolist()]).reshape(-1, 3)
    force_ns, force_n = (values[np.isfinite(force_n).all(axis=1)] for values in (force_ns, force_n))
    grippers = [config.joints.index(gripper.joint) for gripper in config.grippers]

    def seconds(ns: ArrayLike) -> Array:
        return (np.asarray(ns, np.int64) - bag.start_ns) / 1e9

    others = {
        name: np.sort(seconds(timeline.frames_ns[camera.topic]))
        for name, camera in list(config.cameras.items())[1:]
    }
    lead_s, *delays_s = (float(np.median(ns or 0)) / 1e9 for ns in timeline.delays_ns.values())
    traces = []
    for episode in playback.episodes:
        own = times_ns[slice(*np.searchsorted(times_ns, episode))]
        force_span = slice(*np.searchsorted(force_ns, episode))
        if len(own):
            state, actions = np.array([rows[time_ns] for time_ns in own.tolist()]).swapaxes(0, 1)
            trace = Trace(
                times_s=seconds(own),
                state=np.delete(state, grippers, axis=1),
                actions=np.delete(actions, grippers, axis=1),
                grippers=actions[:, grippers],
                force_times_s=seconds(force_ns[force_span]),
                force_n=force_n[force_span],
                camera_gaps_s={name: _gaps_s(seconds(own), s) for name, s in others.items()},
                camera_delays_s={n: s - lead_s for n, s in zip(others, delays_s, strict=True)},
            )
            traces.append(trace)
    if not traces:
        raise InputError(timeline.problem(bag.end_ns) or "no episode has a frame with joint states")
    return traces, all(playback.has(arm.command_topic) for arm in config.arms)


def _rows(playback: Playback, timeline: _RecordingTimeline) -> Iterator[tuple[int, Array]]:
    """Yield each lead frame's time, with the state then and the target for one period later."""
    period_ns, targets = timeline.contract.frame_period_ns, playback.targets
    lead_ns, waiting = next(iter(timeline.frames_ns.values())), deque[int]()

    def read(time_ns: int) -> Iterator[tuple[int, Array]]:
        command = targets.steps(np.array([time_ns + period_ns]))[0]
        row = np.array([targets.measured(time_ns), command])
        if np.isfinite(row).all():
            yield time_ns, row

    for message in playback.messages():
        while waiting and targets.ready(waiting[0] + period_ns, message.time_ns):
            yield from read(waiting.popleft())
        count = len(lead_ns)
        playback.feed(message)
        # A camera faster than the frame rate has frames to spare.
        if len(lead_ns) > count > 0 and lead_ns[-1] - lead_ns[-2] < 0.75 * period_ns:
            lead_ns.pop()
        waiting += lead_ns[count:]
    for time_ns in waiting:
        yield from read(time_ns)


def _gaps_s(lead_s: Array, other_s: Array) -> Array:
    padded = np.concatenate([[-np.inf], other_s, [np.inf]])
    after = np.searchsorted(padded, lead_s)
    return np.asarray(np.minimum(padded[after] - lead_s, lead_s - padded[after - 1]))
