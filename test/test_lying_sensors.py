"""The whole loop on the simulated cell's physics, with a sensor that repeats under fresh stamps."""

from dataclasses import replace

import numpy as np
import pytest

from vla_ros import Policy
from vla_ros.config import load_config
from vla_ros.contract import SHIPPED_CHECKPOINTS, Contract
from vla_ros.evaluation.simulated.lockstep import LockStep
from vla_ros.messages import cdr
from vla_ros.sim import cell
from vla_ros.sim.judging import SETTLE_NS
from vla_ros.sim.robot import CAMERAS, FORCE, JOINT_STATES
from vla_ros.sim.tasks import stage

# With no fence, so that only the rule under test can stop the arm.
OPEN = {
    "arm.workspace_min_m": [-1, -1, -0.3],
    "arm.workspace_max_m": [1, 1, 1],
    "arm.floor_m": -0.3,
}
TURN, DOWN = np.array([0.5, 0, 0, 0, 0, 0]), np.array([0, 0.2, 0, 0, 0, 0])


class Offsets(Policy):
    """Always asks for the same joint speeds, from wherever the arm is measured to be."""

    def __init__(self, speeds):
        self.contract = Contract.load(SHIPPED_CHECKPOINTS / "pick")
        steps = np.arange(1, self.contract.action.chunk_length + 1)
        self._actions = np.outer(steps * self.contract.step_period_ns / 1e9, [*speeds, 0])

    def predict(self, observation):
        return self._actions


class Run:
    """`topic` repeats its last message from `after_s` on, which counts from the start."""

    def __init__(self, speeds, topic=None, after_s=0.0, **overrides):
        config = load_config("ur5e_sim", {**OPEN, "instruction": "go", **overrides})
        self.loop = LockStep(Offsets(speeds), config, stage(config, 0)[0])
        self.robot, self.supervisor = self.loop.robot, self.loop.supervisor
        self.topic, self.peak_force_n = topic, 0.0
        self._freeze_ns = self.robot.now_ns + SETTLE_NS + round(after_s * 1e9)
        self._last, self._tick, self.robot.tick = None, self.robot.tick, self._lying_tick
        self.play(SETTLE_NS / 1e9, until_stopped=False)
        self.supervisor.start(self.robot.now_ns)

    def _lying_tick(self):
        messages = self._tick()
        for index, message in enumerate(messages):
            if message.topic == FORCE:
                force = np.subtract(
                    cdr.read_wrench(message.data)[1], self.robot.cell.scene.force_bias
                )
                self.peak_force_n = max(self.peak_force_n, np.linalg.norm(force[:3]))
            if message.topic == self.topic:
                if self._last is None or self.robot.now_ns < self._freeze_ns:
                    self._last, self.frozen_at = message.data, self.robot.cell.positions
                messages[index] = replace(message, data=message.data[:12] + self._last[12:])
        return messages

    def play(self, seconds, until_stopped=True):
        """Return the state once the arm has been stopped and has braked, or at the end."""
        end_ns = self.robot.now_ns + seconds * 1e9
        while self.robot.now_ns < end_ns:
            self.loop.tick()
            if until_stopped and self.supervisor.state != "running":
                return self.play(0.6, until_stopped=False)
        return str(self.supervisor.status())

    @property
    def blind_rad(self):
        return np.abs(self.robot.cell.positions - self.frozen_at)[:6].max()


@pytest.mark.parametrize(("after_s", "most_rad"), [(0.3, 0.08), (-9, 0.2)])
def test_a_frozen_force_sensor_holds_the_arm_before_it_presses(after_s, most_rad):
    run = Run(DOWN, FORCE, after_s)
    assert run.play(4).startswith(f"holding: {FORCE} is frozen")
    assert run.blind_rad < most_rad
    assert run.peak_force_n < 40


@pytest.mark.parametrize("camera", CAMERAS.values())
@pytest.mark.parametrize("after_s", [0.5, -9])
def test_a_frozen_camera_holds_the_arm(camera, after_s):
    run = Run(TURN, camera, after_s)
    assert run.play(4).startswith(f"holding: {camera} is frozen")
    assert run.blind_rad < 0.4


def test_the_hold_ends_when_the_sensor_lives_again_and_is_a_fault_if_it_does_not():
    run = Run(TURN, FORCE, 0.3, **{"motion.max_hold_s": 1.0})
    run.play(2)
    run.topic = None
    assert run.play(0.3, until_stopped=False) == "running"
    run.topic = FORCE
    assert run.play(2, until_stopped=False).startswith("fault: held for over 1 s")


def test_frozen_joints_without_noise_fault_under_a_policy_of_offsets():
    run = Run(0.4 * TURN, JOINT_STATES, 0.5)
    assert "joint states are frozen" in run.play(3)
    assert run.supervisor.state == "fault"
    assert run.blind_rad < 0.15


@pytest.mark.parametrize("speed", [0.1, 0.2])
def test_an_arm_that_the_table_blocks_faults_with_no_force_limit_to_stop_it(speed):
    run = Run(DOWN * speed / 0.2, FORCE, **{"force.may_repeat": True})
    assert run.play(0.45 / speed) == "running"  # it is still on its way down
    assert run.play(1.5 + 0.25 / speed).startswith("fault: shoulder_lift_joint")


def test_a_simulator_without_noise_is_not_stopped(monkeypatch):
    monkeypatch.setattr(cell, "_FORCE_NOISE", np.zeros(6))
    assert Run(0 * TURN).play(3) == "running"
    assert Run(0.4 * TURN).play(3) == "running"
