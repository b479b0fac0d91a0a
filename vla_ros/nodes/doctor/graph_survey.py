"""Reads ROS's graph, and asks the controllers for their settings, for `vla-ros doctor`."""

import time
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, qos_profile_sensor_data

from vla_ros import names
from vla_ros.config import Config
from vla_ros.doctor.graph import Graph, Peer
from vla_ros.errors import InputError
from vla_ros.motion.controller import admittance
from vla_ros.motion.controller.settings import may_be_controller, parameters_for
from vla_ros.nodes.common.controller_parameters import ControllerParameters
from vla_ros.nodes.common.graph import Endpoint, GraphReader
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import latched
from vla_ros.nodes.common.subscriptions import message_class

# Every node publishes these, so they do not show that a robot is there.
_EVERY_NODES_TOPICS = ("/rosout", "/parameter_events")
# How long a controller is given to be discovered and to answer.
_ANSWER_S = 3.0
# An active controller publishes its state many times within this.
_STATE_WITHIN_S = 1.0
_LOOK_PERIOD_S = 0.02


def survey(node: Node, config: Config) -> Graph:
    """Return who publishes and listens on each topic, and the arms' controllers' settings."""
    graph, reader = Graph(has_control_msgs=find_spec("control_msgs") is not None), GraphReader(node)
    # The QoS that the nodes have where they do not adapt it to the other end's.
    offered = dict.fromkeys(config.command_topics, QoSProfile(depth=10))
    requested = {config.full_name(names.INSTRUCTION): QoSProfile(depth=10)}
    if any(arm.tool_link and not arm.urdf for arm in config.arms):
        requested[config.full_name(names.ROBOT_DESCRIPTION)] = latched()
    for topic in reader.topics():
        if topic in _EVERY_NODES_TOPICS:
            continue
        for each in reader.publishers(topic):
            mismatch = each.why_unheard_by(requested[topic]) if topic in requested else None
            graph.publishers.setdefault(topic, []).append(_peer(each, mismatch))
        for each in reader.subscribers(topic):
            mismatch = each.why_unreachable_by(offered[topic]) if topic in offered else None
            graph.subscribers.setdefault(topic, []).append(_peer(each, mismatch))
    controllers = {peer.node for arm in config.arms for peer in graph.listeners(arm.command_topic)}
    wanted = {name for setup in config.robot for name in parameters_for(setup)}
    topics = filter(None, (arm.admittance_topic for arm in config.arms))
    graph.parameters = _parameters(
        node,
        dict.fromkeys(controllers, tuple(wanted))
        | dict.fromkeys(map(admittance.owner_of, topics), admittance.PARAMETERS),
    )
    return graph


def _peer(endpoint: Endpoint, mismatch: str | None) -> Peer:
    return Peer(endpoint.node, endpoint.type, mismatch or "", not endpoint.has_lifespan)


def _parameters(node: Node, wanted: dict[str, tuple[str, ...]]) -> dict[str, dict[str, Any]]:
    """Ask each controller in `wanted` for the parameters that are listed under its name."""
    served = GraphReader(node).services()
    asked = {
        name: ControllerParameters(node, name, wanted[name])
        for name in wanted
        if f"{name}/get_parameters" in served
    }
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    end_s = time.monotonic() + _ANSWER_S
    while not all(each.answered for each in asked.values()) and time.monotonic() < end_s:
        for each in asked.values():
            each.ask()
        executor.spin_once(timeout_sec=_LOOK_PERIOD_S)
    executor.remove_node(node)
    return {name: each.values for name, each in asked.items()}


class ControllerStates:
    """An inactive trajectory controller keeps its subscription, but stops publishing its state."""

    def __init__(self, node: PollingNode, config: Config) -> None:
        self._node = node
        self._wanted = {arm.command_topic for arm in config.arms}
        self._unheard: dict[str, Any] = {}  # by command topic, the subscription to its state
        self._matched_s: dict[str, float] = {}

    def look(self) -> None:
        """Subscribe to each state that has gained a publisher. Call it often."""
        reader = GraphReader(self._node)
        for command in list(self._wanted):
            # A controller whose command topic is remapped is not named as that topic is.
            listeners = [each.node for each in reader.subscribers(command) if each.node_is_known]
            owners = [command.rpartition("/")[0], *filter(may_be_controller, listeners)]
            topics = [f"{owner}/controller_state" for owner in owners]
            found = [(topic, each) for topic in topics for each in reader.publishers(topic)]
            for topic, publisher in found[:1]:
                self._wanted.remove(command)
                with suppress(InputError):  # the wheels have no control_msgs
                    self._listen(message_class(publisher.type), topic, command)
        for command, subscription in self._unheard.items():
            if _is_matched(subscription):
                self._matched_s.setdefault(command, time.monotonic())

    def inactive(self) -> set[str]:
        """Return the command topics whose controllers publish no state.

        Silence counts only once the subscription is matched, so this may wait for that.
        """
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
