"""Two simulated robots pick at the same time, in two namespaces of one ROS domain.

The left one runs on simulated time, and is the clock. The right one runs on real time.
"""

import argparse
import time
from contextlib import ExitStack
from functools import partial

from rclpy.node import Node
from std_msgs.msg import String

from vla_ros import names
from vla_ros.launching.description import describe
from vla_ros.launching.isolation import claim_domain, isolate_this_process
from vla_ros.launching.processes import running
from vla_ros.nodes.common.runtime import latched, ros_context, spin
from vla_ros.sim.judging import EpisodeReport


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=3, help="for each robot, at least")
    parser.add_argument("--real-time-factor", type=float, default=0.5, help="0 for real time")
    parser.add_argument("--controller", default="imitation", help="or ros2_control")
    arguments = parser.parse_args()
    factor = arguments.real_time_factor
    simulated = {"use_sim_time": True, "simulation.real_time_factor": factor} if factor else {}
    robots = {"/left": simulated, "/right": {"simulation.seed": 1}}
    results: dict[str, list[str]] = {namespace: [] for namespace in robots}
    started_s = time.monotonic()

    def on_report(namespace: str, message: String) -> None:
        outcome = EpisodeReport.model_validate_json(message.data).outcome
        results[namespace].append(outcome.result)
        print(f"{time.monotonic() - started_s:6.1f} s  {namespace:6} {outcome}", flush=True)

    domain = claim_domain()
    isolate_this_process(domain)
    with ExitStack() as stack:
        processes = []
        for namespace, own in robots.items():
            settings = {"simulation.controller": arguments.controller, **own}
            robot = describe("ur5e_sim", settings, domain, log_level="warn", namespace=namespace)
            processes += stack.enter_context(running(robot)).values()
        stack.enter_context(ros_context(arguments=[]))
        node = Node("two_robots")
        for namespace in robots:
            topic = names.absolute(names.EPISODE, namespace)
            node.create_subscription(String, topic, partial(on_report, namespace), latched(10))

        def done() -> bool:
            enough = min(map(len, results.values())) >= arguments.episodes
            return enough or any(process.poll() is not None for process in processes)

        spin(node, "auto", done)
    for namespace, own in results.items():
        print(f"{namespace}: {own.count('success')} of {len(own)} succeeded")


if __name__ == "__main__":
    main()
