"""The executable `motion_node`. The node itself is in motion/node.py."""

import gc
import sys

from vla_ros.launching.fastdds import Needs
from vla_ros.messages import standard
from vla_ros.nodes.common.runtime import Stopped, run_node, spin
from vla_ros.nodes.motion.console import unblockable_output
from vla_ros.nodes.motion.node import SWITCH_INTERVAL_S, MotionNode


def main() -> None:
    def body(stopped: Stopped) -> None:
        standard.prepare()
        node = MotionNode(stopped)
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        gc.freeze()  # a full collection of all that was imported would hold up a stop
        try:
            spin(node, node.config.executor, stopped)
        finally:
            node.brake_and_leave()

    run_node("motion_node", body, Needs(images=False, prompt_replies=True), unblockable_output)


if __name__ == "__main__":
    main()
