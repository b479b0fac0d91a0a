"""Checks a replay before it starts, for the launch file, whose own Python cannot read bags."""

import argparse
from pathlib import Path

from rclpy.node import Node

from vla_ros.launching.isolation import isolate_this_process
from vla_ros.nodes.common.parameters import read_config
from vla_ros.nodes.common.runtime import Stopped, own_arguments, run_node
from vla_ros.nodes.replay.checks import check_replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path)
    parser.add_argument("--domain-id", type=int, required=True)
    parser.add_argument("--listen", action="store_true", help="look for a robot in the domain")
    parser.add_argument("--rosbag2", action="store_true", help="`ros2 bag play` is the player")
    arguments = own_arguments(parser)
    isolate_this_process(arguments.domain_id)

    def body(_: Stopped) -> None:
        node = Node("replay_check", automatically_declare_parameters_from_overrides=True)
        check_replay(read_config(node), arguments.bag, arguments.listen, arguments.rosbag2)

    run_node("replay_check", body)


if __name__ == "__main__":
    main()
