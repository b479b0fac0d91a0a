"""Judges a rig's commands by what the simulated controller makes of them, each on time."""

import time

import numpy as np

from vla_ros.config import load_config
from vla_ros.sim.controller import TrajectoryController

from support.bench import CYCLE

CONFIG = load_config("ur5e_sim")
RESTING = 0.01  # rad/s


def seconds_to_rest(path):
    speeds = np.abs(np.diff(path, axis=0)).max(axis=1) * 1e9 / CYCLE
    assert speeds[0] > RESTING > speeds[-1]
    return (np.flatnonzero(speeds > RESTING)[-1] + 1) * CYCLE / 1e9


def reference(rig, start_ns):
    """Return the controller's output, (cycles, joints), from `start_ns` until it rests."""
    waiting = list(rig.plans)
    position, path = rig.start_position, []
    controller = TrajectoryController(CONFIG.arm.joints, position, CYCLE)
    for now_ns in range(waiting[0][0], time.time_ns() + 600_000_000, CYCLE):
        while waiting and waiting[0][0] <= now_ns:
            assert controller.receive(waiting.pop(0)[1], now_ns) is None
        position = controller.update(now_ns, position, 0 * position)
        if now_ns >= start_ns:
            path.append(position)
    return np.array(path)


def assert_goes_on_without_a_jump(rig, since_ns):
    rig.catch_the_arm_moving()
    path = reference(rig, since_ns)
    for order, key in enumerate(("max_velocity", "max_acceleration"), start=1):
        peak = np.abs(np.diff(path, order, axis=0)).max(axis=0) * (1e9 / CYCLE) ** order
        assert (peak <= CONFIG.arm.limit(key)).all()
