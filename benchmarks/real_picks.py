"""The learned pick policy on ros2_control's trajectory controller, through `ros2 launch`.

    python benchmarks/real_picks.py [--episodes 50] [--no-baseline] [--log FILE]

It runs `ros2 launch vla_ros grasp.launch.py controller:=ros2_control episodes:=50`, so the package
must be installed in the sourced workspace. The peaks are taken here, from every controller_state
of the run, stops and moves to the start poses included. The baseline is the same episodes on the
imitated controller. Exits with 1 if under 96% succeed, or the output is over a limit.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from real_controller.cell import ARM
from real_controller.outputs import describe_peaks
from real_controller.picks import launch_picks

from vla_ros.cli.output import describe_tally
from vla_ros.launching.isolation import claim_domain, isolate_this_process
from vla_ros.sim.judging import tally

LEAST_SHARE = 0.96
MAX_VELOCITY, MAX_ACCELERATION = ARM.max_velocity[0], ARM.max_acceleration[0]


def run(controller, episodes, log):
    outcomes, states, output = launch_picks(
        episodes, controller, ("vla_ros", "grasp.launch.py"), log
    )
    if len(outcomes) < episodes:
        sys.exit(f"The launch ended after {len(outcomes)} of {episodes} episodes.")
    figures = tally(outcomes)
    print(f"{controller}: {describe_tally(figures)}")
    for state, count in Counter(s for s in states if s.startswith(("holding", "fault"))).items():
        print(f"  {count} times {state}", flush=True)
    return figures["successes"], output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--log", type=argparse.FileType("w"), help="for the launch's own output")
    arguments = parser.parse_args()
    isolate_this_process(claim_domain())
    successes, output = run("ros2_control", arguments.episodes, arguments.log)
    meter = output.meter()
    print(
        f"Over {len(output.messages)} cycles, the output's peaks are {describe_peaks(meter)}. "
        f"The limits are {MAX_VELOCITY:g} rad/s and {MAX_ACCELERATION:g} rad/s².",
        flush=True,
    )
    if not arguments.no_baseline:
        run("imitation", arguments.episodes, arguments.log)
    within = meter.peak_velocity <= MAX_VELOCITY and meter.peak_acceleration <= MAX_ACCELERATION
    sys.exit(0 if within and successes >= LEAST_SHARE * arguments.episodes else 1)


if __name__ == "__main__":
    main()
