"""Hears vla/halt from any publisher, whatever its QoS."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from std_msgs.msg import Bool

from vla_ros import names
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.nodes.common.runtime import every, latched

# Well within the time for which one true forbids a start.
_LOOK_PERIOD_S = 0.2

Subscribe = Callable[[Any, str, Callable[[Any], None], QoSProfile | int], Any]


class Halt:
    """A latched true is repeated to `on_halt` for as long as a latching publisher lives."""

    def __init__(self, node: Node, subscribe: Subscribe, on_halt: Callable[[bool], None]) -> None:
        self._graph, self._subscribe, self._on_halt = GraphReader(node), subscribe, on_halt
        self._subscribed = self._latched = False
        # Reliable so that none is lost, and best-effort so that no publisher goes unheard.
        for qos in (10, qos_profile_sensor_data):
            subscribe(Bool, names.HALT, lambda message: on_halt(message.data), qos)
        every(node, _LOOK_PERIOD_S, self._look)

    def _look(self) -> None:
        if not any(publisher.latched for publisher in self._graph.publishers(names.HALT)):
            self._latched = False
        elif not self._subscribed:
            # Made only now, since every other publisher would warn that it cannot reach it.
            self._subscribed = True
            self._subscribe(Bool, names.HALT, self._on_latched, latched())
        elif self._latched:
            self._on_halt(True)

    def _on_latched(self, message: Bool) -> None:
        self._latched = message.data
        if message.data:
            self._on_halt(True)
