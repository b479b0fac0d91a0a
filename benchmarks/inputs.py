"""CPU of policy_node's input side, beside the node that one would usually write.

    python benchmarks/inputs.py [--seconds 10] [--repeats 3] [--one-publisher]

The load is two 640x480 rgb8 cameras at 30 Hz, 11 ms out of phase, joints at 500 Hz and a wrench
at 1 kHz, all reliable, from a camera driver and an arm driver. Each subscriber runs alone in its
own process, and makes an observation of every lead frame, without a model. All have the
environment that the nodes are launched with. The baseline needs ROS's message_filters.
"""

import argparse
import json
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from vla_ros.launching.description import node_environment
from vla_ros.launching.isolation import claim_domain, isolate_this_process

HERE = Path(__file__).parent
SUBSCRIBERS = {
    "usual": "ApproximateTimeSynchronizer, default executor",
    "filters": "vla_ros, message_filters, EventsExecutor",
    "wheels": "vla_ros, wheels alone, EventsExecutor",
    "filters-default": "vla_ros, message_filters, default executor",
}


def measure(subscriber, drivers, late_ms, seconds):
    script = [sys.executable, HERE / "input_load.py"]
    loads = [
        subprocess.Popen([*script, driver, str(late_ms)], stdout=subprocess.DEVNULL)
        for driver in drivers
    ]
    try:
        time.sleep(0.5)
        command = [sys.executable, HERE / "input_subscribers.py", subscriber, str(seconds)]
        return json.loads(subprocess.check_output(command, env=node_environment()))
    finally:
        for load in loads:
            load.kill()
            load.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--one-publisher", action="store_true", help="not one for each driver")
    arguments = parser.parse_args()
    drivers = ["both"] if arguments.one_publisher else ["cameras", "arm"]
    if find_spec("message_filters") is None:
        sys.exit("The baseline needs message_filters. Source a ROS 2 distribution.")
    isolate_this_process(claim_domain())
    for late_ms in (0, 40):
        runs = {name: [] for name in SUBSCRIBERS}
        for _ in range(arguments.repeats):
            for name in SUBSCRIBERS:
                runs[name].append(measure(name, drivers, late_ms, arguments.seconds))
        print(f"Images {late_ms} ms late: CPU as median (range), the rest at its worst")
        usual = median(run["cpu"] for run in runs["usual"])
        for name, label in SUBSCRIBERS.items():
            cpu = [run["cpu"] for run in runs[name]]
            paired, force = (min(run[key] for run in runs[name]) for key in ("paired", "force"))
            print(
                f"  {label:<48} CPU {median(cpu):5.1%} ({min(cpu):.1%} to {max(cpu):.1%})"
                f"  ratio {median(cpu) / usual:.2f}  frames paired {paired:6.1%}"
                f"  force samples used {force:6.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
