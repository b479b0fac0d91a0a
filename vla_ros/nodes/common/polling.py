"""Reads fast topics in batches. Waking an executor costs far more than handling a sample."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from rclpy.node import Node

from vla_ros.names import CLOCK


class PollingNode(Node):
    """A node whose executor does not see the subscriptions in `polled`."""

    polled: tuple[Any, ...] = ()

    @property
    def subscriptions(self) -> Iterator[Any]:
        return (each for each in super().subscriptions if each not in self.polled)

    @property
    def waitables(self) -> Iterator[Any]:
        # Waiting for a subscription's QoS events also wakes Fast DDS for each of its messages.
        events = [event for each in self.polled for event in each.event_handlers]
        return (each for each in super().waitables if each not in events)

    @cached_property
    def clock_subscriptions(self) -> tuple[Any, ...]:
        """rclpy's subscription to /clock, on simulated time. Use it only after `read_config`."""
        if not self.get_parameter("use_sim_time").value:
            return ()
        return tuple(each for each in super().subscriptions if each.topic == CLOCK)

    def poll_clock(self) -> None:
        """Bring simulated time up to date. Otherwise it stands still while a callback runs."""
        for subscription in self.clock_subscriptions:
            for message, _ in self.waiting_in(subscription):
                subscription.callback(message)

    def poll(self, everything: bool = False) -> None:
        """Pass every message that waits in a polled subscription to its callback.

        With `everything` the other subscriptions are read too, for a callback that must block.
        """
        self.poll_clock()
        for subscription in (*self.polled, *(self.subscriptions if everything else ())):
            for message, _ in self.waiting_in(subscription):
                subscription.callback(message)

    def poll_once(self) -> bool:
        """Pass on one message of each polled subscription, and return whether there was any."""
        found = False
        for subscription in self.polled:
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
            if taken is not None:
                subscription.callback(taken[0])
                found = True
        return found

    @staticmethod
    def waiting_in(subscription: Any) -> Iterator[tuple[Any, Any]]:
        """Take each message that waits, with what the middleware knows of it."""
        with subscription.handle:
            take, kind = subscription.handle.take_message, subscription.msg_type
            for _ in range(subscription.qos_profile.depth):
                taken = take(kind, subscription.raw)
                if taken is None:
                    break
                yield taken
