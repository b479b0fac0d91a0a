"""Time from an observation's last message to the controller's command, beside a two-hop relay.

    python benchmarks/latency.py [--seconds 30]

The load is that of inputs.py, with the shipped profile for large images, so the last message is
the second camera's frame. policy_node and motion_node run as they are launched, with the shipped
contract, ur5e_sim's limits and workspace, and fault bags on: first without collision checking, and
then with it and ten obstacles. A table stands in for the model. The commands swing every joint by
0.1 rad, and the reported joints follow them.

A time runs from just before a frame is published until DDS has the command here. The relay answers
the frames half way between decisions, so that both meet the same machine. Exits with 1 if the
median is over 3 ms above the relay's, or if checking adds over 1 ms to that. For information, the
relay is first timed with no nodes. latency_collisions.py follows, with the same in CPU time.
"""

import argparse
import signal
import subprocess
import sys
import time
from bisect import bisect_right
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import latency_collisions
import numpy as np
from input_load import CONFIG, FOLLOWER, LEAD, MS
from latency_peers import CONTRACT, CYCLE_MS, LAG_NS, RELAYED
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.diagnostics.timing import PROFILE
from vla_ros.launching.description import describe
from vla_ros.launching.isolation import isolate_this_process
from vla_ros.launching.processes import running
from vla_ros.messages.inputs import nanoseconds
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import ros_context
from vla_ros.parameter_file import find_config

HERE = Path(__file__).parent
PEER = [sys.executable, str(HERE / "latency_peers.py")]
LOAD = [sys.executable, str(HERE / "input_load.py")]
HOPS = ("first_hop", "second_hop")
ALLOWED_MS = 3.0
CASES = {
    "vla_ros without collision checking": latency_collisions.UNCHECKED,
    "vla_ros with ten obstacles": latency_collisions.CHECKED,
}
PATIENCE_S, SETTLING_S = 60, 2


class Controller(PollingNode):
    """Never spun. DDS notes when each message left and came, so they can be read later.

    `relayed` and `commanded` return, for each answer since the last call, the stamp of its lead
    frame and when it came.
    """

    def __init__(self):
        super().__init__("controller", start_parameter_services=False)
        self._start = self.create_client(Trigger, names.START)
        self._relayed, self._commands, self._grips = (
            self.create_subscription(kind, topic, print, 5000)
            for kind, topic in (
                (JointTrajectory, RELAYED),
                (JointTrajectory, CONFIG.arm.command_topic),
                (Float64MultiArray, CONFIG.gripper.command_topic),
            )
        )

    def wait_for(self, answers):
        for _ in range(PATIENCE_S):
            self._start.remove_pending_request(self._start.call_async(Trigger.Request()))
            time.sleep(1)
            if answers():
                time.sleep(SETTLING_S)
                return
        sys.exit("No command came.")

    def relayed(self):
        return [
            (nanoseconds(command.header.stamp) - LAG_NS, info["received_timestamp"])
            for command, info in self.waiting_in(self._relayed)
        ]

    def commanded(self):
        grips = list(self.waiting_in(self._grips))
        # A command is sent in several copies, and the first is timed.
        copies = groupby(self.waiting_in(self._commands), key=lambda taken: taken[0])
        commands = [next(alike)[1] for _, alike in copies]
        left_ns, answers = [info["source_timestamp"] for info in commands], []
        for (last, _), (grip, info) in pairwise(grips):
            before = bisect_right(left_ns, info["source_timestamp"]) - 1
            ms, last_ms = (
                round(x.data[0] / CONFIG.gripper.closed * CYCLE_MS) for x in (grip, last)
            )
            if ms != last_ms and before >= 0:
                came_ns = commands[before]["received_timestamp"]
                answers.append(((came_ns // MS - (came_ns // MS - ms) % CYCLE_MS) * MS, came_ns))
        return answers


def measure(ways, log, seconds):
    """Print each way's times, and return its median from the last message."""
    for answers in ways.values():
        answers()
    time.sleep(seconds)
    answered, medians_ms = {label: answers() for label, answers in ways.items()}, []
    time.sleep(0.5)  # a frame is logged after it is sent
    lines = map(str.split, log.read_text().splitlines()[:-1])
    sent = {(topic, int(stamp_ns)): int(sent_ns) for topic, stamp_ns, sent_ns in lines}
    for label, answers in answered.items():
        if len(answers) < 0.8 * seconds * 1e9 / CONTRACT.decision_period_ns:
            sys.exit(f"{label} answered only {len(answers)} frames in {seconds} s.")
        times_ns = [
            (came_ns - sent[FOLLOWER, lead_ns + LAG_NS], came_ns - sent[LEAD, lead_ns])
            for lead_ns, came_ns in answers
        ]
        (last, lead), (last_95, lead_95) = np.percentile(times_ns, [50, 95], axis=0) / MS
        print(
            f"{label}, {len(answers)} answers\n"
            f"  from the last message  median {last:5.2f} ms   p95 {last_95:5.2f} ms\n"
            f"  from the lead frame    median {lead:5.2f} ms   p95 {lead_95:5.2f} ms",
            flush=True,
        )
        medians_ms.append(last)
    return medians_ms


@contextmanager
def cameras(environment, log):
    profile = str(find_config("ur5e_sim").with_name(PROFILE))
    profiled = {f"{name}_DEFAULT_PROFILES_FILE": profile for name in ("FASTDDS", "FASTRTPS")}
    with log.open("w") as output:
        driver = subprocess.Popen(
            [*LOAD, "cameras", "0"], stdout=output, env=environment | profiled
        )
    try:
        yield
    finally:
        driver.send_signal(signal.SIGINT)
        driver.wait()


def nodes(settings):
    """Return the commands of the two nodes."""
    commands = describe("ur5e_sim", settings, log_level="warn").commands
    return {
        "policy_node": [*PEER, "policy", *commands["policy_node"][3:]],
        "motion_node": commands["motion_node"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="at most 100")
    seconds = parser.parse_args().seconds
    with TemporaryDirectory() as folder:
        settings = {"motion.fault_dir": folder, "instruction": "swing"}
        cell, log = describe("ur5e_sim", settings, log_level="warn"), Path(folder, "sent")
        isolate_this_process(cell.isolated_domain)
        others = {"arm": [*PEER, "arm"]} | {hop: [*PEER, hop] for hop in HOPS}
        above_ms = []
        with (
            running(replace(cell, commands=others)),
            cameras(cell.environment, log),
            ros_context([]),
        ):
            controller = Controller()
            controller.wait_for(controller.relayed)
            measure({"Relay with no nodes": controller.relayed}, log, seconds / 3)
            for label, more in CASES.items():
                with running(replace(cell, commands=nodes(settings | more))):
                    controller.commanded()  # those of the case before
                    controller.wait_for(controller.commanded)
                    ways = {"Relay": controller.relayed, label: controller.commanded}
                    relay_ms, ours_ms = measure(ways, log, seconds)
                    above_ms.append(ours_ms - relay_ms)
    added_ms, most_ms = above_ms[1] - above_ms[0], latency_collisions.ALLOWED_MS
    print(f"Above the relay: {above_ms[0]:.2f} ms (at most {ALLOWED_MS:g})")
    print(f"Collision checking adds {added_ms:.2f} ms (at most {most_ms:g})")
    met = latency_collisions.measure() and above_ms[0] <= ALLOWED_MS and added_ms <= most_ms
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
