"""The memory of the nodes over a long run on the simulated cell.

    python benchmarks/soak.py [--minutes 30]

Episodes follow one another throughout. Every 20 s the moving arm is halted, so that a fault bag is
written, and sim_node resets the fault. The first quarter of the run, or 3 minutes if that is less,
is warm-up. Each node's median resident memory over the next tenth of the run is compared with that
over the last tenth. Each hold and fault is counted by its reason.
Exits with 1 if one has changed by over 5%, or if the run did not do its work.
"""

import argparse
import re
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from rclpy.node import Node
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger

from vla_ros import names
from vla_ros.launching.description import describe
from vla_ros.launching.isolation import isolate_this_process
from vla_ros.launching.processes import any_finished, running
from vla_ros.nodes.common.runtime import latched, ros_context, spin
from vla_ros.sim.robot import CAMERAS

ALLOWED = 0.05
FAULT_PERIOD_S, INTO_EPISODE_S, UNRESET_S = 20.0, 1.0, 3.0


class Operator(Node):
    def __init__(self):
        super().__init__("operator")
        self.outcomes, self.faults, self.outcome_s = Counter(), 0, 0.0
        self.stops = Counter()
        self._running_since_s, self._halt_s = None, time.monotonic()
        self._halts = self.create_publisher(Bool, names.HALT, 10)
        self.create_subscription(String, names.STATE, self._on_state, latched(10))
        self.create_subscription(String, names.OUTCOME, self._on_outcome, 10)
        self._fault_s, self._reset = None, self.create_client(Trigger, names.RESET)
        self.create_timer(0.1, self._halt_if_due)
        self.create_timer(1.0, self._reset_if_left)

    def _on_state(self, message):
        self._running_since_s = time.monotonic() if message.data == "running" else None
        self._fault_s = time.monotonic() if message.data.startswith("fault") else None
        self.faults += self._fault_s is not None
        if message.data.startswith(("holding", "fault")):
            self.stops[re.sub(r"[\d.]*\d", "N", message.data)] += 1

    def _reset_if_left(self):
        # sim_node does not reset a halt that comes just after an episode's end.
        if self._fault_s and time.monotonic() > self._fault_s + UNRESET_S:
            self._reset.call_async(Trigger.Request())

    def _on_outcome(self, message):
        self.outcomes[message.data.partition(":")[0]] += 1
        self.outcome_s = time.monotonic()

    def _halt_if_due(self):
        now_s, since_s = time.monotonic(), self._running_since_s
        if since_s and now_s > max(since_s + INTO_EPISODE_S, self._halt_s + FAULT_PERIOD_S):
            self._halts.publish(Bool(data=True))
            self._halt_s = now_s


def resident_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def soak(seconds, folder):
    """Return the operator, each node's memory for each second, and the bags that had frames."""
    settings = {"motion.fault_dir": str(folder), "simulation.episodes": 1_000_000}
    description = describe("ur5e_sim", settings, log_level="error")
    isolate_this_process(description.isolated_domain)
    with running(description) as processes, ros_context([]):
        operator, memory, bags = Operator(), {name: [] for name in processes}, set()
        spin(operator, "default", lambda: operator.outcomes or any_finished(processes))
        start_s = time.monotonic()
        for second in range(1, seconds + 1):
            spin(operator, "default", lambda due_s=start_s + second: time.monotonic() >= due_s)
            if any_finished(processes):
                sys.exit("A node has ended.")
            for name, process in processes.items():
                memory[name].append(resident_mib(process))
            if newest := max(folder.glob("fault_*/metadata.yaml"), default=None):
                bags |= {newest} if CAMERAS["wrist"] in newest.read_text() else set()
            if second % 60 == 0:
                sizes = "  ".join(f"{name} {mib[-1]:.1f}" for name, mib in memory.items())
                print(f"{second // 60:3} min  {sizes} MiB", file=sys.stderr)
        if time.monotonic() - operator.outcome_s > 60:
            sys.exit("No episode has ended in the last minute.")
    return operator, memory, bags


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    seconds = round(60 * parser.parse_args().minutes)
    if seconds < 60:
        parser.error("--minutes must be at least 1")
    with TemporaryDirectory() as folder:
        operator, memory, bags = soak(seconds, Path(folder))
        kept = len(list(Path(folder).glob("fault_*")))
    outcomes = ", ".join(f"{count} {result}" for result, count in operator.outcomes.most_common())
    print(f"{seconds / 60:g} minutes, {operator.outcomes.total()} episodes: {outcomes}")
    print(f"{operator.faults} faults, {len(bags)} bags with frames written, {kept} kept")
    print(*(f"{count:5} {stop}" for stop, count in operator.stops.most_common()), sep="\n")
    warm, tenth, changes = min(seconds // 4, 180), seconds // 10, []
    for name, mib in memory.items():
        early, late = median(mib[warm : warm + tenth]), median(mib[-tenth:])
        changes.append(late / early - 1)
        print(f"{name:<12}{early:7.1f} to{late:7.1f} MiB  {changes[-1]:+.1%}  peak {max(mib):.1f}")
    worked = bags and operator.outcomes["success"]
    sys.exit(0 if worked and max(map(abs, changes)) <= ALLOWED else 1)


if __name__ == "__main__":
    main()
