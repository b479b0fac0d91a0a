"""Keeps the simulated cell out of a ROS domain in which it would meet a real robot."""

import time

from rclpy.node import Node

from vla_ros.errors import VlaRosError
from vla_ros.launching.ros2_control import MANAGER
from vla_ros.names import CLOCK, absolute
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.sim.robot import JOINT_STATES

# Discovery tells of a publisher before it names the publisher's node. One that is still nameless
# after this long is not one of our cells.
_NAMED_WITHIN_S = 5.0
_FREE_DOMAIN = "Leave out the domain, and a free one is picked"


class Neighbours:
    """Looks at who else is in the domain. Other simulated cells may be, each in its own namespace.

    Args:
        node: sim_node.
        joint_states: The full name of the topic that it publishes them on.
        has_manager: Whether it is to load a controller into its namespace's controller manager.
    """

    def __init__(self, node: Node, joint_states: str, has_manager: bool) -> None:
        self._node, self._joint_states, self._has_manager = node, joint_states, has_manager
        self._graph = GraphReader(node)
        self._nameless_since_s: float | None = None

    @property
    def all_named(self) -> bool:
        """Whether the last check could tell whose every publisher of joint states was."""
        return self._nameless_since_s is None

    def refuse_robots(self) -> None:
        """Raise if there is a driver in the cell's namespace, or in the root namespace."""
        manager = absolute(MANAGER, self._node.get_namespace())
        if self._has_manager and self._graph.nodes().count(manager) > 1:
            raise VlaRosError(
                f"there is another {manager} in this ROS domain, and it may "
                f"be a real robot's. {_FREE_DOMAIN}."
            )
        if self._graph.publisher_count(self._joint_states) > 1:
            raise _other_publisher(self._joint_states)
        if self._joint_states != JOINT_STATES:
            self._refuse_robot_at_root()

    def refuse_other_clocks(self, own_publishers: int) -> None:
        """Raise if more publish /clock than this cell, which has `own_publishers` there."""
        if self._graph.publisher_count(CLOCK) > own_publishers:
            raise VlaRosError(
                f"something else publishes {CLOCK}, and a ROS domain has only one, whatever the "
                "namespaces. Run this cell without use_sim_time, or in another domain."
            )

    def _refuse_robot_at_root(self) -> None:
        own_name = f"/{self._node.get_name()}"
        strangers = [p for p in self._graph.publishers(JOINT_STATES) if p.node != own_name]
        if not strangers:
            self._nameless_since_s = None
            return
        self._nameless_since_s = self._nameless_since_s or time.monotonic()
        named = any(publisher.node_is_known for publisher in strangers)
        if named or time.monotonic() > self._nameless_since_s + _NAMED_WITHIN_S:
            raise _other_publisher(JOINT_STATES)


def _other_publisher(topic: str) -> VlaRosError:
    return VlaRosError(
        f"something else publishes {topic} in this ROS domain, and it may be a real robot. "
        f"{_FREE_DOMAIN}. If it is another simulated cell, give each a namespace of its own."
    )
