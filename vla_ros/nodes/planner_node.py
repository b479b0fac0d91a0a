"""The executable `planner_node`. The node itself is in planner/node.py."""

import os
import sys

from vla_ros.nodes.common.runtime import Stopped, run_node, spin
from vla_ros.nodes.planner.node import NICENESS, PlannerNode


def main() -> None:
    os.nice(NICENESS)  # the control loop comes first; threads inherit this

    def body(stopped: Stopped) -> None:
        node = PlannerNode()
        spin(node, node.config.executor, stopped)
        node.withdraw()

    run_node("planner_node", body)
    sys.stdout.flush()
    os._exit(0)  # Python would wait for a decision that nobody wants


if __name__ == "__main__":
    main()
