"""Time from an excessive force sample until ros2_control's trajectory controller brakes.

    python benchmarks/real_stops.py [--stops 40] [--before CHECKOUT]

The real controller runs at 500 Hz on mock hardware. This process is the force sensor and the
policy, and has the base cruise at 0.8 rad/s. A time runs from just before the sample is published
to the stamp of the first cycle from which the reference slows down by 2 rad/s² or more. Cruising
stays under that, and the jerk limit alone makes it take 20 ms from a steady speed. A stop counts
only if the speed at the sample was within 0.1 rad/s of the cruise.

The baseline is the motion_node of another checkout, on a controller without the Fast DDS profile
that drops late commands. Exits with 1 if the median is over 30 ms above the baseline's.
"""

import argparse
import random
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from real_controller.cell import HOME, real_cell
from real_controller.outputs import describe_peaks

from vla_ros import names
from vla_ros.launching.isolation import claim_domain, isolate_this_process
from vla_ros.messages.inputs import nanoseconds

MS = 1_000_000
ALLOWED_MS = 30.0
SPEED = 0.8  # rad/s
RISE_S = 0.1
BRAKING = 2.0  # rad/s²
REACH_RAD = 0.9  # from home, inside the workspace


def cruise(start):
    """Return a path on which the base speeds up, and then crosses its home at `SPEED`."""
    start_ns, sign = time.time_ns(), -1 if start[0] > HOME[0] else 1

    def path(times_ns):
        times_s = (times_ns - start_ns) / 1e9
        way = SPEED * (times_s - RISE_S * (1 - np.exp(-times_s / RISE_S)))
        rows = np.tile(start, (len(times_s), 1))
        rows[:, 0] = np.clip(start[0] + sign * way, HOME[0] - REACH_RAD, HOME[0] + REACH_RAD)
        return rows

    return path


def time_stop(cell):
    """Return the times to braking, half speed and rest in ms, or None if the arm was not cruising."""
    cell.call(names.RESET)
    cell.wait_for(lambda: cell.state == "idle")
    cell.path = cruise(cell.position)
    cell.start()
    cell.wait(random.uniform(0.7, 0.83))
    seen = len(cell.output.messages)
    sent_ns = cell.send_force(200.0)
    cell.wait_for(lambda: cell.state.startswith("fault"))
    cell.wait(0.55)
    states = cell.output.states(last=len(cell.output.messages) - seen + 50)
    times_ms = np.array([nanoseconds(state.header.stamp) - sent_ns for state in states]) / MS
    velocities = np.array([state.reference.velocities[0] for state in states])
    at_sample = velocities[times_ms <= 0][-1]
    if abs(abs(at_sample) - SPEED) > 0.1:
        return None
    slowing = -np.sign(at_sample) * np.array([s.reference.accelerations[0] for s in states])
    halved, resting = (
        np.flatnonzero((times_ms > 0) & (velocities / at_sample < share))[0]
        for share in (0.5, 0.001)
    )
    braking = np.flatnonzero(slowing[:halved] < BRAKING)[-1] + 1
    return times_ms[[braking, halved, resting]].tolist()


def measure(case, stops, **settings):
    with real_cell(**settings) as cell:
        times, tries = [], 0
        while len(times) < stops:
            if (tries := tries + 1) > 3 * stops + 5:
                sys.exit(f"The arm cruised in only {len(times)} of {tries} tries.")
            times += filter(None, [time_stop(cell)])
        peaks = describe_peaks(cell.output.meter())
    print(f"{case}: {stops} stops, of {tries} tried")
    for name, column in zip(("braking", "at half", "at rest"), np.transpose(times), strict=True):
        median, high, most = np.percentile(column, [50, 95, 100], method="higher")
        print(f"  {name}  median {median:5.1f} ms   p95 {high:5.1f} ms   most {most:5.1f} ms")
    print(f"  peaks {peaks}", flush=True)
    return np.median(times, axis=0)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=40)
    parser.add_argument("--before", type=Path, help="a checkout of the version to compare with")
    parser.add_argument("--no-profile", action="store_true", help="take late commands, too")
    arguments = parser.parse_args()
    random.seed(0)
    isolate_this_process(claim_domain())
    now_ms = measure("This version", arguments.stops, drops_late_commands=not arguments.no_profile)
    if arguments.before:
        settings = {"checkout": arguments.before.resolve(), "drops_late_commands": False}
        later_ms = now_ms - measure("Before", arguments.stops, **settings)
        print(f"Braking begins {later_ms:.1f} ms later than before (at most {ALLOWED_MS:g}).")
        sys.exit(int(later_ms > ALLOWED_MS))


if __name__ == "__main__":
    main()
