"""Sends a gripper its commands."""

from rclpy.node import Node
from std_msgs.msg import Float64MultiArray

from vla_ros.arm import Gripper


class TopicGripper:
    def __init__(self, node: Node, gripper: Gripper) -> None:
        self._publisher = node.create_publisher(Float64MultiArray, gripper.command_topic, 10)

    def send(self, position: float) -> None:
        self._publisher.publish(Float64MultiArray(data=[position]))

    def problem(self) -> str:
        return ""


def gripper_output(node: Node, gripper: Gripper) -> TopicGripper:
    return TopicGripper(node, gripper)
