"""Puts a tool's node on the robot's clock, which may be a simulator's."""

import time
from contextlib import suppress
from typing import Any

from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock

from vla_ros.config import Config
from vla_ros.config.namespaces import likeliest_namespaces
from vla_ros.errors import MessageError
from vla_ros.messages import cdr
from vla_ros.messages.inputs import JOINT_STATE, nanoseconds
from vla_ros.names import CLOCK
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import Stopped, clock_of, every_real, spin
from vla_ros.nodes.common.subscriptions import Subscriptions

# A stamp within this of a clock's time was taken from that clock. No transport takes so long.
_SAME_CLOCK_NS = 5_000_000_000
# Stamps that are not on the system's clock are on /clock, if it is discovered within this time.
_DISCOVERY_S = 3.0
_LOOK_PERIOD_S = 0.01


def is_on_simulated_time(config: Config, stopped: Stopped) -> bool:
    """Whether the config says so, or else the stamps of the robot's joint states do.

    That something publishes /clock proves nothing: a real robot may share a domain with a
    simulator. This waits for a joint state, and returns False if `stopped` comes true first.
    """
    if config.use_sim_time:
        return True
    probe = _ClockProbe(config)
    try:
        spin(probe, "default", lambda: probe.verdict() is not None or stopped())
        return bool(probe.verdict())
    finally:
        probe.destroy_node()


def use_simulated_time(node: PollingNode, stopped: Stopped) -> None:
    """Put a node that has no timer yet on /clock, and wait for its first time or for `stopped`."""
    node.set_parameters([Parameter("use_sim_time", value=True)])
    now_ns = clock_of(node)
    while not now_ns() and not stopped():
        time.sleep(_LOOK_PERIOD_S)
        node.poll_clock()


class _ClockProbe(PollingNode):
    def __init__(self, config: Config) -> None:
        super().__init__(
            "_vla_ros_clock_probe",  # the underscore hides it from `ros2 node list`
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._config = config
        self._stamp_ns: int | None = None
        self._clock_ns: int | None = None
        self._first_stamp_s = 0.0
        self._read_joints = cdr.JointStateReader()
        topic = next(iter(config.joint_states.values())).topic
        Subscriptions(self, {topic: {JOINT_STATE: self._on_joints}}, (), lambda: None)
        self.create_subscription(Clock, CLOCK, self._on_clock, qos_profile_sensor_data)
        self._looking = every_real(self, _DISCOVERY_S, self._look_elsewhere)

    def verdict(self) -> bool | None:
        """Return whether the stamps are on /clock, or None while it is too early to tell."""
        if self._stamp_ns is None:
            return None
        if abs(self._stamp_ns - time.time_ns()) < _SAME_CLOCK_NS:
            return False
        if self._clock_ns is not None:
            return abs(self._stamp_ns - self._clock_ns) < _SAME_CLOCK_NS
        return False if time.monotonic() > self._first_stamp_s + _DISCOVERY_S else None

    def _on_joints(self, data: Any, _: int) -> None:
        self._first_stamp_s = self._first_stamp_s or time.monotonic()
        with suppress(MessageError):
            self._stamp_ns = self._read_joints(data)[0]

    def _on_clock(self, message: Clock) -> None:
        self._clock_ns = nanoseconds(message.clock)

    def _look_elsewhere(self) -> None:
        found = likeliest_namespaces(self._config, GraphReader(self).published_topics())
        if found != [self._config.namespace]:
            self._looking.cancel()
            self.get_logger().warning(
                f"The config's topics are published in {' and '.join(found)}. Give the robot's "
                "as --namespace."
            )
