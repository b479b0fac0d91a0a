"""The processes of a replay, with `ros2 bag play` or with our own player."""

import sys
from dataclasses import dataclass
from pathlib import Path

from vla_ros import names
from vla_ros.launching.description import (
    Description,
    Overrides,
    given,
    node_environment,
    node_process,
    own_nodes,
)
from vla_ros.launching.isolation import checked_domain, checked_namespace, claim_domain, isolated
from vla_ros.launching.node_process import NodeProcess
from vla_ros.names import absolute
from vla_ros.parameter_file import find_config, full_topics, read_parameters

PLAYER = "player_node"
# Our player's services, as they are named in the root namespace.
PAUSE = "/vla/replay/pause"
RESUME = "/vla/replay/resume"
# A step of 4 ms is well under motion_node's update period.
CLOCK_HZ = 250

_ROSBAG2 = "rosbag2_player"


@dataclass(frozen=True)
class Replay:
    """`check` is a command that must succeed before any of `nodes` starts."""

    check: list[str]
    nodes: Description
    domain: int


def describe_replay(
    config: str,
    overrides: Overrides,
    bag: Path,
    loop: bool = False,
    domain_id: int | str | None = None,
    python: str = sys.executable,
    rosbag2: bool = False,
    namespace: str = "/",
) -> Replay:
    """Describe a dry run on a bag's clock, isolated whatever the config and `overrides` say.

    Args:
        config: The file of the robot that was recorded, or the name of a shipped one.
        overrides: Laid over the file, by dotted name.
        bag: Its topics are played under the names that they have.
        loop: Whether to play it again and again.
        domain_id: The ROS domain. Without it a free one is claimed.
        python: The interpreter for our own nodes.
        rosbag2: Whether `ros2 bag play` is the player, in place of our own.
        namespace: For the nodes, and so the one that the bag was recorded in.
    """
    path, namespace = find_config(config), checked_namespace(namespace)
    settings: Overrides = {**overrides, "config": str(path), "sim": False, "dry_run": True}
    on_bag_time = {**settings, "use_sim_time": True}
    on_real_time = {**settings, "use_sim_time": False}
    domain = claim_domain() if domain_id is None else checked_domain(domain_id)
    in_domain = ["--domain-id", str(domain)]
    bag_path = str(bag.absolute())  # so that no name can pass for an option
    looping = ["--loop"] if loop else []

    nodes: dict[str, NodeProcess] = {
        name: node_process(python, name, [], on_bag_time)
        for name in own_nodes([*read_parameters(path), *given(overrides)])
    }
    others = {}
    if rosbag2:
        topics = _input_topics(path, namespace)
        if "instruction" not in given(overrides):
            topics.append(absolute(names.INSTRUCTION, namespace))
        # Launch gives its processes no terminal.
        flags = ["--clock", str(CLOCK_HZ), "--disable-keyboard-controls", "--start-paused"]
        others[_ROSBAG2] = ["ros2", "bag", "play", bag_path, *flags, *looping, "--topics", *topics]
        resume = f"/{_ROSBAG2}/resume"
    else:
        own = [bag_path, *in_domain, "--supervised", *looping]
        nodes[PLAYER] = node_process(python, PLAYER, own, on_real_time)
        resume = absolute(RESUME.lstrip("/"), namespace)
    own = [*in_domain, "--resume", resume]
    nodes["replay_node"] = node_process(python, "replay_node", own, on_real_time)

    listen = [] if domain_id is None else ["--listen"]
    own = [bag_path, *in_domain, *listen, *(["--rosbag2"] if rosbag2 else [])]
    check = node_process(python, "replay_check", own, on_real_time)
    commands = {name: node.command(namespace) for name, node in nodes.items()} | others
    environment = isolated(node_environment(), domain)
    description = Description(commands, environment, domain, namespace, nodes)
    return Replay(check.command(namespace), description, domain)


def _input_topics(config: Path, namespace: str) -> list[str]:
    """Every input's key is `topic`. Those of the outputs are `command_topic` and the like."""
    topics = full_topics(read_parameters(config), namespace)
    return list(dict.fromkeys(topic for key, topic in topics.items() if key.endswith(".topic")))
