"""The other processes of latency.py. Argument: `policy`, `first_hop` or `second_hop`.

The relay's command has the stamp of the frame that it answers. motion_node's is followed by a
gripper position that tells it.
"""

import struct
import sys
from unittest.mock import patch

import numpy as np
import rclpy
from input_load import CAMERAS, CONFIG, FOLLOWER, LEAD, MS, RATE_HZ
from sensor_msgs.msg import Image
from trajectory_msgs.msg import JointTrajectory

from vla_ros import Contract, Policy
from vla_ros.contract import SHIPPED_CHECKPOINTS
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.runtime import spin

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
        return self._table[observation.stamp_ns // MS % CYCLE_MS]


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
    elif role == "first_hop":
        hop(role, Image, FOLLOWER, "/relaying", between_decisions)
    else:
        hop(role, JointTrajectory, "/relaying", RELAYED)
