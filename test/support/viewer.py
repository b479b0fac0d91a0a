"""What an RViz is to the nodes: a subscriber to all of motion_node's topics, on ROS's defaults.

As a program it takes `viewer`, or `source` for the stream that keeps the viewer's port busy.
"""

import signal
import sys
import time
from contextlib import suppress

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import Log
from rclpy.qos import HistoryPolicy, QoSProfile
from rclpy.serialization import serialize_message
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.nodes.common.runtime import spin
from vla_ros.sim.robot import ARM_COMMAND

COMMANDS = {role: [sys.executable, __file__, role] for role in ("viewer", "source")}
_STREAM = "/viewer/stream"
# Messages a millisecond, like the fragments of images. The viewer locks its port for each.
_BURST = 10
_TOPICS = {
    ARM_COMMAND: JointTrajectory,
    names.COMMANDED_TRAJECTORY: JointTrajectory,
    names.STATE: String,
    names.MOTION_STATUS: String,
    names.DIAGNOSTICS: DiagnosticArray,
    "/rosout": Log,
}


def view(node):
    # Reliable, so that the writers' histories fill while it acknowledges nothing.
    everything = QoSProfile(history=HistoryPolicy.KEEP_ALL)
    for topic, kind in _TOPICS.items():
        node.create_subscription(kind, topic, lambda _: None, everything, raw=True)
    node.create_subscription(String, _STREAM, lambda _: None, 1, raw=True)
    spin(node, "auto", lambda: False)


def stream(node):
    publisher = node.create_publisher(String, _STREAM, 1)
    empty = serialize_message(String())
    while True:
        time.sleep(0.001)
        for _ in range(_BURST):
            publisher.publish(empty)


if __name__ == "__main__":
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    own = rclpy.create_node(sys.argv[1])
    with suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it frees /dev/shm
        {"viewer": view, "source": stream}[sys.argv[1]](own)
    own.destroy_node()
    rclpy.shutdown()
