"""An operator's view of running nodes: a ROS node of the test's own, on real DDS.

DDS does not say what another process has discovered. But a process learns of another's
subscriptions in the order in which they were made, and of its publishers likewise. So a message on
a subscription shows that its sender knows all the earlier ones, and the waits here rest on that.
"""

import math
import os
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.launching.replay import PAUSE, PLAYER, RESUME
from vla_ros.messages.inputs import nanoseconds
from vla_ros.names import CLOCK
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import latched
from vla_ros.sim.cell import ARM_JOINTS
from vla_ros.sim.judging import EpisodeReport
from vla_ros.sim.robot import ARM_COMMAND, JOINT_STATES

PATIENCE_S = 120  # a first run downloads the language encoder
_RECENT_NS = 50_000_000
# A test that asks until a node agrees must leave that node the time to get ready.
_REPEAT_CALL_S = 0.2
# What each node alone publishes, latched or often. The others are told by their diagnostics.
_SIGNS_OF_LIFE = {
    "motion_node": (String, names.STATE, latched()),
    "policy_node": (String, names.HEARTBEAT, 1),
    PLAYER: (Clock, CLOCK, qos_profile_sensor_data),
}


def children(parent=None):
    """Return the command line of each child of a process, by its id."""
    tasks = Path(f"/proc/{parent or os.getpid()}/task").glob("*/children")
    pids = [int(pid) for task in tasks for pid in task.read_text().split()]
    return {pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in pids}


def _server_of(service):
    if service in (PAUSE, RESUME):
        return PLAYER
    prefix = service.lstrip("/").partition("/")[0]
    return "motion_node" if prefix == "vla" else prefix


class Probe:
    """Callbacks run only inside `wait_for`, so a test reads its fields without locks."""

    def __init__(self, context):
        self.node = node = PollingNode("probe", context=context, start_parameter_services=False)
        self.state, self.states, self.joints = "", [], None
        self.commands, self.chunks, self.episodes, self.diagnostics = [], [], [], {}
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(node)
        self._publishers, self._next_call_s = {}, {}
        node.create_subscription(String, names.EPISODE, self._on_episode, latched(10))
        node.create_subscription(JointTrajectory, ARM_COMMAND, self._keep(self.commands), 100)
        node.create_subscription(JointTrajectory, names.ACTION_CHUNK, self._keep(self.chunks), 100)
        node.create_subscription(DiagnosticArray, names.DIAGNOSTICS, self._on_diagnostics, 10)
        # Waking for each of 500 messages a second would take a third of a core from the nodes.
        self._joints = node.create_subscription(JointState, JOINT_STATES, lambda _: None, 1)
        node.polled = (self._joints,)
        # Last, so that once there is a state, no command of that motion_node goes unheard.
        node.create_subscription(String, names.STATE, self._on_state, latched(100))

    @staticmethod
    def _keep(messages):
        return lambda message: messages.append(message)

    def _on_state(self, message):
        self.state = message.data
        self.states.append(message.data)

    def _on_episode(self, message):
        self.episodes.append(EpisodeReport.model_validate_json(message.data).outcome)

    def _on_diagnostics(self, message):
        for status in message.status:
            self.diagnostics[status.name] = {pair.key: float(pair.value) for pair in status.values}

    @property
    def position(self):
        joints = self.joints
        return np.array([joints.position[joints.name.index(name)] for name in ARM_JOINTS])

    @property
    def speed(self):
        """NaN until the arm has been heard, so that it passes for neither still nor moving."""
        if self.joints is None:
            return math.nan
        pairs = zip(self.joints.name, self.joints.velocity, strict=True)
        return max(abs(speed) for name, speed in pairs if name != "finger_joint")

    @property
    def moving(self):
        """Whether the arm runs at speed now, and not only as of some old message."""
        if self.state != "running" or self.joints is None or self.speed <= 0.3:
            return False
        return time.time_ns() - nanoseconds(self.joints.header.stamp) < _RECENT_NS

    def wait_for(self, condition, timeout_s=PATIENCE_S):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline, (
                f"gave up waiting; the states were {self.states[-8:]}"
            )
            self._executor.spin_once(timeout_sec=0.02)
            for message, _ in self.node.waiting_in(self._joints):
                self.joints = message

    def wait(self, seconds):
        deadline = time.monotonic() + seconds
        self.wait_for(lambda: time.monotonic() > deadline)

    def wait_for_state(self, text):
        self.wait_for(lambda: text in self.state)

    def assert_comes_to_rest(self):
        self.wait(1.0)
        self.wait_for(lambda: self.speed < 0.002, 10)
        before, commands = np.array(self.joints.position), len(self.commands)
        self.wait(0.5)
        np.testing.assert_allclose(self.joints.position, before, atol=0.002)
        assert len(self.commands) == commands

    def publisher(self, kind, topic, qos=10, listeners=1):
        """Return a publisher that has matched `listeners` subscriptions.

        A reliable one gets a message from then on, though late if it has yet to match in turn. For
        a best-effort one, or a message that must be on time, follow this with `meet`.
        """
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(kind, topic, qos)
        publisher = self._publishers[topic]
        self.wait_for(lambda: publisher.get_subscription_count() >= listeners)
        return publisher

    def wait_until_known_to(self, node_name):
        """Wait until a node has discovered every subscription and client made here so far."""
        heard = []

        def on_message(message):
            own = f"{node_name}: status"
            if node_name in _SIGNS_OF_LIFE or any(each.name == own for each in message.status):
                heard.append(message)

        kind, topic, qos = _SIGNS_OF_LIFE.get(node_name, (DiagnosticArray, names.DIAGNOSTICS, 10))
        subscription = self.node.create_subscription(kind, topic, on_message, qos)
        self.wait_for(lambda: heard)
        self.node.destroy_subscription(subscription)

    def meet(self, node_name):
        """Wait until a node has discovered every publisher made here so far, and all the rest."""
        self.call(f"{node_name}/get_parameters", kind=GetParameters)

    def client(self, name, kind=Trigger):
        """Return a client that its server has discovered. A reply to any other is lost."""
        client = self.node.create_client(kind, name)
        self.wait_until_known_to(_server_of(name))
        self.wait_for(client.service_is_ready)
        return client

    def call(self, name, request=None, kind=Trigger):
        self.wait_for(lambda: time.monotonic() >= self._next_call_s.get(name, 0))
        client = self.client(name, kind)
        future = client.call_async(request or kind.Request())
        self.wait_for(future.done)
        self.node.destroy_client(client)
        self._next_call_s[name] = time.monotonic() + _REPEAT_CALL_S
        return future.result()


@contextmanager
def probing(domain_id):
    context = rclpy.Context()
    rclpy.init(
        args=[],
        context=context,
        domain_id=domain_id,
        signal_handler_options=SignalHandlerOptions.NO,
    )
    probe = Probe(context)
    try:
        yield probe
    finally:
        probe.node.destroy_node()
        rclpy.shutdown(context=context)
