"""Time from an excessive force sample to the braking command, while a subscriber is frozen.

    python benchmarks/frozen_subscriber.py [--stops 500] [--shared-memory]

The driver and the timing are those of stop_latency.py. A viewer on ROS's default settings
subscribes to all that motion_node publishes, and to another process's fast stream. For each
stop of the moving arm it gets SIGSTOP at a random moment, and stays frozen until the stop is
announced. Exits with 1 if any stop takes over 20 ms. `--shared-memory` is the baseline: it leaves
motion_node on Fast DDS's default transports.
"""

import argparse
import random
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

import numpy as np
from stop_latency import ARM, SWEEP, Driver, stop_ms

from vla_ros import names
from vla_ros.launching.description import describe
from vla_ros.launching.isolation import isolate_this_process
from vla_ros.launching.processes import running
from vla_ros.nodes.common.middleware import NO_IMAGES, ros_context

from support.viewer import COMMANDS

ALLOWED_MS = 20.0
MOVING_RAD_S = 0.3
# The baseline's viewer is let go after this long, or motion_node might wait for ever.
LONGEST_FREEZE_S = 3.0
ON_DEFAULTS = (
    "from vla_ros.launching import fastdds; fastdds.settings_for = lambda *_: None; "
    "from vla_ros.nodes.motion_node import main; main()"
)


def time_stop(driver, viewer):
    driver.ask(names.RESET, ("idle", "stopping"))
    driver.ask(names.START, "running", every_ms=15)

    def send_far():
        driver.goal = ARM.home + SWEEP * (driver.position[0] - ARM.home[0] < SWEEP[0] / 2)
        driver.send_chunk()

    driver.run_until(lambda: driver.speed < MOVING_RAD_S)
    driver.run_until(
        lambda: driver.state == "running" and driver.speed > MOVING_RAD_S, send_far, every_ms=1000
    )
    time.sleep(random.uniform(0, 0.001))  # out of step with the driver's own cycle
    viewer.send_signal(signal.SIGSTOP)
    thaw_at_s = time.monotonic() + LONGEST_FREEZE_S
    driver.run(random.randrange(1, 30))
    driver.goal = None
    sent_ns = driver.tick(force_n=200.0)

    def stopped():
        return driver.state.startswith("fault")

    driver.run_until(lambda: stopped() or time.monotonic() > thaw_at_s)
    viewer.send_signal(signal.SIGCONT)
    # A node that is blocked for a second loses the sample from its queue, and never stops.
    driver.run_until(lambda: stopped() or time.monotonic() > thaw_at_s + LONGEST_FREEZE_S)
    if not stopped():
        return np.inf
    driver.run(10)
    return stop_ms(driver, sent_ns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=500)
    parser.add_argument("--shared-memory", action="store_true", help="the baseline")
    arguments = parser.parse_args()
    random.seed(0)
    with TemporaryDirectory() as folder:
        cell = describe("ur5e_sim", {"motion.fault_dir": folder}, log_level="error")
        motion = cell.commands["motion_node"]
        if arguments.shared_memory:
            motion = [sys.executable, "-c", ON_DEFAULTS, *motion[3:]]
        isolate_this_process(cell.isolated_domain)
        nodes = replace(cell, commands={"motion_node": motion, **COMMANDS})
        with running(nodes) as started, ros_context([], NO_IMAGES):
            driver = Driver()
            driver.run_until(lambda: driver.count_subscribers(names.COMMANDED_TRAJECTORY))
            driver.ask(names.START, "running")
            driver.run(1000)
            began_s = time.monotonic()
            times = np.array([time_stop(driver, started["viewer"]) for _ in range(arguments.stops)])
    late, missing = (times > ALLOWED_MS).sum(), np.isinf(times).sum()
    median, high = np.percentile(times, [50, 99], method="higher")
    print(
        f"{len(times)} stops in {time.monotonic() - began_s:.0f} s, each with the viewer frozen\n"
        f"  median {median:.2f} ms   p99 {high:.2f} ms   longest {times.max():.2f} ms\n"
        f"  over {ALLOWED_MS:g} ms: {late}, of which {missing} were never sent"
    )
    sys.exit(1 if late else 0)


if __name__ == "__main__":
    main()
