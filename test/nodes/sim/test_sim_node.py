"""sim_node adds no jolt of its own: not when its process is late, and not between episodes."""

import signal
import time
from dataclasses import replace

import numpy as np
import pytest
from trajectory_msgs.msg import JointTrajectory

from vla_ros.config import load_config
from vla_ros.launching.description import describe
from vla_ros.launching.processes import running
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.sim.cell import ARM_JOINTS
from vla_ros.sim.robot import ARM_COMMAND

from support.freezing import freeze
from support.probe import probing

pytestmark = pytest.mark.live

LIMIT = min(load_config("ur5e_sim").arm.limit("max_acceleration"))
STEP_RAD, DUE_NS = 0.005, 200_000_000


def test_a_command_sent_while_the_simulation_is_frozen_takes_effect_when_it_was_sent():
    whole = describe("ur5e_sim", {"simulation.episodes": 0})
    alone = replace(whole, commands={"sim_node": whole.commands["sim_node"]})
    with running(alone) as processes, probing(alone.isolated_domain) as probe:
        publisher = probe.publisher(JointTrajectory, ARM_COMMAND, listeners=2)
        probe.meet("sim_node")
        probe.wait_for(lambda: probe.joints)

        start, still = probe.position, np.zeros((1, 6))
        for steps in range(1, 4):
            target = start[None] + steps * STEP_RAD
            freeze(processes["sim_node"].pid)
            try:
                time.sleep(0.02)
                now_ns = time.time_ns()
                command = Trajectory(now_ns, ARM_JOINTS, np.array([DUE_NS]), target, still, still)
                publisher.publish(standard.joint_trajectory(ARM_COMMAND, now_ns, command).data)
                time.sleep(0.22)
            finally:
                processes["sim_node"].send_signal(signal.SIGCONT)
            probe.wait_for(lambda goal=target[0, 0]: abs(probe.position[0] - goal) < STEP_RAD / 4)
        probe.diagnostics.clear()
        probe.wait_for(lambda: probe.diagnostics)
    assert 0.1 < probe.diagnostics["sim_node: status"]["peak_acceleration"] < LIMIT


def test_the_last_episodes_braking_does_not_reach_into_the_next():
    cell = describe("ur5e_sim", {"simulation.episodes": 3, "motion.horizon_s": 1.5})
    with running(cell), probing(cell.isolated_domain) as probe:
        probe.wait_for(lambda: len(probe.episodes) >= 2)
    assert [outcome.result for outcome in probe.episodes] == ["success", "success"]
