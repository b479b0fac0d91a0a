"""Call one of the nodes' services, where there is no `ros2` command.

python examples/call_service.py /vla/start
"""

import argparse
import sys
import time

import rclpy
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future
from std_msgs.msg import String
from std_srvs.srv import Trigger

PATIENCE_S = 10.0
# Short, because a request is acted on even if its reply is lost, and it may be a stop.
DISCOVERY_S = 2.0


def wait_until_discovered(node: Node, service: str) -> None:
    """Wait for the server to discover the node's client, or its reply would be lost.

    It discovers the node's readers in order, so the message for a later subscription is proof.
    """
    namespace = service.rpartition("/")[0]
    if namespace.rpartition("/")[2] != "vla":
        time.sleep(0.2)  # only motion_node is known to latch a topic
        return
    state = Future()
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(String, f"{namespace}/state", state.set_result, latched)
    rclpy.spin_until_future_complete(node, state, timeout_sec=DISCOVERY_S)


def main() -> None:
    parser = argparse.ArgumentParser(description="Call a std_srvs/Trigger service.")
    parser.add_argument("service", help="such as /vla/start, /vla/stop or /vla/reset")
    service = parser.parse_args().service
    rclpy.init(args=[])
    try:
        node = rclpy.create_node("call_service")
        client = node.create_client(Trigger, service)
        if not client.wait_for_service(PATIENCE_S):
            sys.exit(f"Nothing serves {service}. Are the nodes running, in this ROS_DOMAIN_ID?")
        wait_until_discovered(node, service)
        call = client.call_async(Trigger.Request())
        rclpy.spin_until_future_complete(node, call, timeout_sec=PATIENCE_S)
    finally:
        rclpy.try_shutdown()
    reply = call.result()
    if reply is None:
        sys.exit(f"{service} did not answer in {PATIENCE_S:g} s, but may have acted.")
    if not reply.success:
        sys.exit(f"Refused: {reply.message}")
    print(f"Accepted: {reply.message}")


if __name__ == "__main__":
    main()
