"""What must hold for a replay: the bag has the config's inputs, and no robot is in the domain."""

import sys
import time
from pathlib import Path

from rclpy.node import Node

from vla_ros import names
from vla_ros.config import Config
from vla_ros.config.namespaces import likeliest_namespaces
from vla_ros.errors import RecordingError, VlaRosError, suggest
from vla_ros.messages.inputs import accepts, input_types
from vla_ros.messages.standard import STRING
from vla_ros.nodes.common.graph import GraphReader
from vla_ros.recordings.bags import Bag
from vla_ros.recordings.recorded_robot import use_robots_clock

# Time to discover a robot before anything is published.
_LISTEN_S = 3.5
_LOOK_PERIOD_S = 0.1


def playable_topics(config: Config, bag: Bag) -> dict[str, str]:
    """Return the type of each input, and of the instruction if the bag has one."""
    held = {topic.name: topic.type for topic in bag.topics if topic.count}
    if (found := likeliest_namespaces(config, held)) != [config.namespace]:
        raise RecordingError(
            f"The bag was recorded in {' and '.join(found)}. Give that as --namespace, or as "
            "namespace:= in a launch."
        )
    wanted, problems = input_types(config), []
    for name, kinds in wanted.items():
        if name not in held:
            alike = [t for t, kind in held.items() if accepts(kinds, kind) and t not in wanted]
            lack = f"It has no spare {' or '.join(kinds) or 'sensor'} topic."
            hint = suggest(name, alike) if alike else lack
            problems.append(f"The bag has no message on {name}. {hint}")
        elif not accepts(kinds, held[name]):
            problems.append(f"{name} has the type {held[name]}; it must be {' or '.join(kinds)}.")
    values = [s.topic for s in config.planner.values.values()] if config.planner else []
    problems += [
        f"The bag has no message on {name}, which the planner needs; `ros2 bag record` keeps it."
        for name in values
        if name not in held
    ]
    if problems:
        cure = "Give a config that names the bag's topics; `vla-ros inspect` lists them."
        raise RecordingError("\n".join([*problems, cure]))
    instruction_topic = config.full_name(names.INSTRUCTION)
    instruction = [instruction_topic] if held.get(instruction_topic) == STRING else []
    return {name: held[name] for name in [*wanted, *values, *instruction]}


def show_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)


def refuse_drivers(node: Node, config: Config, players: int) -> None:
    """Raise if more than `players` publish an input, anything sends commands or a gripper is up."""
    graph = GraphReader(node)
    allowed = dict.fromkeys(input_types(config), players) | dict.fromkeys(config.command_topics, 0)
    for topic, count in allowed.items():
        if graph.publisher_count(topic) > count:
            raise _robot_found(f"something else publishes {topic}")
    for action in config.gripper_actions:
        if graph.action_servers(action):
            raise _robot_found(f"something serves {action}")


def listen_for_robot(node: Node, config: Config, players: int) -> None:
    """Watch the domain for as long as discovery may take, and raise if a robot shows."""
    deadline_s = time.monotonic() + _LISTEN_S
    while time.monotonic() < deadline_s:
        time.sleep(_LOOK_PERIOD_S)
        refuse_drivers(node, config, players)
        for topic in filter(GraphReader(node).subscriber_count, config.command_topics):
            raise _robot_found(f"something listens to {topic}")


def check_replay(config: Config, path: Path, listen: bool, rosbag2: bool = False) -> None:
    """Show the bag's warnings, and raise if it cannot be replayed. Needs an isolated context.

    Args:
        config: The robot that was recorded, in the namespace that it was recorded in.
        path: The bag.
        listen: Whether to look for a robot in the domain, as is needed in one that the user chose.
        rosbag2: Whether `ros2 bag play` is to be the player.
    """
    with Bag(path) as bag:
        use_robots_clock(bag, config)
        if rosbag2 and bag.clock:
            raise RecordingError(
                "The bag's stamps are simulated time, but `ros2 bag play` would go by its log "
                "times, which are the wall's. Replay it with `vla-ros run --bag`."
            )
        show_warnings(bag.warnings)
        instruction_topic = config.full_name(names.INSTRUCTION)
        if instruction_topic not in playable_topics(config, bag) and not config.instruction.strip():
            raise RecordingError(
                f"The bag has no message on {instruction_topic}, and the policy needs an "
                "instruction. Give one with --instruction, or instruction:= in a launch."
            )
    if listen:
        node = Node("replay_listener", use_global_arguments=False)
        listen_for_robot(node, config, players=0)
        node.destroy_node()


def _robot_found(sign: str) -> VlaRosError:
    return VlaRosError(
        f"{sign} in this ROS domain, and it may be a real robot. Leave out the domain, and a free "
        "one is picked."
    )
