"""Time from an excessive force sample until ros2_control's trajectory controller brakes.

    python benchmarks/real_stops.py [--stops 40] [--before CHECKOUT]

The real controller runs at 500 Hz on mock hardware. This process is the force sensor and the
policy, and has the base cruise at 0.8 rad/s. A stop counts only if the speed at the sample was
within 0.1 rad/s of that. Times run from just before the sample is published to the stamp of the
first cycle in which the controller's reference:

    begins   has left the command before the braking one
    2 rad/s² slows down by that or more from then on
    half     is at half its speed
    at rest  is at a thousandth of it

The baseline is the motion_node of another checkout, on a controller without the Fast DDS profile
that drops late commands. Exits with 1 if either of the first two medians has grown by over 30 ms.
"""

import argparse
import random
import sys
import time
from pathlib import Path

import numpy as np
from scipy.interpolate import BPoly
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from real_controller.cell import HOME, real_cell
from real_controller.outputs import describe_peaks

from vla_ros import names
from vla_ros.launching.isolation import claim_domain, isolate_this_process
from vla_ros.messages.inputs import nanoseconds
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.sim.controller_cycles import Cycle
from vla_ros.sim.robot import ARM_COMMAND

MS = 1_000_000
ALLOWED_MS = 30.0
SPEED = 0.8  # rad/s
RISE_S = 0.1
BRAKING = 2.0  # rad/s²
OFF_COURSE_RAD = 1e-8  # under a millisecond at the jerk limit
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


def first_off_course(cell, states, commands, motion_states):
    """Return the index of the first state that the braking command has taken off the one before."""
    # The fault is announced straight after the first braking command.
    fault_ns = next(
        info["source_timestamp"]
        for message, info in cell.waiting_in(motion_states)
        if message.data.startswith("fault")
    )
    sent = [(m, info["source_timestamp"]) for m, info in cell.waiting_in(commands)]
    sent = [(message, sent_ns) for message, sent_ns in sent if sent_ns <= fault_ns]
    stop = sent[-1][0]
    stop_ns = next(sent_ns for message, sent_ns in sent if message == stop)
    before = next(message for message, _ in reversed(sent) if message != stop)
    course = BPoly.from_derivatives(
        [nanoseconds(point.time_from_start) / 1e9 for point in before.points],
        [[p.positions[0], p.velocities[0], p.accelerations[0]] for p in before.points],
    )
    for index, state in enumerate(states):
        cycle = Cycle.from_state(state)
        # Until a command's first point the controller blends, so there only a new start tells.
        time_s = (cycle.trajectory_ns - nanoseconds(before.header.stamp)) / 1e9
        if time_s < course.x[0]:
            off = cycle.start_ns == nanoseconds(stop.header.stamp)
        else:
            off = abs(state.reference.positions[0] - course(time_s)) > OFF_COURSE_RAD
        if off and cycle.stamp_ns > stop_ns:
            return index
    sys.exit("The controller never took the braking command.")


def time_stop(cell, commands, motion_states):
    """Return the times in ms, or None if the arm was not cruising."""
    cell.call(names.RESET)
    cell.wait_for(lambda: cell.state == "idle")
    cell.path = cruise(cell.position)
    cell.start()
    for subscription in (commands, motion_states):
        list(cell.waiting_in(subscription))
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
    begins = first_off_course(cell, states, commands, motion_states)
    return times_ms[[begins, braking, halved, resting]].tolist()


def measure(case, stops, **settings):
    with real_cell(**settings) as cell:
        # A node that is never spun keeps each message, with its time of sending, until asked.
        recorder = PollingNode("recorder", context=cell.context, start_parameter_services=False)
        commands = recorder.create_subscription(JointTrajectory, ARM_COMMAND, print, 200)
        motion_states = recorder.create_subscription(String, names.STATE, print, 200)
        cell.wait_for(
            lambda: commands.get_publisher_count() and motion_states.get_publisher_count()
        )
        times, tries = [], 0
        while len(times) < stops:
            if (tries := tries + 1) > 3 * stops + 5:
                sys.exit(f"The arm cruised in only {len(times)} of {tries} tries.")
            times += filter(None, [time_stop(cell, commands, motion_states)])
        peaks = describe_peaks(cell.output.meter())
        recorder.destroy_node()
    print(f"{case}: {stops} stops, of {tries} tried")
    for name, column in zip(
        ("begins", "2 rad/s²", "half", "at rest"), np.transpose(times), strict=True
    ):
        median, high, most = np.percentile(column, [50, 95, 100], method="higher")
        print(f"  {name:<8}  median {median:5.1f} ms   p95 {high:5.1f} ms   most {most:5.1f} ms")
    print(f"  peaks {peaks}", flush=True)
    return np.median(times, axis=0)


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
        print(
            f"Braking begins {later_ms[0]:.1f} ms later than before, and reaches {BRAKING:g} "
            f"rad/s² {later_ms[1]:.1f} ms later (at most {ALLOWED_MS:g})."
        )
        sys.exit(int(max(later_ms[:2]) > ALLOWED_MS))


if __name__ == "__main__":
    main()
