"""The other processes of latency.py. Argument: `policy`, `arm`, `first_hop` or `second_hop`.

The relay's command has the stamp of the frame that it answers. motion_node's is followed by a
gripper position that tells it.
"""

import struct
import sys
import time
from itertools import count
from unittest.mock import patch

import numpy as np
import rclpy
from geometry_msgs.msg import WrenchStamped
from input_load import (
    CAMERAS,
    CONFIG,
    FOLLOWER,
    FORCE,
    JOINTS,
    LEAD,
    MS,
    NAMES,
    POSITIONS,
    RATE_HZ,
    force_at,
)
from sensor_msgs.msg import Image, JointState
from trajectory_msgs.msg import JointTrajectory

from vla_ros import Contract, Policy
from vla_ros.contract import SHIPPED_CHECKPOINTS
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import spin
from vla_ros.sim.controller import TrajectoryController

CONTRACT = Contract.load(SHIPPED_CHECKPOINTS / "pick")
CYCLE_MS = 2000
RELAYED = "/relayed"
LAG_NS = (CAMERAS[FOLLOWER] - CAMERAS[LEAD]) * MS


class Lookup(Policy):
    """The shipped contract without a model: chunks from a table, which swing every joint."""

    contract = CONTRACT

    def __init__(self):
        ms = np.arange(CYCLE_MS)[:, None, None]
        due_ms = ms + np.arange(1, 9)[:, None] * CONTRACT.step_period_ns / MS
        swing = 0.1 * np.sin(2 * np.pi * due_ms / CYCLE_MS + np.arange(6))
        self._table = np.concatenate([swing, ms / CYCLE_MS + 0 * due_ms], axis=2)

    def predict(self, observation):
        chunk = self._table[observation.stamp_ns // MS % CYCLE_MS].copy()
        chunk[:, :6] += POSITIONS[:6] - observation.state[-1, :6]  # so that it swings about home
        return chunk


def arm():
    """The arm of input_load.py, but following its commands. One that stood would be a fault."""
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = PollingNode("arm", start_parameter_services=False)
    wrenches = node.create_publisher(WrenchStamped, FORCE, 100)
    joints = node.create_publisher(JointState, JOINTS, 100)
    commands = node.create_subscription(JointTrajectory, CONFIG.arm.command_topic, print, 100)
    positions, still = POSITIONS.copy(), 0 * POSITIONS[:6]
    controller = TrajectoryController(CONFIG.arm.joints, POSITIONS[:6], 2 * MS)
    for ms in count(time.time_ns() // MS):
        time.sleep(max(ms * MS - time.time_ns(), 0) / 1e9)
        values = (force_at(ms), 0, 0, 0, 0, 0)
        wrenches.publish(standard.wrench(FORCE, ms * MS, "tool0", values).data)
        if ms % 2 == 0:
            for command, _ in node.waiting_in(commands):
                controller.receive(command, ms * MS)
            positions[:6] = controller.update((ms - 2) * MS, positions[:6], still)
            joints.publish(standard.joint_state(JOINTS, ms * MS, NAMES, positions).data)


def policy():
    from vla_ros.nodes import policy_node

    with patch("vla_ros.policies.loading.load_configured", lambda config: Lookup()):
        policy_node.main()


def stamp_of(data):
    seconds, nanoseconds = struct.unpack_from("<iI", data, 4)
    return seconds * 10**9 + nanoseconds


def hop(name, kind, source, target, due=lambda data: True):
    """As little as rclpy can do: one topic, the faster executor, and no message built or parsed."""
    points = Trajectory(0, CONFIG.arm.joints, np.arange(1, 9), *np.zeros((3, 8, 6)))
    after_stamp = standard.joint_trajectory("", 0, points).data[12:]
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node(name)
    publisher = node.create_publisher(JointTrajectory, target, 10)

    def on_message(data):
        if due(data):
            publisher.publish(data[:12] + after_stamp)

    node.create_subscription(kind, source, on_message, 10, raw=True)
    spin(node, "auto", lambda: False)


def between_decisions(image):
    """The relay answers as often as the nodes do, but never the same frame."""
    return (stamp_of(image) - LAG_NS) % CONTRACT.decision_period_ns * RATE_HZ // 10**9 == 2


if __name__ == "__main__":
    role = sys.argv.pop(1)
    if role == "policy":
        policy()
    elif role == "arm":
        arm()
    elif role == "first_hop":
        hop(role, Image, FOLLOWER, "/relaying", between_decisions)
    else:
        hop(role, JointTrajectory, "/relaying", RELAYED)
