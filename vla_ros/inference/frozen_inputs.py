"""Notices that a camera, or one of the config's `sensors`, repeats itself while the arm moves.

Motion watches the joints and the force sensors itself.
"""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Config
from vla_ros.errors import MessageError
from vla_ros.timeline import Frame, Timeline
from vla_ros.timeline.repeats import RepeatWatch, Travel, frozen_text
from vla_ros.timeline.series import Series
from vla_ros.timeline.windows import SensorHistory

Pixels = NDArray[np.uint8]

# Above encoder noise, and a few counts of a hobby servo's.
_MOVED_RAD = 0.005
# Longer than a camera's latency, and than the period of a slow one whose frames a driver repeats.
_FROZEN_NS = 300_000_000
# A real camera's noise changes every image, and one on the wrist sees any movement. For these, the
# arm's travel only has to be clear.
_NEAR_RAD = 0.05
# A fixed camera without noise sees the arm move this far, even at a low resolution.
_FAR_RAD = 0.25
# Noise, or a moving camera, changes more than this share of the pixels. So does a photograph's
# grain, from one pixel to the next.
_MOST_PIXELS = 0.5
# Of an image's side. What leaves the view is last seen within this of an edge.
_BORDER = 0.15


class FrozenInputs:
    def __init__(self, timeline: Timeline, config: Config) -> None:
        series = timeline.joints.series
        self._joints = [
            series[name] for arm in config.arms for name in arm.joints if name in series
        ]
        streams = {camera.name: config.cameras[camera.name] for camera in timeline.contract.cameras}
        self._watches: list[_CameraWatch | _SensorWatch] = [
            _CameraWatch(timeline.cameras[stream.topic], f"cameras.{name}", config)
            for name, stream in streams.items()
            if not stream.may_repeat
        ]
        self._watches += [
            _SensorWatch(sensor.history, f"sensors.{name}")
            for name, sensor in timeline.sensors.items()
            if name not in timeline.forces and not sensor.stream.may_repeat
        ]
        self._position: list[float] = []

    def problem(self) -> str | None:
        """Say which input is frozen, if one is. Call it for each heartbeat."""
        if not self._joints or not all(series.values for series in self._joints):
            return None
        before, self._position = self._position, [series.values[-1] for series in self._joints]
        steps = (abs(now - then) for now, then in zip(self._position, before, strict=False))
        at_rest = max(steps, default=0) < _MOVED_RAD / 10
        problems = [watch.problem(self._position, at_rest) for watch in self._watches]
        return next(filter(None, problems), None)


class _SensorWatch:
    def __init__(self, history: SensorHistory, key: str) -> None:
        self._history, self._key = history, key
        self._repeats, self._travel = RepeatWatch(), Travel(_MOVED_RAD)

    def problem(self, position: Sequence[float], at_rest: bool) -> str | None:
        history = self._history
        if not history.values:
            return None
        if self._repeats.look(history.values[-1], history.times[-1], at_rest):
            self._travel.restart(position)
        self._travel.add(position, self._repeats.repeated_ns)
        # A tactile pad is noisy under load, and exactly zero without.
        suspect = self._repeats.noisy and any(history.values[-1])
        if not (suspect and self._travel.moving_ns >= _FROZEN_NS):
            return None
        return frozen_text(history.name, self._key, "it repeats one value while the arm moves")


class _CameraWatch:
    """Frames are compared undecoded. Only once they repeat are the last different ones decoded."""

    def __init__(self, frames: Series[Frame], key: str, config: Config) -> None:
        self._frames, self._key = frames, key
        self._sees_the_arm = config.sim  # both of our own cell's cameras do
        self._other_simulator = config.use_sim_time and not config.sim
        self._different: deque[Frame] = deque(maxlen=3)
        self._travel = Travel(_MOVED_RAD)
        self._changed_ns = 0
        self._allowed_rad: float | None = None
        self._has_missed_the_arm = False

    def problem(self, position: Sequence[float], at_rest: bool) -> str | None:
        frames, travel = self._frames, self._travel
        if not frames.values:
            return None
        newest, time_ns = frames.values[-1], frames.times[-1]
        if not (self._different and newest.repeats(self._different[-1])):
            self._different.append(newest)
            self._changed_ns, self._allowed_rad = time_ns, None
            travel.restart(position)
        self._changed_ns = min(self._changed_ns, time_ns)  # the clock may have been set back
        travel.add(position, time_ns - self._changed_ns)
        if travel.moving_ns < _FROZEN_NS:
            return None
        if self._allowed_rad is None:
            self._allowed_rad = self._allowed_travel()
        if travel.distance <= self._allowed_rad:
            self._has_missed_the_arm |= travel.distance > _FAR_RAD
            return None
        return frozen_text(frames.name, self._key, "it repeats one image while the arm moves")

    def _allowed_travel(self) -> float:
        """Return how far the arm may move unseen, going by how the images changed last."""
        try:
            images = [frame.decode() for frame in self._different]
        except MessageError:  # the observation reports it
            return np.inf
        changes = [_changed(*pair) for pair in pairwise(images)]
        if len(changes) > 1 and all(change.mean() > _MOST_PIXELS for change in changes):
            return _NEAR_RAD
        if changes:  # a fixed camera without noise, out of whose view the arm can move
            still = self._has_missed_the_arm or not _middle(changes[-1]).any()
            return np.inf if still else _FAR_RAD
        # It has never changed. A blank image may stand in for a camera that the robot lacks.
        grainy = _changed(images[0][:, 1:], images[0][:, :-1]).mean() > _MOST_PIXELS
        suspect = self._sees_the_arm or (grainy and not self._other_simulator)
        return _FAR_RAD if suspect else np.inf


def _changed(first: Pixels, second: Pixels) -> NDArray[np.bool_]:
    """Return which pixels differ, (height, width)."""
    if first.shape != second.shape or not first.size:
        return np.zeros((1, 1), np.bool_)
    return np.asarray((first != second).any(axis=2))


def _middle(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    top, left = (round(_BORDER * side) for side in mask.shape)
    return mask[top : mask.shape[0] - top, left : mask.shape[1] - left]
