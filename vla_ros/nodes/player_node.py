"""The executable `player_node`. The node itself is in replay/player.py."""

import argparse
import signal
import sys
from pathlib import Path

from vla_ros.launching.isolation import announcement, claim_domain, isolate_this_process
from vla_ros.launching.keyboard import TOGGLE_PAUSE, space_bar
from vla_ros.launching.replay import PLAYER
from vla_ros.nodes.common.runtime import Stopped, own_arguments, run_node
from vla_ros.nodes.replay.player import PlayerNode
from vla_ros.recordings.bags import Bag


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path)
    parser.add_argument("--domain-id", type=int, help="default: a free one")
    parser.add_argument("--loop", action="store_true", help="play the bag again and again")
    parser.add_argument("--supervised", action="store_true", help=argparse.SUPPRESS)
    arguments = own_arguments(parser)
    # Done here too, so that it holds however the node is started.
    domain = arguments.domain_id
    if domain is None:
        domain = claim_domain()
        print(announcement(domain, "Replay"), file=sys.stderr)
    isolate_this_process(domain)
    signals: list[bool] = []
    signal.signal(TOGGLE_PAUSE, lambda *_: signals.append(True))

    def body(stopped: Stopped) -> None:
        with Bag(arguments.bag) as bag, space_bar() as pressed:
            node = PlayerNode(bag, arguments.supervised)
            node.play(arguments.loop, stopped, lambda: signals.pop() if signals else pressed())

    run_node(PLAYER, body)


if __name__ == "__main__":
    main()
