"""Call one of the nodes' services, where there is no `ros2` command.

python examples/call_service.py /vla/start
"""

import argparse
import sys
import time

import rclpy
from std_srvs.srv import Trigger

PATIENCE_S = 10.0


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
        time.sleep(0.2)  # the server must discover this client too, or its reply is lost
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
