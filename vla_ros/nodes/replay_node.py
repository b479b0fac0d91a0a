"""The executable `replay_node`. The node itself is in replay/node.py."""

import argparse

from vla_ros.launching.isolation import isolate_this_process, mark_isolated
from vla_ros.nodes.common.middleware import NO_IMAGES
from vla_ros.nodes.common.runtime import Stopped, own_arguments, run_node, spin
from vla_ros.nodes.replay.node import ReplayNode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--domain-id", type=int, required=True)
    parser.add_argument("--resume", required=True, help="the service of the paused player")
    arguments = own_arguments(parser)
    isolate_this_process(arguments.domain_id)

    def body(stopped: Stopped) -> None:
        node = ReplayNode(arguments.resume)
        mark_isolated(arguments.domain_id, node.get_namespace())
        spin(node, node.config.executor, stopped)
        if summary := node.summary():
            print(summary, flush=True)

    run_node("replay_node", body, NO_IMAGES)


if __name__ == "__main__":
    main()
