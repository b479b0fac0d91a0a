"""The processes of a replay, with `ros2 bag play` or with our own player."""

import sys
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from vla_ros import names
from vla_ros.launching.description import (
    Description,
    Overrides,
    given,
    node_command,
    node_environment,
    own_nodes,
)
from vla_ros.launching.isolation import checked_domain, claim_domain, isolated
from vla_ros.names import absolute
from vla_ros.parameter_file import find_config, read_parameters

PLAYER = "player_node"
PAUSE, RESUME = "/vla/replay/pause", "/vla/replay/resume"
CLOCK = "/clock"
CLOCK_HZ = 250
INSTRUCTION = f"/{names.INSTRUCTION}"

_ROSBAG2 = "rosbag2_player"
_INPUT_KEYS = (
    "cameras.*.topic",
    "joint_states.*.topic",
    "force.topic",
    "second_force.topic",
    "planner.values.*.topic",
)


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
) -> Replay:
    """Describe a dry run on a bag's clock, isolated whatever the config and `overrides` say."""
    path = find_config(config)
    settings: Overrides = {**overrides, "config": str(path), "sim": False, "dry_run": True}
    domain = claim_domain() if domain_id is None else checked_domain(domain_id)
    in_domain = ["--domain-id", str(domain)]
    bag_path = str(bag.absolute())  # so that no name can pass for an option
    looping = ["--loop"] if loop else []

    commands = {
        name: node_command(python, name, [], {**settings, "use_sim_time": True})
        for name in own_nodes([*read_parameters(path), *given(overrides)])
    }
    if rosbag2:
        topics = _input_topics(path) + ([] if "instruction" in given(overrides) else [INSTRUCTION])
        # Launch gives its processes no terminal.
        flags = [
            "--clock",
            str(CLOCK_HZ),
            "--disable-keyboard-controls",
            "--start-paused",
            *looping,
        ]
        commands[_ROSBAG2] = ["ros2", "bag", "play", bag_path, *flags, "--topics", *topics]
    else:
        own = [bag_path, *in_domain, "--supervised", *looping]
        commands[PLAYER] = node_command(python, PLAYER, own, settings)
    resume = ["--resume", f"/{_ROSBAG2}/resume" if rosbag2 else RESUME]
    commands["replay_node"] = node_command(python, "replay_node", [*in_domain, *resume], settings)

    listen = [] if domain_id is None else ["--listen"]
    check = node_command(python, "replay_check", [bag_path, *in_domain, *listen], settings)
    nodes = Description(commands, isolated(node_environment(), domain), domain)
    return Replay(check, nodes, domain)


def _input_topics(config: Path) -> list[str]:
    topics = (
        absolute(str(value))
        for key, value in read_parameters(config).items()
        if any(fnmatch(key, pattern) for pattern in _INPUT_KEYS)
    )
    return list(dict.fromkeys(topics))
