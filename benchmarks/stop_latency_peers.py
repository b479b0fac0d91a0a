"""The other processes of stop_latency.py. Argument: `relay` or `model`."""

import struct
import sys

RELAYED = "/relayed"
MARK = 1 / 1024  # a torque, in N m, that the relay answers and motion_node ignores


def relay():
    """As little as rclpy can do: the faster executor, and no message is built or parsed."""
    import numpy as np
    import rclpy
    from geometry_msgs.msg import WrenchStamped
    from trajectory_msgs.msg import JointTrajectory

    from vla_ros.messages import standard
    from vla_ros.messages.trajectory import Trajectory
    from vla_ros.nodes.common.runtime import spin
    from vla_ros.sim.robot import ARM_JOINTS, FORCE

    points = Trajectory(0, ARM_JOINTS, np.arange(1, 9), *np.zeros((3, 8, 6)))
    answer, mark = standard.joint_trajectory("", 0, points).data, struct.pack("<d", MARK)
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("relay")
    publisher = node.create_publisher(JointTrajectory, RELAYED, 10)

    def on_wrench(data):
        if mark in data:
            publisher.publish(answer)

    node.create_subscription(WrenchStamped, FORCE, on_wrench, 1000, raw=True)
    spin(node, "auto", lambda: False)


def model():
    """Infer without a pause with a block of a vision transformer."""
    import torch

    block = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True).eval()
    with torch.inference_mode():
        while True:
            block(torch.randn(1, 256, 1024))


if __name__ == "__main__":
    {"relay": relay, "model": model}[sys.argv[1]]()
