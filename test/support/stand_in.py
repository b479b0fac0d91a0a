"""A stand-in for a robot's driver, on real DDS. Its arm follows the controller perfectly."""

import random
import time
from collections import deque

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import WrenchStamped
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64, Float64MultiArray, String
from trajectory_msgs.msg import JointTrajectory

from vla_ros.messages import standard
from vla_ros.nodes.common.runtime import latched
from vla_ros.sim.controller import TrajectoryController

from support.stand_in_drivers import CELLS
from support.stand_in_grippers import HAS_CONTROL_MSGS, Fingers, Server

WRENCH_BIAS = (11.0, -7.0, 52.0, 0.4, -0.9, 0.2)  # over the limits, unless it is tared
_TICK_S, _CAMERA_HZ = 0.01, 30
_SPEED_OVER_S = 0.1  # so that one command sent late, on a loaded machine, is no peak


def _best_effort(depth):
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


def gripper_topic(driver):
    """Where a forward controller takes the gripper's position, in place of the action."""
    return f"{driver.hand.action.rpartition('/')[0]}/commands"


def forward_topic(driver):
    return f"{driver.namespace}/forward_position_controller/commands"


class Arm:
    """Tests set `speed_percent` and `push_n`. `trajectories` and `streamed` are what it got."""

    def __init__(self, node, driver):
        self.driver, self.position = driver, np.array(driver.start)
        self._now_ns, self._period_ns = time.time_ns(), 10**9 // driver.rate_hz
        self.controller = TrajectoryController(driver.joints, self.position, self._period_ns)
        self.fingers = Fingers(driver.hand)
        self.server = Server(node, driver.hand, self.fingers) if HAS_CONTROL_MSGS else None
        self.speed_percent, self.push_n, self.peak_speed = 100.0, 0.0, 0.0
        self.trajectories, self.streamed = [], []
        self._node, self._velocity = node, 0 * self.position
        self._recent = deque([self.position], round(_SPEED_OVER_S * driver.rate_hz))

        self._names = [*driver.joints, *(() if driver.hand.topic else driver.hand.joints)]
        random.Random(1).shuffle(self._names)
        self._joints = node.create_publisher(JointState, driver.topic, 100)
        if driver.hand.topic:
            self._hand = node.create_publisher(JointState, driver.hand.topic, 100)
        if driver.wrench:
            qos = _best_effort(1) if driver.best_effort_wrench else 100
            self._wrench = node.create_publisher(WrenchStamped, driver.wrench, qos)
        if driver.speed_scaling:
            self._scaling = node.create_publisher(Float64, driver.speed_scaling, 10)
        for urdf in driver.descriptions:
            topic = f"{driver.namespace}/robot_description"
            node.create_publisher(String, topic, latched()).publish(String(data=urdf))

        self.topics = [f"{driver.controller}/joint_trajectory", forward_topic(driver)]
        self._commands = tuple(
            node.create_subscription(kind, topic, lambda _: None, _best_effort(100))
            for kind, topic in zip((JointTrajectory, Float64MultiArray), self.topics, strict=True)
        )
        node.polled += self._commands
        self.topics.append(gripper_topic(driver))
        node.create_subscription(
            Float64MultiArray, self.topics[-1], lambda m: self.fingers.command(*m.data), 10
        )
        node.create_timer(_TICK_S, self._catch_up)

    def _catch_up(self):
        # A real controller is never late, so a command takes effect at the time it was sent.
        now_ns = time.time_ns()
        for trajectory, info in self._node.waiting_in(self._commands[0]):
            self._run_until(info["source_timestamp"])
            self.trajectories.append(trajectory)
            self.controller.receive(trajectory, self._now_ns)
        for array, info in self._node.waiting_in(self._commands[1]):
            self._run_until(info["source_timestamp"])
            self.streamed.append(np.array(array.data))
        self._run_until(now_ns)
        if self.server:
            self.server.update()

    def _run_until(self, time_ns):
        period_ns = self._period_ns
        while self._now_ns + period_ns <= time_ns:
            before = self.position
            if self.streamed:
                self.position = self.streamed[-1]
            else:
                self.controller.scaling = self.speed_percent / 100
                self.position = self.controller.update(self._now_ns, before, self._velocity)
            self._velocity = (self.position - before) * (1e9 / period_ns)
            speed = np.abs(self.position - self._recent[0]).max() / _SPEED_OVER_S
            self.peak_speed = max(self.peak_speed, speed)
            self._recent.append(self.position)
            self.fingers.move(period_ns / 1e9)
            self._now_ns += period_ns
            self._publish()

    def _publish(self):
        driver, hand, now_ns = self.driver, self.driver.hand, self._now_ns
        positions = dict(zip(driver.joints, self.position.tolist(), strict=True))
        positions |= dict.fromkeys(hand.joints, float(self.fingers.position))
        self._joints.publish(_joint_state(now_ns, self._names, positions, driver.effort))
        if hand.topic and now_ns % (10**9 // hand.rate_hz) < self._period_ns:
            # Its own process stamps it, so stamps on a shared topic do not rise.
            self._hand.publish(_joint_state(now_ns - 700_000, hand.joints, positions, hand.effort))
        if driver.speed_scaling:
            self._scaling.publish(Float64(data=self.speed_percent))
        if driver.wrench:
            values = (WRENCH_BIAS[0] + self.push_n, *WRENCH_BIAS[1:])
            self._wrench.publish(standard.wrench("", now_ns, "tool", values).data)


def _joint_state(stamp_ns, names, positions, effort):
    message = JointState(name=names, position=[positions[name] for name in names])
    message.velocity, message.effort = [0.0] * len(names), [effort] * len(names)
    message.header.stamp = Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)
    return message


class Cell:
    """The arms and cameras of a shipped config. Camera n shows a small picture of grey level n."""

    def __init__(self, node, name):
        drivers, cameras = CELLS[name]
        self.arms = [Arm(node, driver) for driver in drivers]
        self._cameras = [node.create_publisher(Image, topic, 10) for topic in cameras]
        node.create_timer(1 / _CAMERA_HZ, self._expose)

    def _expose(self):
        now_ns = time.time_ns()
        for level, camera in enumerate(self._cameras):
            pixels = np.full((48, 64, 3), level, np.uint8)
            camera.publish(standard.rgb_image("", now_ns, "optical_frame", pixels).data)
