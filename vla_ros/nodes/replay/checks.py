"""What must hold for a replay: the bag has the config's inputs, and no robot is in the domain."""

import sys
import time
from pathlib import Path

from rclpy.node import Node

from vla_ros import names
from vla_ros.config import Config
from vla_ros.errors import RecordingError, VlaRosError, suggest
from vla_ros.messages.inputs import accepts, input_types
from vla_ros.messages.standard import STRING
from vla_ros.names import absolute
from vla_ros.nodes.motion.gripper import served_types
from vla_ros.recordings.bags import Bag, open_bag

# Time to discover a robot before anything is published.
_LISTEN_S, _LOOK_PERIOD_S = 3.5, 0.1


def playable_topics(config: Config, bag: Bag, namespace: str = "/") -> dict[str, str]:
    """Return the type of each input, and of the instruction if the bag has one."""
    held = {topic.name: topic.type for topic in bag.topics if topic.count}
    wanted, problems = input_types(config), []
    for name, kinds in wanted.items():
        if name not in held:
            alike = [t for t, kind in held.items() if accepts(kinds, kind) and t not in wanted]
            lack = f"It has no spare {' or '.join(kinds) or 'sensor'} topic."
            hint = suggest(name, alike) if alike else lack
            problems.append(f"The bag has no message on {name}. {hint}")
        elif not accepts(kinds, held[name]):
            problems.append(f"{name} has the type {held[name]}; it must be {' or '.join(kinds)}.")
    values = [absolute(s.topic) for s in config.planner.values.values()] if config.planner else []
    problems += [
        f"The bag has no message on {name}, which the planner needs; `ros2 bag record` keeps it."
        for name in values
        if name not in held
    ]
    if problems:
        cure = "Give a config that names the bag's topics; `vla-ros inspect` lists them."
        raise RecordingError("\n".join([*problems, cure]))
    told = absolute(names.INSTRUCTION, namespace)
    instruction = [told] if held.get(told) == STRING else []
    return {name: held[name] for name in [*wanted, *values, *instruction]}


def show_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)


def refuse_drivers(node: Node, config: Config, players: int) -> None:
    """Raise if more than `players` publish an input, anything sends commands or a gripper is up."""
    allowed = dict.fromkeys(input_types(config), players) | dict.fromkeys(_commands(config), 0)
    for topic, count in allowed.items():
        if node.count_publishers(topic) > count:
            raise _company(f"something else publishes {topic}")
    for action in config.gripper_actions:
        if served_types(node, absolute(action)):
            raise _company(f"something serves {action}")


def listen_for_robot(node: Node, config: Config, players: int) -> None:
    """Watch the domain for as long as discovery may take, and raise if a robot shows."""
    deadline_s = time.monotonic() + _LISTEN_S
    while time.monotonic() < deadline_s:
        time.sleep(_LOOK_PERIOD_S)
        refuse_drivers(node, config, players)
        for topic in filter(node.count_subscribers, _commands(config)):
            raise _company(f"something listens to {topic}")


def check_replay(config: Config, path: Path, listen: bool, namespace: str = "/") -> None:
    """Show the bag's warnings, and raise if it cannot be replayed. Needs an isolated context."""
    with open_bag(path) as bag:
        show_warnings(bag.warnings)
        told = absolute(names.INSTRUCTION, namespace)
        if told not in playable_topics(config, bag, namespace) and not config.instruction.strip():
            raise RecordingError(
                f"The bag has no message on {told}, and the policy needs an instruction. "
                "Give one with --instruction, or instruction:= in a launch."
            )
    if listen:
        node = Node("replay_listener", use_global_arguments=False)
        listen_for_robot(node, config, players=0)
        node.destroy_node()


def _commands(config: Config) -> list[str]:
    return config.command_topics


def _company(sign: str) -> VlaRosError:
    return VlaRosError(
        f"{sign} in this ROS domain, and it may be a real robot. Leave out the domain, and a free "
        "one is picked."
    )
