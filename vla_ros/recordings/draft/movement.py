"""How a bag's joints moved, which commands they followed, and what force was felt."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from rosbags.serde import SerdeError
from scipy.optimize import linear_sum_assignment

from vla_ros.errors import MessageError
from vla_ros.messages import cdr
from vla_ros.messages.inputs import JOINT_STATE, WRENCH
from vla_ros.messages.standard import JOINT_TRAJECTORY, Message

# The most that a config's arm may have.
MAX_JOINTS = 64
# Speeds are taken over this long, and commands looked at this often, so that jitter is no speed.
_STEP_NS = 100_000_000
# No joint or force is this large. Comparing with it also screens out NaN and infinity.
_ABSURD = 1e9


@dataclass
class Travel:
    """Where one value began, how far it went, and how fast at most."""

    first: float
    low: float
    high: float
    last: float
    peak_speed: float = 0.0
    _mark: tuple[int, float] | None = None

    def add(self, time_ns: int, value: float) -> None:
        self.low, self.high, self.last = min(self.low, value), max(self.high, value), value
        then_ns, then = self._mark = self._mark or (time_ns, value)
        if time_ns - then_ns >= _STEP_NS:
            self.peak_speed = max(self.peak_speed, abs(value - then) * 1e9 / (time_ns - then_ns))
            self._mark = (time_ns, value)


@dataclass
class Commands:
    """One topic's commands. A trajectory names its `joints`; plain numbers only have columns."""

    joints: tuple[str, ...] = ()
    columns: list[Travel] = field(default_factory=list)
    looked_ns: int | None = None
    distances: defaultdict[tuple[int, str], float] = field(
        default_factory=lambda: defaultdict(float)
    )
    comparisons: Counter[str] = field(default_factory=Counter)

    def distance(self, column: int, joint: str) -> float:
        """Return how far the joint was from the column's value, on average."""
        count = self.comparisons[joint]
        return self.distances[column, joint] / count if count else _ABSURD

    def followers(self, joints: list[str]) -> tuple[list[str], float]:
        """Return the joint that best follows each column, and their mean distance."""
        if not 0 < len(self.columns) <= len(joints):
            return [], _ABSURD
        costs = np.array([[self.distance(i, j) for j in joints] for i in range(len(self.columns))])
        rows, chosen = linear_sum_assignment(costs)
        return [joints[i] for i in chosen], float(costs[rows, chosen].mean())


class Movement:
    """Reads joint, wrench and command messages. Force counts from a topic's first sample."""

    def __init__(self, messages: Iterable[Message]) -> None:
        self.joints: dict[str, Travel] = {}
        self.commands: dict[str, Commands] = {}
        self.peak_force_n = self.peak_torque_nm = 0.0
        self._tare: tuple[float, ...] = ()
        self._read_joints = cdr.JointStateReader()
        for message in messages:
            with suppress(MessageError, SerdeError):
                if message.type == JOINT_STATE:
                    self._add_joints(message)
                elif message.type == WRENCH:
                    self._add_wrench(cdr.read_wrench(message.data)[1])
                else:
                    self._add_command(message)

    def _add_joints(self, message: Message) -> None:
        _, names, positions = self._read_joints(message.data)
        for name, value in zip(names, positions, strict=True):
            if abs(value) < _ABSURD:
                if name not in self.joints and len(self.joints) < 4 * MAX_JOINTS:
                    self.joints[name] = Travel(value, value, value, value)
                if name in self.joints:
                    self.joints[name].add(message.time_ns, value)

    def _add_wrench(self, wrench: tuple[float, ...]) -> None:
        if all(abs(value) < _ABSURD for value in wrench):
            tare = self._tare = self._tare or wrench
            self.peak_force_n = max(self.peak_force_n, math.dist(wrench[:3], tare[:3]))
            self.peak_torque_nm = max(self.peak_torque_nm, math.dist(wrench[3:], tare[3:]))

    def _add_command(self, message: Message) -> None:
        commands = self.commands.setdefault(message.topic, Commands())
        if commands.looked_ns is not None and message.time_ns - commands.looked_ns < _STEP_NS:
            return
        commands.looked_ns = message.time_ns
        content = message.deserialise()
        if message.type == JOINT_TRAJECTORY:
            commands.joints = max(commands.joints, tuple(content.joint_names), key=len)
            return
        values = np.reshape(content.data, -1).tolist()
        if len(values) > MAX_JOINTS or not all(abs(value) < _ABSURD for value in values):
            return
        commands.columns = commands.columns or [Travel(v, v, v, v) for v in values]
        if len(values) == len(commands.columns):
            commands.comparisons.update(self.joints.keys())
            for column, value in enumerate(values):
                commands.columns[column].add(message.time_ns, value)
                for name, travel in self.joints.items():
                    commands.distances[column, name] += abs(value - travel.last)
