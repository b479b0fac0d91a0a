"""Rules on who publishes and who listens, which only a live robot can show."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from vla_ros import names
from vla_ros.config import ArmSetup, Config
from vla_ros.config.arm import Arm, Gripper
from vla_ros.diagnostics.findings import Finding
from vla_ros.doctor.admittance import admittance_findings
from vla_ros.doctor.inputs import inputs_of
from vla_ros.errors import suggest
from vla_ros.messages.controller_inputs import COMMAND_TYPES
from vla_ros.motion.controller import admittance
from vla_ros.motion.controller.settings import (
    FROM_COMMAND,
    LIST_CONTROLLERS,
    RATE,
    may_be_controller,
    wrong_settings,
    wrong_type,
)

_GRIPPER_ACTIONS = (
    "control_msgs/action/GripperCommand",
    "control_msgs/action/ParallelGripperCommand",
)
# An action's server shows in the graph as the publisher of its feedback.
_FEEDBACK = "/_action/feedback"
_FEEDBACK_TYPE = "_FeedbackMessage"
_LIST = f"{LIST_CONTROLLERS}."


@dataclass(frozen=True)
class Peer:
    """A publisher or a subscription.

    Attributes:
        mismatch: Why its QoS cannot meet our nodes'.
        no_lifespan: Whether it is known to take a message however old that is.
    """

    node: str
    type: str
    mismatch: str = ""
    no_lifespan: bool = False


@dataclass
class Graph:
    """Who publishes and who listens, by the topics' full names.

    Attributes:
        parameters: Those that each controller gave, of the settings that matter.
        inactive: The command topics whose controller publishes no state.
        speed_scaling: The last percentage on each of the config's topics for it.
        has_control_msgs: Whether this Python can call a gripper's action, and read an admittance
            controller's status.
    """

    publishers: dict[str, list[Peer]] = field(default_factory=dict)
    subscribers: dict[str, list[Peer]] = field(default_factory=dict)
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    inactive: set[str] = field(default_factory=set)
    speed_scaling: dict[str, float] = field(default_factory=dict)
    has_control_msgs: bool = True

    def listeners(self, topic: str) -> list[Peer]:
        """Return the subscriptions that may be a controller's."""
        peers = self.subscribers.get(topic, [])
        return [peer for peer in peers if may_be_controller(peer.node)]


def connections(config: Config, graph: Graph) -> Iterator[Finding]:
    """Yield what is wrong with the inputs' publishers, and with the controllers."""
    joint_topics = {stream.topic for stream in config.joint_states.values()}
    for entry in inputs_of(config):
        nodes = [peer.node for peer in graph.publishers.get(entry.topic, [])]
        if len(nodes) > 1 and entry.topic not in joint_topics:
            text = f"{entry.topic} has {len(nodes)} publishers: {', '.join(nodes)}."
            yield Finding(
                "topic", text, "Their messages would be mixed. Stop or remap all but one."
            )
    for topic, peers in graph.publishers.items():
        for peer in (peer for peer in peers if peer.mismatch):
            text = f"{peer.node} publishes {topic} with a QoS that the nodes cannot receive."
            wanted = (
                "reliable" if topic.endswith(names.INSTRUCTION) else "reliable, transient local"
            )
            yield Finding("qos", f"{text} {peer.mismatch}", f"Make that publisher {wanted}.")
    for setup in config.robot:
        section = setup.key_prefix
        found = [*_arm(setup, graph)]
        if setup.gripper and not setup.shares_controller:
            found += _gripper(setup.gripper, f"{section}gripper", graph)
        yield from found


def _arm(setup: ArmSetup, graph: Graph) -> Iterator[Finding]:
    arm, key = setup.arm, f"{setup.key_prefix}arm"
    topic, kind = arm.command_topic, COMMAND_TYPES[arm.controller]
    if unheard := _unheard(topic, kind, key, graph):
        yield unheard
    elif topic in graph.inactive:
        text = f"The controller on {topic} is not active, so it would drop every command."
        cure = f"Activate it, or set {key}.command_topic to the active one's. {_LIST}"
        yield Finding("controller", text, cure)
    else:
        answers = {e.node: graph.parameters.get(e.node, {}) for e in graph.listeners(topic)}
        node, parameters = max(answers.items(), key=lambda pair: len(pair[1]))
        yield from _settings(setup, node, parameters)
        types = {name: [peer.type for peer in peers] for name, peers in graph.publishers.items()}
        yield from admittance_findings(setup, node, graph.parameters, types)
        if (
            admittance.STATUS in types.get(arm.admittance_topic or "", ())
            and not graph.has_control_msgs
        ):
            text = f"{arm.admittance_topic} needs control_msgs, which this Python lacks."
            yield Finding("controller", text, "Source a ROS 2 distribution that has it.")
        yield from _late_commands(arm, graph)
    senders = {peer.node for peer in graph.publishers.get(topic, [])}
    if others := sorted(node for node in senders if not node.endswith("/motion_node")):
        text = f"{', '.join(others)} can also command the arm on {topic}."
        cure = "Any command of its while the policy runs stops the policy."
        yield Finding("controller", text, cure, note=True)
    if scaling := arm.speed_scaling_topic:
        percent = graph.speed_scaling.get(scaling)
        if percent is None:
            cure = f"Activate its broadcaster, or remove {key}.speed_scaling_topic."
            yield Finding("controller", f"No speed scaling came on {scaling}.", cure)
        elif not percent > 0:
            text = f"{scaling} is {percent:g}%: the robot is paused or stopped."
            yield Finding("controller", text, "Start its program, and raise the speed slider.")
        elif percent <= 1:
            text = f"{scaling} is {percent:g}, which is read as {percent:g}%."
            cure = "Raise the speed slider or, if that is a fraction, publish it in per cent."
            yield Finding("controller", text, cure)
        elif percent < 100 and arm.controller == "trajectory":
            text = f"{scaling} is {percent:g}%, so the arm will come to rest after each plan."
            cure = f"For a slow and fluent arm, set the slider to 100% and lower {key}.limit_scale."
            yield Finding("controller", text, cure, note=True)


