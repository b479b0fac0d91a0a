"""Finds out who takes one arm's commands, and what it does with them."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus, GoalStatusArray
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_action_status_default

from vla_ros.config import ArmSetup
from vla_ros.messages.inputs import nanoseconds
from vla_ros.messages.standard import FLOAT_ARRAY, JOINT_TRAJECTORY
from vla_ros.motion.controller import settings
from vla_ros.motion.controller.output import ControllerReport
from vla_ros.motion.controller.state import ControllerState
from vla_ros.nodes.common.controller_parameters import ControllerParameters
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import every
from vla_ros.nodes.motion.controller_managers import ControllerManagers

try:
    from control_msgs.msg import JointTrajectoryControllerState as StateMessage
except ImportError:  # the rclpy wheels come without it
    StateMessage = None

# How soon a controller that comes or goes is noticed. The graph is too slow for each update.
_LOOK_PERIOD_S = 0.25
# How long to wait for the parameters of a listener that is not named as the controller is.
_STRANGER_ANSWERS_S = 2.0
_UNDER_WAY = (GoalStatus.STATUS_ACCEPTED, GoalStatus.STATUS_EXECUTING, GoalStatus.STATUS_CANCELING)


class ControllerWatch:
    """A controller is taken to be named as its topics are: /NAME/joint_trajectory.

    Args:
        node: Its `poll` delivers the controller's state.
        setup: The arm and its gripper.
        managers: Those of all arms.
        on_state: Is given the newest state.
        is_connected: Says whether our publisher has matched all that listen to it.
    """

    def __init__(
        self,
        node: PollingNode,
        setup: ArmSetup,
        managers: ControllerManagers,
        on_state: Callable[[ControllerState], None],
        is_connected: Callable[[], bool],
    ) -> None:
        self._is_connected, self._connected = is_connected, False
        self._node, self._arm, self._key = node, setup.arm, f"{setup.key_prefix}arm"
        self._graph = GraphReader(node)
        self._managers, self._on_state = managers, on_state
        self._topic = node.resolve_topic_name(setup.arm.command_topic)
        self._name = self._topic.rpartition("/")[0]
        self._gripper_topic = self._gripper_name = ""
        if gripper := setup.gripper:
            output = node.resolve_topic_name(gripper.command_topic or gripper.action)
            self._gripper_topic = output if gripper.command_topic else ""
            self._gripper_name = output.rpartition("/")[0]
        self._parameters: dict[str, ControllerParameters] = {}
        self._first_seen_s: dict[str, float] = {}
        self._listeners_before: set[str] = set()
        self._values: dict[str, Any] = {}
        self._heard = self._gripper_heard = self._has_state = self._goal = False
        self._unfit: str | None = None
        self._simulated_time = bool(node.get_parameter("use_sim_time").value)
        self._goal_unreported = False
        self._goal_servers: set[tuple[int, ...]] = set()
        self._goal_topic = f"{self._name}/follow_joint_trajectory/_action/status"
        if setup.arm.controller == "trajectory":
            qos = qos_profile_action_status_default
            node.create_subscription(GoalStatusArray, self._goal_topic, self._on_goals, qos)
        every(node, _LOOK_PERIOD_S, self.look)

    def report(self) -> ControllerReport:
        gripper_absent = None
        if self._gripper_name:
            heard = self._gripper_heard or not self._gripper_topic
            gripper_absent = self._absence(self._gripper_name, self._gripper_topic, heard)
        goal, self._goal_unreported = self._goal or self._goal_unreported, False
        unconnected = None if self._connected else f"{self._name} is not connected yet"
        return ControllerReport(
            absent=self._absence(self._name, self._topic, self._heard),
            gripper_absent=gripper_absent,
            unfit=self._unfit or unconnected,
            goal=goal,
            publishes_state=self._has_state,
            rate_hz=self._values.get(settings.RATE) or None,
            simulated_time=self._simulated_time,
        )

    def look(self) -> None:
        node, forward = self._node, self._arm.controller == "forward"
        listeners = self._listeners(self._topic, FLOAT_ARRAY if forward else JOINT_TRAJECTORY)
        self._heard = bool(listeners)
        # An onlooker that was discovered first may have passed for the controller until now.
        if self._name in listeners - self._listeners_before:
            self._connected = False
        self._listeners_before = listeners
        # It lasts while the controller does: an onlooker that joins later must not stop the arm.
        self._connected = self._heard and (
            self._connected or (self._managers.all_heard() and self._is_connected())
        )
        if self._gripper_topic:
            self._gripper_heard = bool(self._listeners(self._gripper_topic, FLOAT_ARRAY))
        self._check_settings({self._name} if self._name in listeners else listeners)
        # A controller that was killed in a goal never ends it. Its successor is another server.
        if self._goal and not self._goal_servers <= self._find_goal_servers():
            self._goal = False
        state_topic = f"{self._name}/controller_state"
        if forward or StateMessage is None or self._has_state:
            return
        if self._graph.publisher_count(state_topic):
            self._has_state = True
            newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
            node.polled += (
                node.create_subscription(StateMessage, state_topic, self._read, newest),
            )

    def _absence(self, name: str, topic: str, heard: bool) -> str | None:
        if not heard:
            return f"no controller listens on {topic}. {settings.LIST_CONTROLLERS}"
        if self._managers.is_inactive(name):
            return f"{name} is not active. Activate it; {settings.LIST_CONTROLLERS}"
        return None

    def _listeners(self, topic: str, type_name: str) -> set[str]:
        # Until discovery has named a subscription's node, it may be any onlooker's.
        return {
            each.node
            for each in self._graph.subscribers(topic)
            if each.type == type_name
            and each.node_is_known
            and settings.may_be_controller(each.node)
        }

    def _check_settings(self, listeners: set[str]) -> None:
        self._unfit, self._values = None, {}
        for name in sorted(filter(self._has_parameters, listeners)):
            parameters = self._parameters[name]
            wrong = next(
                settings.wrong_settings(self._arm, self._key, name, parameters.values), None
            )
            # A controller can be loaded anew between two looks, with other settings.
            parameters.ask(tuple(parameters.values))
            waited_s = time.monotonic() - self._first_seen_s[name]
            if wrong:
                self._unfit = f"{wrong.text} {wrong.cure.removesuffix('.')}"
            elif not parameters.answered and (name == self._name or waited_s < _STRANGER_ANSWERS_S):
                self._unfit = self._unfit or f"{name} has not yet said what its parameters are"
            self._values |= parameters.values

    def _has_parameters(self, name: str) -> bool:
        if name not in self._parameters:
            if not self._graph.serves(name, f"{name}/get_parameters"):
                return False
            self._parameters[name] = ControllerParameters(self._node, name)
            self._first_seen_s[name] = time.monotonic()
        return True

    def _on_goals(self, message: GoalStatusArray) -> None:
        self._goal = any(each.status in _UNDER_WAY for each in message.status_list)
        self._goal_unreported |= self._goal
        self._goal_servers = self._find_goal_servers()

    def _find_goal_servers(self) -> set[tuple[int, ...]]:
        return {each.gid for each in self._graph.publishers(self._goal_topic)}

    def _read(self, message: Any) -> None:
        names, reference = list(message.joint_names), message.reference
        if not set(self._arm.joints) <= set(names) or len(reference.positions) != len(names):
            return
        velocities = reference.velocities or [0.0] * len(names)
        order = [names.index(joint) for joint in self._arm.joints]
        # A controller that is older than the message's field leaves it at zero.
        scales = settings.SCALES_TIME in self._values
        self._on_state(
            ControllerState(
                nanoseconds(message.header.stamp),
                np.array([reference.positions, velocities])[:, order],
                getattr(message, "speed_scaling_factor", None) if scales else None,
            )
        )
