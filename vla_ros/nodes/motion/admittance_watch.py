"""Listens to the admittance controller of an arm that yields."""

from collections.abc import Callable
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from vla_ros.config import ArmSetup
from vla_ros.messages.definitions import installed_class
from vla_ros.messages.standard import Message
from vla_ros.motion.controller import admittance
from vla_ros.motion.controller.settings import LIST_CONTROLLERS
from vla_ros.nodes.common.controller_parameters import ControllerParameters
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import clock_of

# The controller publishes in every cycle. An offset that is older than this bounds nothing.
_SILENT_NS = 150_000_000


class AdmittanceWatch:
    """Call `look` now and then, and `read` before each decision.

    Args:
        node: Holds the subscription.
        setup: The arm.
        topic: The full name of its `admittance_topic`.
        on_heard: Is told of each status that is read.

    Attributes:
        offset: The newest, for each of the arm's joints. None until there has been one.
    """

    def __init__(
        self, node: PollingNode, setup: ArmSetup, topic: str, on_heard: Callable[[Message], None]
    ) -> None:
        self._on_heard, self._type_name = on_heard, ""
        self.offset: tuple[float, ...] | None = None
        self._node, self._setup, self._topic = node, setup, topic
        self._graph, self._now_ns = GraphReader(node), clock_of(node)
        self._name = admittance.owner_of(topic)
        self._subscription: Any = None
        self._parameters: ControllerParameters | None = None
        self._heard_ns: int | None = None
        self._unreadable: str | None = None

    def look(self) -> None:
        """Subscribe once there is a publisher, and ask the controller for its settings."""
        if self._subscription is None:
            self._subscribe()
        name = self._name
        if self._parameters is None and self._graph.serves(name, f"{name}/get_parameters"):
            self._parameters = ControllerParameters(self._node, name, admittance.PARAMETERS)
        if self._parameters is not None:  # they can be changed while it runs
            self._parameters.ask(tuple(self._parameters.values))

    def read(self) -> None:
        """Take the newest status. Those before it are never parsed."""
        for data, _ in self._node.waiting_in(self._subscription) if self._subscription else ():
            self._on_status(data)

    def problem(self) -> str | None:
        """Say why the arm must not be moved, if it must not."""
        if parameters := self._parameters:
            for wrong in admittance.wrong_settings(self._setup, self._name, parameters.values):
                return wrong.sentence
            if not parameters.answered:
                return f"{self._name} has not yet said what its parameters are"
        if self._heard_ns is None or abs(self._now_ns() - self._heard_ns) > _SILENT_NS:
            return self._unreadable or (
                f"{self._topic} is silent, so it is not known how far the arm yields. "
                f"{LIST_CONTROLLERS}"
            )
        return None

    def _subscribe(self) -> None:
        for publisher in self._graph.publishers(self._topic):
            if publisher.type not in admittance.STATUS_TYPES:
                self._unreadable = f"{self._topic} is a {publisher.type}, not {admittance.STATUS}"
            elif (kind := installed_class(publisher.type)) is None:
                self._unreadable = f"{self._topic} needs control_msgs. Source a ROS 2 distribution"
            else:
                newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
                self._unreadable, self._type_name = None, publisher.type
                self._subscription = self._node.create_subscription(
                    kind, self._topic, self._on_status, newest, raw=True
                )
                self._node.polled += (self._subscription,)
                return

    def _on_status(self, data: bytes) -> None:
        self._on_heard(Message(self._topic, self._type_name, self._now_ns(), data))
        status = deserialize_message(data, self._subscription.msg_type)
        if (offset := admittance.offset_in(status, self._setup.arm.joints)) is None:
            self._unreadable = f"{self._topic} lacks a finite offset for one of the arm's joints"
        else:
            self.offset, self._heard_ns, self._unreadable = offset, self._now_ns(), None
