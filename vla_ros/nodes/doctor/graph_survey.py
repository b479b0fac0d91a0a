"""Reads ROS's graph, and asks the controllers for their settings, for `vla-ros doctor`."""

import time
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from rclpy.duration import Infinite
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import (
    QoSCompatibility,
    QoSProfile,
    qos_check_compatible,
    qos_profile_sensor_data,
)

from vla_ros import names
from vla_ros.config import Config
from vla_ros.doctor.graph import End, Graph
from vla_ros.errors import InputError
from vla_ros.names import absolute
from vla_ros.nodes.common import robot_description
from vla_ros.nodes.common.controller_parameters import ControllerParameters
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.qos import spelt_out
from vla_ros.nodes.common.runtime import latched
from vla_ros.nodes.common.subscriptions import message_class

_EVERY_NODES = ("/rosout", "/parameter_events")
_ANSWER_S = 3.0
_STATE_WITHIN_S = 1.0
_LOOK_PERIOD_S = 0.02


def survey(node: Node, config: Config) -> Graph:
    graph = Graph(has_control_msgs=find_spec("control_msgs") is not None)
    # The QoS that the nodes have where they do not adapt it to the other end's.
    offered = dict.fromkeys(map(absolute, config.command_topics), spelt_out(QoSProfile(depth=10)))
    requested = {absolute(names.INSTRUCTION): spelt_out(QoSProfile(depth=10))}
    if any(arm.tool_link and not arm.urdf for arm in config.arms):
        requested[absolute(robot_description.TOPIC)] = spelt_out(latched())
    for topic, _ in node.get_topic_names_and_types():
        if topic in _EVERY_NODES:
            continue
        for info in node.get_publishers_info_by_topic(topic):
            mismatch = _mismatch(info.qos_profile, requested.get(topic))
            graph.publishers.setdefault(topic, []).append(_end(info, mismatch))
        for info in node.get_subscriptions_info_by_topic(topic):
            mismatch = _mismatch(offered.get(topic), info.qos_profile)
            graph.subscribers.setdefault(topic, []).append(_end(info, mismatch))
    controllers = {end.node for arm in config.arms for end in graph.listeners(arm.command_topic)}
    graph.parameters = _parameters(node, controllers)
    return graph


def _end(info: Any, mismatch: str) -> End:
    node = f"{info.node_namespace.rstrip('/')}/{info.node_name}"
    lifespan_ns = info.qos_profile.lifespan.nanoseconds
    return End(node, info.topic_type, mismatch, not 0 < lifespan_ns < Infinite.nanoseconds)


def _mismatch(publisher: QoSProfile | None, subscription: QoSProfile | None) -> str:
    if publisher is None or subscription is None:
        return ""
    verdict, reasons = qos_check_compatible(publisher, subscription)
    if verdict != QoSCompatibility.ERROR:
        return ""
    return f"{reasons.split(';')[0].removeprefix('ERROR: ')}."


def _parameters(node: Node, controllers: set[str]) -> dict[str, dict[str, Any]]:
    served = dict(node.get_service_names_and_types())
    asked = {
        name: ControllerParameters(node, name)
        for name in controllers
        if f"{name}/get_parameters" in served
    }
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    end_s = time.monotonic() + _ANSWER_S
    while not all(each.answered for each in asked.values()) and time.monotonic() < end_s:
        for each in asked.values():
            each.ask()
        executor.spin_once(timeout_sec=0.02)
    executor.remove_node(node)
    return {name: each.values for name, each in asked.items()}


class ControllerStates:
    """An inactive trajectory controller keeps its subscription, but stops publishing its state."""

    def __init__(self, node: PollingNode, config: Config) -> None:
        self._node = node
        self._wanted = {absolute(arm.command_topic) for arm in config.arms}
        self._unheard: dict[str, Any] = {}  # by command topic, the subscription to its state
        self._matched_s: dict[str, float] = {}

    def look(self) -> None:
        for command in list(self._wanted):
            topic = f"{command.rpartition('/')[0]}/controller_state"
            for info in self._node.get_publishers_info_by_topic(topic)[:1]:
                self._wanted.remove(command)
                with suppress(InputError):  # the wheels have no control_msgs
                    self._listen(message_class(info.topic_type), topic, command)
        for command, subscription in self._unheard.items():
            if _is_matched(subscription):
                self._matched_s.setdefault(command, time.monotonic())

    def inactive(self) -> set[str]:
        """Silence counts only once the subscription is matched. This may wait for that."""
        end_s = time.monotonic() + _ANSWER_S
        while self._unheard.keys() - self._silent() and time.monotonic() < end_s:
            time.sleep(_LOOK_PERIOD_S)
            self.look()
            self._node.poll()
        return self._silent()

    def _silent(self) -> set[str]:
        limit_s = time.monotonic() - _STATE_WITHIN_S
        return {topic for topic in self._unheard if self._matched_s.get(topic, limit_s) < limit_s}

    def _listen(self, kind: Any, topic: str, command: str) -> None:
        def on_state(_: bytes) -> None:
            self._unheard.pop(command, None)

        qos = qos_profile_sensor_data
        self._unheard[command] = self._node.create_subscription(
            kind, topic, on_state, qos, raw=True
        )
        self._node.polled += (self._unheard[command],)


def _is_matched(subscription: Any) -> bool:
    """Humble's rclpy cannot tell, and has no better sign than the publisher in the graph."""
    count = getattr(subscription, "get_publisher_count", None)
    return count is None or bool(count())
