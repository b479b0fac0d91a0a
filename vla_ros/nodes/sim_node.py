"""The executable `sim_node`. The node itself is in sim/node.py."""

import argparse
import sys

from rclpy.utilities import remove_ros_args

from vla_ros.launching.isolation import (
    announcement,
    claim_domain,
    isolate_this_process,
    mark_isolated,
)
from vla_ros.nodes.common.middleware import NO_IMAGES
from vla_ros.nodes.common.runtime import Stopped, run_node, spin
from vla_ros.nodes.sim.node import SimNode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--domain-id", type=int, help="default: a free one")
    domain = parser.parse_args(remove_ros_args(sys.argv)[1:]).domain_id
    # Done here too, so that it holds however the node is started.
    if domain is None:
        domain = claim_domain()
        print(announcement(domain), file=sys.stderr)
    isolate_this_process(domain)

    def body(stopped: Stopped) -> None:
        node = SimNode()
        mark_isolated(domain, node.get_namespace())
        spin(node, node.config.executor, lambda: stopped() or node.finished)

    run_node("sim_node", body, NO_IMAGES)


if __name__ == "__main__":
    main()
