"""Training samples from a bag, made by the timeline that the live node runs."""

from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vla_ros import names
from vla_ros.config import Config
from vla_ros.contract import Contract
from vla_ros.errors import InputError, MessageError, RecordingError
from vla_ros.messages import standard
from vla_ros.messages.inputs import timeline_inputs
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.action_space import ActionSpace
from vla_ros.recordings.bags import read_bag
from vla_ros.timeline import Observation, Timeline


@dataclass(frozen=True, eq=False)
class Sample:
    """`actions` is (steps, dimensions); `valid` is false for steps past the episode's end."""

    observation: Observation
    actions: NDArray[np.float64]
    valid: NDArray[np.bool_]


class _Commands:
    """What one controller was told, as a function of time."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self._sent_ns: list[int] = []
        self._commands: list[tuple[NDArray[np.int64], NDArray[np.float64]]] = []

    def add(self, sent_ns: int, due_ns: NDArray[np.int64], values: NDArray[np.float64]) -> None:
        self._sent_ns.append(sent_ns)
        self._commands.append((due_ns - sent_ns, values))

    def at(self, time_ns: int, sent_by_ns: int) -> list[float]:
        """Return the value at `time_ns` of the last command sent by `sent_by_ns`."""
        if not self._commands:
            raise InputError(f"no command on {self.topic}")
        index = max(bisect_right(self._sent_ns, sent_by_ns) - 1, 0)
        due_ns, values = self._commands[index]
        return [float(np.interp(time_ns - self._sent_ns[index], due_ns, v)) for v in values.T]


def read_samples(bag: Path, contract: Contract, config: Config) -> list[Sample]:
    """Return a sample for each lead frame while `vla/state` was `running`."""
    try:
        return _Episode(contract, config).read(bag)
    except (InputError, MessageError) as error:
        raise RecordingError(f"Cannot train on {bag}: {error}.") from error


class _Episode:
    def __init__(self, contract: Contract, config: Config) -> None:
        self._contract = contract
        self._timeline = Timeline(contract, config, every_frame=True)
        self._timeline.instruction = config.instruction
        self._space = ActionSpace(contract, config)
        self._commands = [_Commands(config.arm.command_topic)]
        if contract.action.gripper and config.gripper:
            self._commands.append(_Commands(config.gripper.command_topic))
        self._start_ns: int | None = None
        self._end_ns: int | None = None

    def read(self, bag: Path) -> list[Sample]:
        timeline = self._timeline
        inputs = timeline_inputs(timeline)
        events = [f"/{names.INSTRUCTION}", f"/{names.STATE}", *(c.topic for c in self._commands)]
        snapshots, now_ns = [], 0
        for message in read_bag(bag, {*inputs, *events}):
            now_ns = message.time_ns
            if message.topic in events:
                self._note(message)
            elif message.type in inputs[message.topic]:
                inputs[message.topic][message.type](message.data, now_ns)
            else:
                raise InputError(f"{message.topic} has the unexpected type {message.type}")
            snapshots += timeline.advance(now_ns)

        if self._start_ns is None:
            raise InputError(f"/{names.STATE} never says 'running', which marks an episode's start")
        end_ns = self._end_ns or now_ns
        last_ns = end_ns - self._contract.step_period_ns
        inside = [s for s in snapshots if self._start_ns <= s.stamp_ns <= last_ns]
        if not inside:
            raise InputError(timeline.problem(now_ns) or "the episode is shorter than one step")
        if not inside[0].instruction:
            raise InputError(f"no instruction on /{names.INSTRUCTION} or in the config")
        return [self._sample(snapshot.observation(), end_ns) for snapshot in inside]

    def _note(self, message: standard.Message) -> None:
        content, now_ns = message.deserialise(), message.time_ns
        if message.type == standard.JOINT_TRAJECTORY:
            trajectory = Trajectory.from_message(content)
            due_ns = (trajectory.stamp_ns or now_ns) + trajectory.times_ns
            self._commands[0].add(now_ns, due_ns, trajectory.columns(self._contract.action.joints))
        elif message.type == standard.FLOAT_ARRAY and message.topic != self._commands[0].topic:
            self._commands[1].add(now_ns, np.array([now_ns]), content.data[None, :1])
        elif message.type != standard.STRING:
            raise InputError(f"{message.topic} has the unexpected type {message.type}")
        elif message.topic == f"/{names.INSTRUCTION}":
            self._timeline.instruction = content.data
        elif content.data == "running" and self._start_ns is None:
            self._start_ns = now_ns
            if self._timeline.force is not None:
                self._timeline.tare = self._timeline.force.tare_before(now_ns)
        elif content.data != "running" and self._start_ns is not None:
            self._end_ns = self._end_ns or now_ns

    def _sample(self, observation: Observation, end_ns: int) -> Sample:
        due_ns = observation.stamp_ns + self._space.times_ns
        # A row is sent one period before it is due. Half a period allows for jitter either way.
        margin_ns = self._contract.frame_period_ns // 2
        targets = [
            [value for commands in self._commands for value in commands.at(due, due - margin_ns)]
            for due in due_ns.tolist()
        ]
        actions = self._space.to_actions(np.array(targets), observation)
        return Sample(observation, actions, due_ns <= end_ns)
