"""Reads from a bag how an arm moved, and what its force sensor felt meanwhile."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from vla_ros import names
from vla_ros.arrays import Array
from vla_ros.config import ArmSetup, Config
from vla_ros.errors import InputError, RecordingError
from vla_ros.kinematics.joint_motion import JointMotion, fitted_motion
from vla_ros.messages.inputs import arm_inputs
from vla_ros.messages.standard import STRING
from vla_ros.recordings.bags import Bag
from vla_ros.timeline.force import ForceHistory, Wrench
from vla_ros.timeline.joints import JointHistory
from vla_ros.timeline.series import Series

# One sample is taken this often...
_PERIOD_NS = 50_000_000
# ...of a time this long before the newest reading, so that late joint states have come.
_DELAY_NS = 300_000_000
# The joints are fitted over this long on either side: the first that has enough readings.
_HALF_WINDOWS_NS = (30_000_000, 100_000_000, 280_000_000)
# Beyond this many samples, every other one is dropped, and they are taken half as often.
_MAX_SAMPLES = 4000
# In N or N m. A larger reading is corrupt.
_ABSURD = 1e6


@dataclass(frozen=True)
class FreeMotion:
    """Samples of one arm, evenly spread over a bag.

    Attributes:
        wrenches: (samples, 6), in the driver's sign.
        frame_id: The wrench's.
    """

    joints: list[JointMotion]
    wrenches: Array
    frame_id: str


class _Sampler:
    def __init__(self, config: Config, setup: ArmSetup) -> None:
        assert setup.force is not None
        self.joints = JointHistory(config, setup.arm.joints, 3 * _DELAY_NS)
        self.wrenches = ForceHistory(setup.force.topic, setup.force, 3 * _DELAY_NS)
        self.force: ForceHistory | None = self.wrenches
        self.samples: list[tuple[JointMotion, Array]] = []
        self._period_ns, self._next_ns = _PERIOD_NS, 0

    def add_joints(
        self,
        topic: str,
        stamp_ns: int,
        names: Sequence[str],
        positions: Sequence[float],
        arrival_ns: int,
    ) -> None:
        self.joints.add(topic, stamp_ns, names, positions, arrival_ns)

    def add_wrench(self, stamp_ns: int, wrench: Wrench, arrival_ns: int) -> None:
        if isfinite(sum(wrench)) and max(map(abs, wrench)) > _ABSURD:
            return
        self.wrenches.add_reading(stamp_ns, wrench, arrival_ns)
        times = self.wrenches.times
        if times and times[-1] >= self._next_ns:
            self._next_ns = times[-1] + self._period_ns
            self._sample(times[-1] - _DELAY_NS)

    def _sample(self, at_ns: int) -> None:
        each = self.joints.series.values()
        if not all(s.times and s.times[0] <= at_ns <= s.times[-1] for s in each):
            return
        for half_ns in _HALF_WINDOWS_NS:
            if motion := fitted_motion(self.joints, at_ns - half_ns, at_ns + half_ns, at_ns):
                try:
                    window = self.wrenches.window(at_ns + half_ns, 2 * half_ns)
                except InputError:
                    continue
                self.samples.append((motion, np.mean(window, axis=0)))
                break
        if len(self.samples) > _MAX_SAMPLES:
            self.samples, self._period_ns = self.samples[::2], 2 * self._period_ns


def read_free_motion(bag: Bag, config: Config, setup: ArmSetup) -> FreeMotion:
    """Sample the arm's joints and its force sensor at common times.

    Raises:
        RecordingError: The bag lacks one of them, or they never overlap.
    """
    sampler = _Sampler(config, setup)
    inputs = arm_inputs(sampler)
    for message in bag.messages(inputs.keys()):
        if read := inputs[message.topic].get(message.type):
            read(message.data, message.time_ns)
    if not sampler.samples:
        streams: list[Series[Any]] = [sampler.wrenches, *sampler.joints.series.values()]
        causes = (series.problem(bag.end_ns) for series in streams if not series.times)
        cause = next(causes, None) or (
            "its joint states and its wrench never cover the same half second. If their stamps "
            "are on different clocks, set 'stamp: arrival' for both"
        )
        raise RecordingError(f"Cannot use {bag.path}: {cause}.")
    joints, wrenches = zip(*sampler.samples, strict=True)
    return FreeMotion(list(joints), np.array(wrenches), sampler.wrenches.frame_id or "")


def recorded_urdfs(bag: Bag, config: Config) -> list[str]:
    """Return the texts on the robot's robot_description, oldest first."""
    messages = bag.messages({config.full_name(names.ROBOT_DESCRIPTION)})
    return [message.deserialise().data for message in messages if message.type == STRING]
