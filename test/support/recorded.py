"""Bags of a two-joint arm whose motion is a formula, and policies whose error is known."""

import heapq
from operator import attrgetter

import numpy as np

from vla_ros import Policy
from vla_ros.contract import Action, Gripper
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.recordings.bags import read_bag
from vla_ros.recordings.writer import write_bag

from support.streams import MS, PERIOD, T0, make_contract

STATE, OUTCOME = "/vla/state", "/vla/outcome"
INSTRUCTION, FORCE_OFFSET = "/vla/instruction", "/vla/force_offset"
SPEEDS = np.array([0.1, -0.2])
CLOSES_S = 2.01
NOISE = np.random.default_rng(0).integers(0, 256, (100, 64, 64, 3), np.uint8)
OPEN = 0.08


def arm_at(time_ns):
    return SPEEDS * (time_ns - T0) / 1e9


def grip_at(time_ns):
    return OPEN * (time_ns - T0 < CLOSES_S * 1e9)


def row(now):
    trajectory = Trajectory(0, ("b", "a"), np.array([PERIOD]), arm_at(now + PERIOD)[None, ::-1])
    return standard.joint_trajectory("/command", now, trajectory)


def ramp(seconds=4.0, command=row, force=lambda s: 0.0, instruction="go", camera="/lead"):
    """Return the messages of each topic. The sensor is biased by 7 N."""

    def every(period_ns, make, start_s=0.0):
        return [
            make(now) for now in range(T0 + int(start_s * 1e9), T0 + int(seconds * 1e9), period_ns)
        ]

    def frame(topic):
        return lambda now: standard.rgb_image(topic, now, "", np.full((2, 8, 3), 200, np.uint8))

    def joints(now):
        return standard.joint_state("/joints", now, ("a", "b", "g"), [*arm_at(now), grip_at(now)])

    def wrench(now):
        return standard.wrench("/force", now, "", [0, 0, 7 + force((now - T0) / 1e9), 0, 0, 0])

    topics = {
        "instruction": [standard.string("/vla/instruction", T0, instruction)],
        "state": [standard.string("/vla/state", T0 + 600 * MS, "running")],
        "joints": every(10 * MS, joints),
        "force": every(5 * MS, wrench),
        "lead": every(PERIOD, frame(camera)),
        "side": every(PERIOD, frame("/side"), 0.011),
    }
    if command:
        topics["arm"] = every(PERIOD, command)
        topics["grip"] = every(
            PERIOD, lambda now: standard.float_array("/grip", now, [grip_at(now + PERIOD)])
        )
    return topics


def write(path, topics):
    write_bag(path, heapq.merge(*topics.values(), key=attrgetter("time_ns")))
    return path


def said(bag, *topics):
    topics = topics or (INSTRUCTION, STATE, OUTCOME)
    return [message.deserialise().data for message in read_bag(bag, topics)]


class Oracle(Policy):
    """Knows the formula, and adds `error(seconds, observation)` to the arm's targets."""

    def __init__(
        self, error=lambda seconds, observation: 0.0, grip_late_ns=0, state=("a", "b", "g")
    ):
        action = Action(
            space="joint_absolute",
            joints=("a", "b"),
            gripper=Gripper(open=OPEN, closed=0),
            chunk_length=8,
        )
        self.contract = make_contract(action=action, state_joints=state)
        self._error, self._grip_late_ns = error, grip_late_ns

    def predict(self, observation):
        due_ns = observation.stamp_ns + PERIOD * np.arange(1, 9)
        error = self._error((observation.stamp_ns - T0) / 1e9, observation)
        return np.array(
            [[*arm_at(due) + error, grip_at(due - self._grip_late_ns)] for due in due_ns]
        )
