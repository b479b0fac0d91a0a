"""The whole control loop on the simulated cell, in lock step: no ROS, no threads, no wall clock."""

from dataclasses import replace

import numpy as np

from vla_ros.config import Config
from vla_ros.errors import ConfigError, VlaRosError
from vla_ros.messages import standard
from vla_ros.messages.inputs import arm_inputs, timeline_inputs
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.action_space import ActionSpace
from vla_ros.motion.link import HEARTBEAT_PERIOD_NS
from vla_ros.motion.scheduler import Scheduler
from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, RefusedError, Supervisor
from vla_ros.policies import Policy
from vla_ros.sim import pick
from vla_ros.sim.robot import ARM_COMMAND, Robot
from vla_ros.sim.scene import Scene, evaluation_scene
from vla_ros.timeline import Snapshot, Timeline


class LockStep:
    """Wires the parts together as the nodes do. Each inference takes `delay_ns`."""

    def __init__(
        self, policy: Policy, config: Config, scene: Scene, delay_ns: int = 0, blind: bool = False
    ) -> None:
        """With `blind`, the policy's force features are zero."""
        self.robot = Robot(scene, 1_000_000_000, config.simulation.interpolate_from_desired_state)
        contract = config.bind(policy.contract)
        self.timeline = Timeline(contract, config)
        self.supervisor = Supervisor(config)
        self.scheduler = Scheduler(self.timeline, config)
        self._policy, self._delay_ns, self._blind = policy, delay_ns, blind
        self._dry_run = config.dry_run
        self._space = ActionSpace(contract, config)
        self._inputs = (timeline_inputs(self.timeline), arm_inputs(self.supervisor.sensors))
        self._inferring: tuple[int, Trajectory | None, str] | None = None  # due, chunk, failure

    def play(self, instruction: str) -> pick.Outcome:
        """Let the cell settle, start the arm, and run until the judge has a verdict."""
        robot, supervisor = self.robot, self.supervisor
        self.timeline.instruction = instruction
        start_ns = robot.now_ns + pick.SETTLE_NS
        while robot.now_ns < start_ns:
            self.tick()
        try:
            supervisor.start(robot.now_ns)
        except RefusedError as error:
            raise ConfigError(f"The simulated arm cannot start: {error}.") from error
        judge = pick.Judge(robot, instruction)
        while True:
            self.tick()
            fault = supervisor.status().reason if supervisor.state == "fault" else ""
            if outcome := judge.verdict(fault):
                return outcome

    def tick(self) -> None:
        """Advance by one control cycle."""
        messages = self.robot.tick()
        now_ns, supervisor = self.robot.now_ns, self.supervisor
        for message in messages:
            for inputs in self._inputs:
                if read := inputs.get(message.topic, {}).get(message.type):
                    read(message.data, now_ns)
        for snapshot in self.timeline.advance(now_ns):
            self.scheduler.offer(snapshot)
        if now_ns % HEARTBEAT_PERIOD_NS == 0:
            supervisor.on_heartbeat(self.scheduler.heartbeat(now_ns), now_ns)
        if self._infer(now_ns) or now_ns % UPDATE_PERIOD_NS == 0 or supervisor.sensors.overload:
            self._command(now_ns)

    def _infer(self, now_ns: int) -> bool:
        """Start or finish an inference, and return whether motion got a chunk."""
        if snapshot := self.scheduler.take(now_ns):
            try:
                self._inferring = (now_ns + self._delay_ns, self._chunk(snapshot), "")
            except VlaRosError as error:
                self._inferring = (now_ns + self._delay_ns, None, str(error))
        if self._inferring is None or now_ns < self._inferring[0]:
            return False
        (_, chunk, failure), self._inferring = self._inferring, None
        if not self.scheduler.finish(failure) or chunk is None:
            return False
        self.supervisor.on_chunk(chunk, now_ns)
        return True

    def _chunk(self, snapshot: Snapshot) -> Trajectory:
        observation = snapshot.observation()
        if self._blind and observation.force is not None:
            observation = replace(observation, force=np.zeros_like(observation.force))
        actions = self._policy.predict(self._space.observe(observation))
        return self._space.to_chunk(actions, observation, self.scheduler.running_since_ns)

    def _command(self, now_ns: int) -> None:
        command = self.supervisor.update(now_ns)
        self.scheduler.on_status(self.supervisor.status())
        if self._dry_run:
            return
        if command.trajectory is not None:
            trajectory = self.supervisor.for_controller(command.trajectory)
            message = standard.joint_trajectory(ARM_COMMAND, now_ns, trajectory)
            self.robot.command_arm(message.deserialise())
        if command.gripper is not None:
            self.robot.command_gripper([command.gripper])


def run_episode(
    policy: Policy, config: Config, episode: int, delay_ns: int = 0, blind: bool = False
) -> pick.Outcome:
    """Play the episode that sim_node would stage under this number."""
    settings = config.simulation
    scene = evaluation_scene(settings.seed, episode, settings.color, settings.light)
    instruction = pick.instruction_for(scene, config.instruction)
    return LockStep(policy, config, scene, delay_ns, blind).play(instruction)