def _late_commands(arm: Arm, graph: Graph) -> Iterator[Finding]:
    """The cure suits only ros2_control's own controllers. They are those that state a rate."""
    for peer in graph.listeners(arm.command_topic) if arm.controller == "trajectory" else ():
        if peer.no_lifespan and RATE in graph.parameters.get(peer.node, {}):
            text = (
                f"The subscription of {peer.node} has no lifespan, so it takes a command however "
                "late that comes, and its output would then step."
            )
            cure = (
                "With Fast DDS, start its controller manager with the profiles in "
                "config/controllers/fastdds_late_commands.xml."
            )
            yield Finding("controller", text, cure, note=True)


def _settings(setup: ArmSetup, node: str, parameters: dict[str, Any]) -> Iterator[Finding]:
    for wrong in wrong_settings(setup, node, parameters):
        yield Finding(wrong.kind, wrong.text, wrong.cure)
    if setup.arm.controller == "forward" and "joints" not in parameters:
        cure = f"See that it lists its joints as {setup.key_prefix}arm.joints does."
        if setup.shares_controller:
            cure = f"See that it lists its joints as {', '.join(setup.command_joints)}."
        yield Finding("controller", f"{node} did not say its joints' order.", cure, note=True)
    elif not setup.arm.takes_positions and not parameters.keys() & FROM_COMMAND:
        text = f"{node} did not say whether it starts each trajectory from the last command."
        cure = f"See that it has {FROM_COMMAND[0]} (on Humble, {FROM_COMMAND[1]}) set."
        yield Finding("controller", text, cure, note=True)


def _gripper(gripper: Gripper, key: str, graph: Graph) -> Iterator[Finding]:
    if gripper.command_topic:
        kind = COMMAND_TYPES[gripper.controller]
        if unheard := _unheard(gripper.command_topic, kind, key, graph):
            yield unheard
        return
    served = {
        topic.removesuffix(_FEEDBACK): peers[0].type.removesuffix(_FEEDBACK_TYPE)
        for topic, peers in graph.publishers.items()
        if topic.endswith(_FEEDBACK)
    }
    action = gripper.action or ""
    alike = [name for name, kind in served.items() if kind in _GRIPPER_ACTIONS]
    if action not in alike:
        text = f"Nothing serves the gripper's action {action}."
        if action in served:
            text = f"{action} is a {served[action]}; it must be {' or '.join(_GRIPPER_ACTIONS)}."
        cure = f"{suggest(action, alike)} Set {key}.action." if alike else "Start its controller."
        yield Finding("gripper", text, cure)
    if not graph.has_control_msgs:
        text = f"The action {action} needs control_msgs, which this Python lacks."
        cure = f"Source a ROS 2 distribution that has it, or use {key}.command_topic."
        yield Finding("gripper", text, cure)


def _unheard(topic: str, kind: str, key: str, graph: Graph) -> Finding | None:
    """Say why commands of the type `kind` would reach no controller, if they would not."""
    peers = graph.listeners(topic)
    typed = [peer for peer in peers if peer.type == kind]
    if any(not peer.mismatch for peer in typed):
        return None
    if typed:
        text = f"{typed[0].node} listens on {topic} with a QoS that motion_node does not offer."
        cure = "Make that subscription volatile, with no deadline and automatic liveliness."
        return Finding("qos", f"{text} {typed[0].mismatch}", cure)
    check: Any = "gripper" if key.endswith("gripper") else "controller"
    if peers:
        wrong = wrong_type(key, peers[0].node, topic, peers[0].type, kind)
        return Finding(check, wrong.text, wrong.cure)
    alike = [t for t in graph.subscribers if kind in (peer.type for peer in graph.listeners(t))]
    alike = [other for other in alike if "/vla/" not in other]
    cure = f"{suggest(topic, alike)} Set {key}.command_topic." if alike else f"Start it. {_LIST}"
    return Finding(check, f"No controller listens on {topic}.", cure)
