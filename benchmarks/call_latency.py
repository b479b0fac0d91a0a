"""How long a stop typed in a terminal takes: `vla-ros call stop`, beside a plain rclpy client.

Each is timed beside the simulated cell, from the start of its process until it prints the reply.
"""

import argparse
import statistics
import subprocess
import sys
import time

from vla_ros.launching.description import describe
from vla_ros.launching.processes import running

# The usual way: wait for the service, then until the server can reply, and then call it.
PLAIN_CLIENT = """
import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future
from std_msgs.msg import String
from std_srvs.srv import Trigger

rclpy.init(args=[])
node = rclpy.create_node("plain_client")
client = node.create_client(Trigger, "/vla/stop")
assert client.wait_for_service(60.0)
state = Future()
latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_subscription(String, "/vla/state", state.set_result, latched)
rclpy.spin_until_future_complete(node, state, timeout_sec=2.0)
call = client.call_async(Trigger.Request())
rclpy.spin_until_future_complete(node, call, timeout_sec=10.0)
print("Accepted" if call.result() else "No reply", flush=True)
rclpy.try_shutdown()
"""
CLIENTS = {
    "vla-ros call stop": ["-m", "vla_ros.cli", "call", "stop", "--timeout-s", "60"],
    "plain rclpy client": ["-c", PLAIN_CLIENT],
}


def seconds_to_reply(arguments: list[str], environment: dict[str, str]) -> float | None:
    """Return None if no reply came."""
    command, started_s = [sys.executable, *arguments], time.monotonic()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as client:
        accepted = client.stdout.readline().startswith("Accepted")
        return time.monotonic() - started_s if accepted else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=20, help="by each client, in turn")
    calls = parser.parse_args().calls
    cell = describe("ur5e_sim", {"simulation.episodes": 0}, log_level="warn")
    times: dict[str, list[float | None]] = {name: [] for name in CLIENTS}
    with running(cell):
        time.sleep(15)  # for the model to load
        for _ in range(calls):
            for name, arguments in CLIENTS.items():
                times[name].append(seconds_to_reply(arguments, cell.environment))
    for name, own in times.items():
        answered = [seconds for seconds in own if seconds is not None]
        print(
            f"{name}: {len(answered)} of {calls} answered; fastest {min(answered):.2f} s, "
            f"median {statistics.median(answered):.2f} s, slowest {max(answered):.2f} s"
        )


if __name__ == "__main__":
    main()
