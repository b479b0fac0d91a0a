"""What collision checking adds to a plan and to a force stop, in this thread's CPU time.

    python benchmarks/latency_collisions.py [--plans 600]

Two supervisors for ur5e_sim get the same chunks in turn. One checks the arm against itself, the
floor and ten obstacles, and the other checks nothing. Every joint swings about home by 0.1 rad, as
in latency.py. Exits with 1 if checking adds over 1 ms to the median plan. For information, a swing
of 0.25 rad follows. That runs into the margins, so some plans are made several times, ever slower.
"""

import argparse
import sys
import time
from math import pi

import numpy as np

from vla_ros.config import load_config
from vla_ros.messages.status import Heartbeat
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.supervisor import Supervisor

MS = 1_000_000
ALLOWED_MS = 1.0
# A cell around the arm. At home, the nearest is about 0.1 m away.
_CELL = {
    "back_wall": {"box_m": [0.02, 1.6, 1.2], "position_m": [-0.4, 0.0, 0.6]},
    "side_wall": {"box_m": [1.4, 0.02, 1.2], "position_m": [0.3, 0.62, 0.6]},
    "shelf": {"box_m": [0.3, 0.6, 0.02], "position_m": [0.95, 0.0, 0.45]},
    "fixture": {"box_m": [0.15, 0.15, 0.05], "position_m": [0.5, 0.0, 0.025]},
    "bin": {"box_m": [0.2, 0.2, 0.15], "position_m": [0.5, -0.35, 0.075]},
    "stand": {"cylinder_radius_m": 0.015, "cylinder_length_m": 0.8, "position_m": [0.75, 0.3, 0.4]},
    "post": {"cylinder_radius_m": 0.02, "cylinder_length_m": 1.0, "position_m": [0.3, -0.35, 0.5]},
    "bottle": {"cylinder_radius_m": 0.04, "cylinder_length_m": 0.2, "position_m": [0.4, 0.35, 0.1]},
    "camera": {"sphere_radius_m": 0.05, "position_m": [0.75, 0.25, 0.7]},
    "lamp": {"sphere_radius_m": 0.1, "position_m": [0.3, 0.0, 0.95]},
}
CHECKED = {
    f"collisions.obstacles.{name}.{key}": value
    for name, solid in _CELL.items()
    for key, value in solid.items()
}
UNCHECKED = {"collisions.enabled": False}


class Run:
    """A dry run, whose arm is where it is commanded."""

    def __init__(self, settings):
        self._config = load_config("ur5e_sim", {"dry_run": True, **settings})
        self.supervisor, self._now_ns = Supervisor(self._config), 10**18
        self._position = self._home = np.array(self._config.arm.home)
        self._started_ns = 0
        self.restart()

    def restart(self):
        self.supervisor.reset(self._now_ns)
        self._wait(30)
        self.supervisor.start(self._now_ns)

    def plan_ms(self, swing_rad):
        """Return the time from a chunk to its plan."""
        self._wait(6)
        self._started_ns += 120 * MS
        due_ns = np.arange(1, 9) * 133 * MS
        phases = pi * (self._started_ns + due_ns[:, None]) / 1e9 + np.arange(6)
        rows = self._home + swing_rad * np.sin(phases)
        chunk = Trajectory(self._now_ns, self._config.arm.joints, due_ns, rows)
        before_ns = time.thread_time_ns()
        self.supervisor.on_chunk(chunk, self._now_ns)
        (command,) = self.supervisor.update(self._now_ns)
        return (time.thread_time_ns() - before_ns) / MS if command.arm else np.nan

    def stop_ms(self):
        """Return the time from an excessive force sample to the stop."""
        self._wait(2)
        self._now_ns += MS
        before_ns = time.thread_time_ns()
        self.supervisor.sensors.add_wrench(self._now_ns, (200.0, 0, 0, 0, 0, 0), self._now_ns)
        (command,) = self.supervisor.update(self._now_ns)
        return (time.thread_time_ns() - before_ns) / MS if command.arm else np.nan

    def _wait(self, updates):
        supervisor, topic = self.supervisor, self._config.joint_states["arm"].topic
        for _ in range(updates):
            now_ns = self._now_ns = self._now_ns + 20 * MS
            if supervisor.active:
                self._position = supervisor.arms[0].commanded
            values = [*self._position, 0.0]
            supervisor.sensors.add_joints(topic, now_ns, self._config.joints, values, now_ns)
            supervisor.sensors.add_wrench(now_ns, (0.0,) * 6, now_ns)
            supervisor.on_heartbeat(Heartbeat(), now_ns)
            supervisor.update(now_ns)


def report(label, times_ms):
    """Print the times, (samples, 2), without and with checking. Return what it adds."""
    (without, checked), (without_95, checked_95) = np.nanpercentile(times_ms, [50, 95], axis=0)
    print(
        f"{label}, {np.isfinite(times_ms).all(axis=1).sum()} of each, in CPU time\n"
        f"  without checking  median {without:5.2f} ms   p95 {without_95:5.2f} ms\n"
        f"  ten obstacles     median {checked:5.2f} ms   p95 {checked_95:5.2f} ms\n"
        f"  checking adds            {checked - without:5.2f} ms"
    )
    return checked - without


def measure(plans=600):
    """Print the times, and return whether checking adds little enough."""
    added_ms = []
    for swing_rad in (0.1, 0.25):
        runs, plan_ms, stop_ms, slowed = [Run(UNCHECKED), Run(CHECKED)], [], [], 0
        for count in range(1, plans + 1):
            plan_ms.append([run.plan_ms(swing_rad) for run in runs])
            slowed += runs[1].supervisor.collisions.slowed
            if count % 15 == 0:
                stop_ms.append([run.stop_ms() for run in runs])
                for run in runs:
                    run.restart()
        label = f"Plans that swing by {swing_rad} rad ({slowed} were slowed)"
        added_ms.append(report(label, np.array(plan_ms)))
        report("Force stops from them", np.array(stop_ms))
    return added_ms[0] <= ALLOWED_MS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=int, default=600)
    sys.exit(0 if measure(parser.parse_args().plans) else 1)
