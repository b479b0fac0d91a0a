"""The output of ros2_control's forward controller at 500 Hz, cycle by cycle.

    python benchmarks/real_forward.py [--seconds 30] [--before CHECKOUT]

The real controller runs on mock hardware, and the chunks swing two joints at up to the velocity
limit. The output is read from the manager's introspection_data. The baseline is the motion_node of
another checkout. Only the manager's loop has real-time priority, and not the threads that take in
commands, so a second case gives it to them all with `chrt --fifo 30`, where that is allowed.
Exits with 1 if a cycle's step is over the velocity limit.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from real_controller.cell import ARM, may_run_in_real_time, real_cell
from real_controller.outputs import FORWARD

from vla_ros.launching.isolation import claim_domain, isolate_this_process

LIMIT = ARM.max_velocity[0]


def measure(case, seconds, real_time, checkout=None):
    with real_cell(FORWARD, checkout=checkout, real_time=real_time) as cell:
        cell.speed = LIMIT
        cell.start()
        cell.wait(seconds)
        cell.stop()
        figures = cell.output.figures()
        holds = [state for state in cell.states if state.startswith(("holding", "fault"))]
    print(
        f"{case}: {figures.cycles} cycles, {len(holds)} holds or faults\n"
        f"  with no new position        {figures.missed}\n"
        f"  that left out a position    {figures.leaps}\n"
        f"  late, or not reported       {figures.overruns}\n"
        f"  peak velocity, as sent      {figures.sent_peak_velocity:.3f} rad/s\n"
        f"  at the output, per period   {figures.peak_velocity:.3f} rad/s (at most {LIMIT:g})\n"
        f"  at the output, by stamps    {figures.stamped_peak_velocity:.3f} rad/s",
        flush=True,
    )
    return figures.peak_velocity


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30.0)
    parser.add_argument("--before", type=Path, help="a checkout of the version to compare with")
    arguments = parser.parse_args()
    isolate_this_process(claim_domain())
    peaks = []
    for real_time in (False, True) if may_run_in_real_time() else (False,):
        manager = "manager under chrt" if real_time else "manager as it comes"
        peaks.append(measure(f"This version, {manager}", arguments.seconds, real_time))
        if arguments.before:
            measure(f"Before, {manager}", arguments.seconds, real_time, arguments.before.resolve())
    sys.exit(int(max(peaks) > LIMIT))


if __name__ == "__main__":
    main()
