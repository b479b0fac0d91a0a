"""Closes the loop between the cell's force sensor and ros2_control's own admittance controller."""

from typing import Any

import numpy as np
from control_msgs.msg import AdmittanceControllerState
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float64MultiArray

from vla_ros.launching.ros2_control import FORCE_INPUT
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.sim.robot import ADMITTANCE_STATUS
from vla_ros.sim.scene import Vector


class SimAdmittance:
    """A forward controller writes the cell's wrench to the mock hardware's force sensor.

    Attributes:
        offset: What the admittance controller last added to its reference, (6,) in rad.
    """

    def __init__(self, node: PollingNode) -> None:
        self.offset: Vector = np.zeros(6)
        self._wrenches = node.create_publisher(Float64MultiArray, f"{FORCE_INPUT}/commands", 1)
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        kind, topic = AdmittanceControllerState, ADMITTANCE_STATUS.lstrip("/")
        node.polled += (node.create_subscription(kind, topic, self._on_status, newest),)

    def feel(self, wrench: Vector) -> None:
        """Set the sensor's reading, (6,) in the tool's frame."""
        self._wrenches.publish(Float64MultiArray(data=wrench.tolist()))

    def _on_status(self, status: Any) -> None:
        self.offset = np.array(status.joint_state.position)
