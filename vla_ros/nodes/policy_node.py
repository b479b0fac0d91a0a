"""The executable `policy_node`. The node itself is in policy/node.py."""

import os
import sys
import threading

from rclpy.lifecycle import TransitionCallbackReturn

from vla_ros.errors import VlaRosError
from vla_ros.nodes.common.runtime import Stopped, run_node, spin
from vla_ros.nodes.common.subscriptions import Filters
from vla_ros.nodes.policy.node import LOADER_THREAD, PolicyNode


def main(filters: Filters | None = None) -> None:
    """Run the node. `filters` puts message_filters of your own before the synchroniser."""

    def body(stopped: Stopped) -> None:
        node = PolicyNode(filters, stopped)
        if node.config.autostart:
            for transition in (node.trigger_configure, node.trigger_activate):
                if transition() != TransitionCallbackReturn.SUCCESS:
                    raise VlaRosError("cannot start, for the reason above.")
        spin(node, node.config.executor, stopped)
        node.stop_inferring()
        node.fault_frames.close()

    run_node("policy_node", body)
    if any(thread.name == LOADER_THREAD for thread in threading.enumerate()):
        # Python's own shutdown aborts the process if a daemon thread is inside torch.
        sys.stdout.flush()
        os._exit(0)


if __name__ == "__main__":
    main()
