"""The whole control loop on the simulated cell, in lock step: no ROS, no threads, no wall clock."""

from dataclasses import replace

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import Config
from vla_ros.errors import ConfigError
from vla_ros.evaluation.control_loop import ControlLoop
from vla_ros.inference.policy_loop import PolicyLoop
from vla_ros.messages import standard
from vla_ros.messages.inputs import timeline_inputs
from vla_ros.motion.controller.output import ControllerReport
from vla_ros.motion.controller.state import ControllerState
from vla_ros.motion.plan_sender import Command
from vla_ros.motion.supervisor import RefusedError
from vla_ros.policies import Policy
from vla_ros.sim.judging import SETTLE_NS, Outcome
from vla_ros.sim.robot import ARM_COMMAND, Robot
from vla_ros.sim.scene import Scene
from vla_ros.sim.tasks import TASKS, stage
from vla_ros.timeline import Observation, Timeline


class _WithoutForce(Policy):
    """Gives a policy zeros for its force features, to show how much it relies on them."""

    def __init__(self, policy: Policy) -> None:
        self.contract, self._policy = policy.contract, policy

    def predict(self, observation: Observation) -> Array:
        if observation.force is not None:
            observation = replace(observation, force=np.zeros_like(observation.force))
        return self._policy.predict(observation)


class LockStep:
    """Runs a policy in closed loop on the simulated cell, one control cycle at a time.

    Args:
        policy: The policy to run.
        config: The simulated robot.
        scene: The task and its objects.
        delay_ns: The simulated time that each inference takes.
        blind: Whether the policy is given zeros in place of its force features.
    """

    def __init__(
        self, policy: Policy, config: Config, scene: Scene, delay_ns: int = 0, blind: bool = False
    ) -> None:
        config = config.for_lock_step()
        from_desired_state = config.simulation.interpolate_from_desired_state
        self.robot = Robot(scene, 1_000_000_000, from_desired_state, config.arm.yields)
        contract = config.bind(policy.contract)
        self.timeline = Timeline(contract, config)
        policy_loop = PolicyLoop(_WithoutForce(policy) if blind else policy, self.timeline, config)
        self._loop = ControlLoop(policy_loop, config, delay_ns)
        self.supervisor, self.scheduler = self._loop.supervisor, policy_loop.scheduler
        self._dry_run = config.dry_run
        self._inputs = (timeline_inputs(self.timeline), self.supervisor.inputs())
        report = ControllerReport(publishes_state=True)
        self.supervisor.on_controller_report(0, report, self.robot.now_ns)

    def play(self, instruction: str) -> Outcome:
        """Let the cell settle, start the arm, and run until the judge has a verdict."""
        robot, supervisor = self.robot, self.supervisor
        self.timeline.instruction = instruction
        start_ns = robot.now_ns + SETTLE_NS
        while robot.now_ns < start_ns:
            self.tick()
        try:
            supervisor.start(robot.now_ns)
        except RefusedError as error:
            raise ConfigError(f"The simulated arm cannot start: {error}.") from error
        judge = TASKS[robot.cell.scene.task].judge(robot, instruction)
        while True:
            self.tick()
            fault = supervisor.status().reason if supervisor.state == "fault" else ""
            if outcome := judge.verdict(fault):
                return outcome

    def tick(self) -> None:
        """Advance by one control cycle."""
        cycle_ns, messages = self.robot.now_ns, self.robot.tick()
        now_ns = self.robot.now_ns
        state = ControllerState(cycle_ns, self.robot.controller.reference[:2])
        self.supervisor.on_controller_state(0, state, now_ns)
        if (offset := self.robot.offset) is not None:
            report = ControllerReport(publishes_state=True, offset=tuple(offset.tolist()))
            self.supervisor.on_controller_report(0, report, now_ns)
        for message in messages:
            for inputs in self._inputs:
                if read := inputs.get(message.topic, {}).get(message.type):
                    read(message.data, now_ns)
        commands = self._loop.tick(now_ns)
        if commands is not None and not self._dry_run:
            self._send(commands[0], now_ns)

    def _send(self, command: Command, now_ns: int) -> None:
        if command.arm is not None:
            message = standard.joint_trajectory(ARM_COMMAND, now_ns, command.arm.trajectory)
            self.robot.command_arm(message.deserialise())
        if command.gripper is not None:
            self.robot.command_gripper([command.gripper])


def run_episode(
    policy: Policy, config: Config, episode: int, delay_ns: int = 0, blind: bool = False
) -> Outcome:
    """Play the episode that sim_node would stage under this number."""
    scene, instruction = stage(config, episode)
    return LockStep(policy, config, scene, delay_ns, blind).play(instruction)
