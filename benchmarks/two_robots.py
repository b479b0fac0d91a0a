"""Two simulated robots in two namespaces of one ROS domain pick, and are recorded, at once.

The left one runs on simulated time, and is the clock. The right one runs on real time. Their bags
are then evaluated and exported, both at once. All of it goes through the command line.
"""

import argparse
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from vla_ros.launching.description import describe
from vla_ros.launching.isolation import claim_domain
from vla_ros.launching.processes import running

PATIENCE_S = 600


def together(commands: dict[str, list]) -> dict[str, dict]:
    """Run a verb for each robot at the same time, and return the figures that each printed."""
    with ExitStack() as stack:
        processes = {}
        for name, words in commands.items():
            command = [sys.executable, "-m", "vla_ros.cli", *map(str, words), "--json"]
            processes[name] = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(processes[name].kill)
        return {
            name: json.loads(process.communicate(timeout=PATIENCE_S)[0])
            for name, process in processes.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=5, help="to record of each robot")
    parser.add_argument("--real-time-factor", type=float, default=0.5, help="of the left one")
    parser.add_argument("--controller", default="imitation", help="or ros2_control")
    arguments = parser.parse_args()
    robots = {
        "left": {"use_sim_time": True, "simulation.real_time_factor": arguments.real_time_factor},
        "right": {"simulation.seed": 1},
    }
    domain = claim_domain()
    with TemporaryDirectory() as scratch:
        bags = {name: Path(scratch, name) for name in robots}
        with ExitStack() as stack:
            for name, own in robots.items():
                settings = {"simulation.controller": arguments.controller, **own}
                robot = describe("ur5e_sim", settings, domain, log_level="warn", namespace=name)
                stack.enter_context(running(robot))
            record = ["record", "--domain-id", domain, "--episodes", arguments.episodes]
            recorded = together({n: [*record, "--namespace", n, "--out", bags[n]] for n in robots})
        scored = together({name: ["eval", bags[name]] for name in robots})
        exported = together({n: ["export", bags[n], "--out", f"{bags[n]}_set"] for n in robots})
    for name in robots:
        episodes = recorded[name]["bags"]
        picked = sum(each["outcome"].startswith("success") for each in episodes)
        print(
            f"/{name}: picked {picked} of {len(episodes)} in "
            f"{sum(each['duration_s'] for each in episodes):.1f} s of its time, with "
            f"{sum(len(each['warnings']) for each in episodes)} warnings; eval scored "
            f"{len(scored[name]['bags'])} bags, error {scored[name]['mae']:.4f} rad; export has "
            f"{exported[name]['frames']} frames at {exported[name]['fps']} Hz, "
            f"{exported[name]['repeated']} repeated"
        )


if __name__ == "__main__":
    main()
