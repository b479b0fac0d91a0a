"""Finds out who takes one arm's commands, and what it does with them."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus, GoalStatusArray
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_action_status_default

from vla_ros.config import ArmSetup
from vla_ros.messages.controller_inputs import COMMAND_TYPES
from vla_ros.messages.inputs import nanoseconds
from vla_ros.messages.standard import Message
from vla_ros.motion.controller import admittance, settings
from vla_ros.motion.controller.output import ControllerReport
from vla_ros.motion.controller.state import ControllerState
from vla_ros.nodes.common.controller_parameters import ControllerParameters
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import every
from vla_ros.nodes.motion.admittance_watch import AdmittanceWatch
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

    Where that topic is remapped, as on a ROBOTIS follower, it is the one listener that has joints.

    Args:
        node: Its `poll` delivers the controller's state.
        setup: The arm and its gripper.
        managers: Those of all arms.
        on_state: Is given the newest state.
        is_connected: Says whether our publisher has matched all that listen to it.
        on_admittance: Is told of each status of an admittance controller that is read.
    """

    def __init__(
        self,
        node: PollingNode,
        setup: ArmSetup,
        managers: ControllerManagers,
        on_state: Callable[[ControllerState], None],
        is_connected: Callable[[], bool],
        on_admittance: Callable[[Message], None] = lambda message: None,
    ) -> None:
        self._is_connected, self._connected = is_connected, False
        self._node, self._setup, self._arm = node, setup, setup.arm
        self._graph = GraphReader(node)
        self._managers, self._on_state = managers, on_state
        self._topic = node.resolve_topic_name(setup.arm.command_topic)
        self._name = self._name_by_topic = self._topic.rpartition("/")[0]
        self._gripper = gripper = None if setup.shares_controller else setup.gripper
        self._gripper_topic = self._gripper_name = ""
        if gripper is not None:
            output = node.resolve_topic_name(gripper.command_topic or gripper.action)
            self._gripper_topic = output if gripper.command_topic else ""
            self._gripper_name = output.rpartition("/")[0]
        self._parameters: dict[str, ControllerParameters] = {}
        self._first_seen_s: dict[str, float] = {}
        self._listeners_before: set[str] = set()
        self._values: dict[str, Any] = {}
        self._has_state = self._goal = False
        self._unheard: str | None = _nobody_on(self._topic)
        self._gripper_unheard = _nobody_on(self._gripper_topic) if self._gripper_topic else None
        self._unfit: str | None = None
        self._simulated_time = bool(node.get_parameter("use_sim_time").value)
        self._goal_unreported = False
        self._goal_servers: set[tuple[int, ...]] = set()
        self._admittance = None
        if topic := setup.arm.admittance_topic:
            self._admittance = AdmittanceWatch(node, setup, topic, on_admittance)
        self._watch_goals()
        every(node, _LOOK_PERIOD_S, self.look)

    def report(self) -> ControllerReport:
        gripper_absent = None
        if self._gripper is not None:
            gripper_absent = self._gripper_unheard or self._inactivity(self._gripper_name)
        goal, self._goal_unreported = self._goal or self._goal_unreported, False
        unconnected = (
            None if self._connected else f"{self._name or self._topic} is not connected yet"
        )
        offset = unbounded = None
        if self._admittance:
            self._admittance.read()
            offset, unbounded = self._admittance.offset, self._admittance.problem()
        return ControllerReport(
            absent=self._unheard or self._inactivity(self._name),
            gripper_absent=gripper_absent,
            unfit=self._unfit or self._gripper_left_out() or unconnected or unbounded,
            goal=goal,
            publishes_state=self._has_state,
            rate_hz=self._values.get(settings.RATE) or None,
            simulated_time=self._simulated_time,
            offset=offset,
        )

    def look(self) -> None:
        node, prefix = self._node, self._setup.key_prefix
        listeners, self._unheard = self._listeners(
            self._topic, self._arm.controller, f"{prefix}arm"
        )
        self._find_remapped(listeners)
        self._check_settings({self._name} if self._name in listeners else listeners)
        if self._admittance:
            self._admittance.look()
        # An onlooker that was discovered first may have passed for the controller until now.
        if self._name in listeners - self._listeners_before:
            self._connected = False
        self._listeners_before = listeners
        # It lasts while the controller does: an onlooker that joins later must not stop the arm.
        self._connected = bool(listeners) and (
            self._connected or (self._managers.all_heard() and self._is_connected())
        )
        if self._gripper is not None and self._gripper_topic:
            _, self._gripper_unheard = self._listeners(
                self._gripper_topic, self._gripper.controller, f"{prefix}gripper"
            )
        # A controller that was killed in a goal never ends it. Its successor is another server.
        if self._goal and not self._goal_servers <= self._find_goal_servers():
            self._goal = False
        state_topic = f"{self._name}/controller_state"
        if self._arm.takes_positions or StateMessage is None or self._has_state:
            return
        if self._graph.publisher_count(state_topic):
            self._has_state = True
            newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
            node.polled += (
                node.create_subscription(StateMessage, state_topic, self._read, newest),
            )

    def _watch_goals(self) -> None:
        self._goal_topic = f"{self._name}/follow_joint_trajectory/_action/status"
        if not self._arm.takes_positions:
            qos = qos_profile_action_status_default
            self._node.create_subscription(GoalStatusArray, self._goal_topic, self._on_goals, qos)

    def _find_remapped(self, listeners: set[str]) -> None:
        asked = listeners & self._parameters.keys()
        controllers = [name for name in asked if "joints" in self._parameters[name].values]
        if self._name_by_topic in listeners:
            controllers = [self._name_by_topic]
        if len(controllers) == 1 and controllers != [self._name] and not self._has_state:
            (self._name,), self._connected = controllers, False
            self._watch_goals()

    def _gripper_left_out(self) -> str | None:
        """The Piper closes its gripper on a command without one, so not even `home` may send it."""
        if self._arm.controller != "joint_state" or not self._gripper_unheard:
            return None
        return (
            f"{self._gripper_unheard}. If the gripper takes its commands with the arm's, set "
            f"{self._setup.key_prefix}gripper.command_topic to {self._arm.command_topic}"
        )

    def _inactivity(self, name: str) -> str | None:
        if self._managers.is_inactive(name):
            return f"{name} is not active. Activate it; {settings.LIST_CONTROLLERS}"
        return None

    def _listeners(self, topic: str, controller: str, key: str) -> tuple[set[str], str | None]:
        """Return the nodes that would take the commands of the config's section `key`.

        If there are none, also say why.
        """
        # Until discovery has named a subscription's node, it may be any onlooker's.
        others = [
            each
            for each in self._graph.subscribers(topic)
            if each.node_is_known and settings.may_be_controller(each.node)
        ]
        ours = COMMAND_TYPES[controller]
        if listeners := {each.node for each in others if each.type == ours}:
            return listeners, None
        if not others:
            return listeners, _nobody_on(topic)
        return listeners, settings.wrong_type(
            key, others[0].node, topic, others[0].type, ours
        ).sentence

    def _check_settings(self, listeners: set[str]) -> None:
        self._unfit, self._values = None, {}
        for name in sorted(filter(self._has_parameters, listeners)):
            parameters = self._parameters[name]
            wrong = next(settings.wrong_settings(self._setup, name, parameters.values), None)
            if parameters.answered:
                wrong = wrong or self._wrong_chain(name, parameters.values)
            # A controller can be loaded anew between two looks, with other settings.
            parameters.ask(tuple(parameters.values))
            waited_s = time.monotonic() - self._first_seen_s[name]
            if wrong:
                self._unfit = wrong.sentence
            elif not parameters.answered and (name == self._name or waited_s < _STRANGER_ANSWERS_S):
                self._unfit = self._unfit or f"{name} has not yet said what its parameters are"
            self._values |= parameters.values

    def _wrong_chain(self, name: str, values: dict[str, Any]) -> settings.WrongSetting | None:
        topic = admittance.chained_status_topic(name, values)
        types = [each.type for each in self._graph.publishers(topic)] if topic else []
        return admittance.wrong_chain(self._setup, name, values, admittance.STATUS in types)

    def _has_parameters(self, name: str) -> bool:
        if name not in self._parameters:
            if not self._graph.serves(name, f"{name}/get_parameters"):
                return False
            self._parameters[name] = ControllerParameters(
                self._node, name, settings.parameters_for(self._setup)
            )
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
        setup, grip = self._setup, None
        if not set(setup.command_joints) <= set(names) or len(reference.positions) != len(names):
            return
        if setup.gripper and setup.shares_controller:
            grip = float(reference.positions[names.index(setup.gripper.joint)])
        velocities = reference.velocities or [0.0] * len(names)
        order = [names.index(joint) for joint in self._arm.joints]
        # A controller that is older than the message's field leaves it at zero.
        scales = settings.SCALES_TIME in self._values
        self._on_state(
            ControllerState(
                nanoseconds(message.header.stamp),
                np.array([reference.positions, velocities])[:, order],
                getattr(message, "speed_scaling_factor", None) if scales else None,
                grip,
            )
        )


def _nobody_on(topic: str) -> str:
    return f"no controller listens on {topic}. {settings.LIST_CONTROLLERS}"
