"""Time from an excessive force sample until ros2_control's trajectory controller brakes.

    python benchmarks/real_stops.py [--stops 40] [--before CHECKOUT]

The real controller runs at 500 Hz on mock hardware. This process is the force sensor and the
policy, and has the base cruise at 0.8 rad/s. A time runs from just before the sample is published
to the stamp of the first cycle whose reference is 1% slower. The jerk limit alone makes that 13 ms
or more. A stop counts only if the speed was steady to 0.5% for the 30 ms before the sample.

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

from real_controller.cell import HOME, SWING_RAD, real_cell
from real_controller.outputs import describe_peaks

from vla_ros import names
from vla_ros.launching.isolation import claim_domain, isolate_this_process
from vla_ros.messages.inputs import nanoseconds

MS = 1_000_000
ALLOWED_MS = 30.0
SPEED, RISE_S = 0.8, 0.1


def cruise(start):
    """Return a path on which the base speeds up, and then crosses its home at `SPEED`."""
    start_ns, sign = time.time_ns(), -1 if start[0] > HOME[0] else 1

    def path(times_ns):
        times_s = (times_ns - start_ns) / 1e9
        way = SPEED * (times_s - RISE_S * (1 - np.exp(-times_s / RISE_S)))
        rows = np.tile(start, (len(times_s), 1))
        limit = 1.2 * SWING_RAD
        rows[:, 0] = np.clip(start[0] + sign * way, HOME[0] - limit, HOME[0] + limit)
        return rows

    return path


def time_stop(cell):
    """Return the times to braking and to rest in ms, or None if the arm was not cruising."""
    cell.call(names.RESET)
    cell.wait_for(lambda: cell.state == "idle")
    cell.path = cruise(cell.position)
    cell.start()
    cell.wait(random.uniform(0.6, 0.73))
    seen = len(cell.output.messages)
    sent_ns = cell.send_force(200.0)
    cell.wait_for(lambda: cell.state.startswith("fault"))
    cell.wait(0.55)
    states = cell.output.states(last=len(cell.output.messages) - seen + 50)
    times_ms = np.array([nanoseconds(state.header.stamp) - sent_ns for state in states]) / MS
    speeds = np.abs([state.reference.velocities[0] for state in states])
    before = speeds[(times_ms > -30) & (times_ms <= 0)]
    if len(before) < 5 or before[-1] < 0.9 * SPEED or np.ptp(before) > 0.005 * SPEED:
        return None
    slower, resting = (speeds < share * before[-1] for share in (0.99, 0.001))
    return [np.where(each & (times_ms > 0), times_ms, np.inf).min() for each in (slower, resting)]


def measure(case, stops, **settings):
    with real_cell(**settings) as cell:
        times, tries = [], 0
        while len(times) < stops:
            if (tries := tries + 1) > 3 * stops + 5:
                sys.exit(f"The arm cruised in only {len(times)} of {tries} tries.")
            times += filter(None, [time_stop(cell)])
        peaks = describe_peaks(cell.output.meter())
    print(f"{case}: {stops} stops, of {tries} tried")
    for name, column in zip(("braking", "at rest"), np.transpose(times), strict=True):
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
