"""Learns from ros2_control's controller managers which controllers are not active.

An inactive controller keeps its subscription and drops what it is sent, so the graph cannot tell.
"""

import time
from functools import partial
from typing import Any

from rclpy.node import Node

from vla_ros.nodes.common.graph import GraphReader
from vla_ros.nodes.common.runtime import every, latched

try:
    import controller_manager_msgs.msg as manager_messages
    import controller_manager_msgs.srv as manager_services
except ImportError:  # the rclpy wheels come without it
    manager_messages = manager_services = None

_LIST_TYPE = "controller_manager_msgs/srv/ListControllers"
# Listing every service in the graph is slow, and managers seldom come or go.
_LOOK_PERIOD_S = 1.0
# How soon a switch of controllers is noticed, with a manager that announces nothing.
_ASK_PERIOD_S = 0.1
# No longer is a manager awaited: the graph lists one that was killed for many seconds more.
_ANSWERS_WITHIN_S = 3.0
# A controller counts as inactive for this long at least. The news that it is active again may come
# in the same batch, before motion has looked.
_LEAST_INACTIVE_S = 0.1


class ControllerManagers:
    """From Jazzy on a manager announces each change. An older one has to be asked."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._clients: dict[str, Any] = {}
        self._awaited_until_s: dict[str, float] = {}
        self._announcing: set[str] = set()
        self._requests: dict[str, Any] = {}
        self._inactive: dict[str, set[str]] = {}
        self._active: dict[str, set[str]] = {}
        self._deactivated_s: dict[str, float] = {}
        if manager_services is not None:
            every(node, _LOOK_PERIOD_S, self._find_managers)
            every(node, _ASK_PERIOD_S, self._ask)

    def is_inactive(self, controller: str) -> bool:
        """`controller` is its node's absolute name. One that no manager knows of is not."""
        if time.monotonic() < self._deactivated_s.get(controller, 0) + _LEAST_INACTIVE_S:
            return True
        return any(controller in names for names in self._inactive.values())

    def all_heard(self) -> bool:
        """Whether each manager in the graph has said which of its controllers are active."""
        if manager_services is not None:
            self._find_managers()
        return all(time.monotonic() > until_s for until_s in self._awaited_until_s.values())

    def _find_managers(self) -> None:
        for service, types in GraphReader(self._node).services().items():
            manager = service.rpartition("/")[0]
            if _LIST_TYPE not in types or manager in self._clients:
                continue
            self._awaited_until_s[manager] = time.monotonic() + _ANSWERS_WITHIN_S
            kind = manager_services.ListControllers
            self._clients[manager] = self._node.create_client(kind, service)
            if activity := getattr(manager_messages, "ControllerManagerActivity", None):
                on_activity = partial(self._on_activity, manager)
                self._node.create_subscription(
                    activity, f"{manager}/activity", on_activity, latched(10)
                )

    def _ask(self) -> None:
        for manager, client in self._clients.items():
            if not client.service_is_ready():  # it has gone, and what it said with it
                self._inactive.pop(manager, None)
                self._announcing.discard(manager)
            elif manager not in self._announcing:
                if (request := self._requests.get(manager)) and not request.done():
                    client.remove_pending_request(request)
                request = client.call_async(manager_services.ListControllers.Request())
                request.add_done_callback(partial(self._on_list, manager))
                self._requests[manager] = request

    def _on_activity(self, manager: str, message: Any) -> None:
        self._announcing.add(manager)
        self._note(manager, {each.name: each.state.label for each in message.controllers})

    def _on_list(self, manager: str, answer: Any) -> None:
        if manager not in self._announcing:
            self._note(manager, {each.name: each.state for each in answer.result().controller})

    def _note(self, manager: str, states: dict[str, str]) -> None:
        self._awaited_until_s.pop(manager, None)
        namespace = manager.rpartition("/")[0]
        active = {f"{namespace}/{name}" for name, state in states.items() if state == "active"}
        inactive = {f"{namespace}/{name}" for name in states} - active
        just_deactivated = inactive & self._active.get(manager, set())
        self._deactivated_s |= dict.fromkeys(just_deactivated, time.monotonic())
        self._active[manager], self._inactive[manager] = active, inactive
