"""Makes our own QoS comparable with what ROS's graph says of another's."""

from rclpy.duration import Infinite
from rclpy.qos import LivelinessPolicy, QoSProfile


def spelt_out(qos: QoSProfile) -> QoSProfile:
    """The graph gives defaults by their values, and rclpy's check takes those for demands."""
    qos.deadline = qos.liveliness_lease_duration = Infinite
    qos.liveliness = LivelinessPolicy.AUTOMATIC
    return qos
