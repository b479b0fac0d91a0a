"""Follows the topics that fill the blanks in a planner's question, whatever their types."""

from operator import attrgetter
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from vla_ros.config import to_ns
from vla_ros.config.planner import ValueStream
from vla_ros.errors import InputError
from vla_ros.nodes.common.graph import GraphReader, type_and_reliability
from vla_ros.nodes.common.runtime import clock_of, every
from vla_ros.nodes.common.subscriptions import message_class

# How often the graph is searched for the topic's publishers.
_LOOK_PERIOD_S = 0.25


class Value:
    """The newest message's field, as text."""

    def __init__(self, node: Node, stream: ValueStream) -> None:
        self._node, self._stream, self._now_ns = node, stream, clock_of(node)
        self._newest: tuple[int, Any] | None = None
        self._subscribed: tuple[tuple[str, QoSProfile], Any] | None = None
        self._why_no_value = f"no message on {stream.topic}"
        every(node, _LOOK_PERIOD_S, self._match_publishers)

    def read(self) -> str:
        """Raises InputError if there is no value, or it is stale."""
        topic, field, stale_s = self._stream.topic, self._stream.field, self._stream.stale_s
        if self._newest is None:
            raise InputError(self._why_no_value)
        arrival_ns, message = self._newest
        if stale_s and abs(self._now_ns() - arrival_ns) > to_ns(stale_s):
            raise InputError(f"no message on {topic} for over {stale_s:g} s")
        try:
            value = attrgetter(field)(message)
        except AttributeError:
            value = None
        if not isinstance(value, str | int | float):
            raise InputError(
                f"the {type(message).__name__} on {topic} has no number or text at '{field}'. "
                "Set its field in planner.values"
            )
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    def _match_publishers(self) -> None:
        node, topic = self._node, self._stream.topic
        found = GraphReader(node).publishers(topic)
        if not (suited := type_and_reliability(found, ())):
            return
        # A command may have been published once, before this node started. Later, asking for
        # what is kept would put an old value over a newer one.
        kept = DurabilityPolicy.TRANSIENT_LOCAL
        all_kept = all(publisher.latched for publisher in found)
        was_volatile = self._subscribed and self._subscribed[0][1].durability != kept
        durability = (
            kept if all_kept and not (was_volatile and self._newest) else DurabilityPolicy.VOLATILE
        )
        wanted = (suited[0], QoSProfile(depth=1, reliability=suited[1], durability=durability))
        if self._subscribed is not None:
            if self._subscribed[0] == wanted:
                return
            node.destroy_subscription(self._subscribed[1])
            self._subscribed = None
        try:
            kind = message_class(wanted[0])
        except InputError as error:
            self._why_no_value = f"{topic} cannot be read: {error}"
            return
        self._subscribed = (wanted, node.create_subscription(kind, topic, self._keep, wanted[1]))

    def _keep(self, message: Any) -> None:
        self._newest = (self._now_ns(), message)
