"""One arm under motion's control: takes it over, gives it steps to follow, and lets it go."""

from dataclasses import replace
from math import tau

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import ArmSetup, Config, to_ns
from vla_ros.config.published_urdfs import PublishedUrdfs
from vla_ros.motion.collisions import CollisionGuard
from vla_ros.motion.controller.confirmed import ConfirmedOutput
from vla_ros.motion.controller.forward import ForwardOutput
from vla_ros.motion.controller.joints import ControllerJoints
from vla_ros.motion.controller.output import ControllerReport, Deliver, Output
from vla_ros.motion.controller.state import ControllerState
from vla_ros.motion.controller.trajectory_time import TrajectoryTime
from vla_ros.motion.controller.unconfirmed import UnconfirmedOutput
from vla_ros.motion.fence import Fence
from vla_ros.motion.frozen_sensors import FrozenSensors
from vla_ros.motion.glitches import GlitchWatch
from vla_ros.motion.plan import straight_duration_ns
from vla_ros.motion.plan_sender import Command, PlanSender
from vla_ros.motion.problems import Kind, Problem, problem_of
from vla_ros.motion.relief import Relief
from vla_ros.motion.resting_place import RestingPlace
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.spins import SpinWatch
from vla_ros.motion.splicer import Steps
from vla_ros.motion.tracking import TrackingWatch


class ArmCommander:
    """Joins one arm's parts. The rules on its pose and its chunks are in arm_checks.py.

    Plans run on trajectory time. `advance` moves that on, and other methods act at that instant.

    Attributes:
        gripper_problem: Set by whoever sends the gripper's commands.
    """

    def __init__(
        self, config: Config, setup: ArmSetup, collisions: CollisionGuard, deliver: Deliver
    ) -> None:
        arm = setup.arm
        self.setup = setup
        self.dry_run = config.dry_run
        self.gripper_problem: Problem | None = None
        self._config = config
        self._now_ns = 0
        self._horizon_ns = to_ns(config.motion.horizon_s)
        self._latency_ns = to_ns(arm.latency_s)
        self._time = TrajectoryTime(None if config.dry_run else arm.speed_scaling_topic)
        self._controller_joints = ControllerJoints(setup, config.dry_run)

        self.published_urdfs = PublishedUrdfs(setup)
        self.sensors = ArmSensors(config, setup)
        self._glitches = GlitchWatch(arm.joints, self.sensors.turns)
        self._frozen = FrozenSensors(config, setup, self.sensors)
        self.fence = Fence(arm, self._horizon_ns)
        self.resting_place = RestingPlace(arm, self.sensors, config.motion.horizon_s)
        output = self._new_output(publishes_state=False)
        self.sender = PlanSender(config, setup, output, self.fence, collisions, deliver)
        self.relief = Relief(self.sender, self.sensors, self.resting_place.max_sag)
        self.yielding = self.resting_place.yielding
        self._tracking = TrackingWatch(arm, self.sensors, self.commanded_ago, self.yielding)
        self._spins = SpinWatch(arm, self.sensors)

    @property
    def output(self) -> Output:
        return self.sender.output

    @property
    def needs_urdf(self) -> bool:
        return self.fence.needs_urdf

    @property
    def commanded(self) -> Array:
        """Where the controller is told to be now, (joints,)."""
        return self.commanded_ago(0)

    def commanded_ago(self, age_ns: int) -> Array:
        """Return (joints,): the position that the plan had `age_ns` ago."""
        return np.asarray(self.output.plan.state_at(self._time.ago(age_ns))[0])

    def at_rest(self, for_ns: int = 0) -> bool:
        """Whether no chunk is in progress, and the command has stood still for so long."""
        return self.sender.at_rest(self._time.ago(for_ns))

    def origin(self) -> Array:
        """Return where the next motion starts, (joints,). Needs `problem` to be None."""
        return self.resting_place.origin(self.output, self.commanded)

    def problem(self) -> Problem | None:
        """Say why the arm cannot be moved now, if it cannot."""
        if contradiction := self.published_urdfs.contradiction:
            return Problem(Kind.JOINT_LIMIT, contradiction)
        return self.sensor_problem() or self.output.problem()

    def sensor_problem(self) -> Problem | None:
        """Say why the joint states or the force cannot be believed, if they cannot."""
        return (
            self.sensors.problem(self._now_ns)
            or self._glitches.problem
            or self._frozen.joints_problem
            or self._frozen.force_problem
        )

    def joints_problem(self) -> Problem | None:
        """Say why the measured position cannot be used, if it cannot."""
        silence = problem_of(Kind.SENSOR, self.sensors.joints.problem(self._now_ns))
        return silence or self._glitches.problem or self._frozen.joints_problem

    def gripper_silence(self) -> Problem | None:
        """Say so if a gripper that is silent at rest has not answered a command."""
        return self.sensors.gripper.unanswered(self._now_ns) if self.sensors.gripper else None

    def shared_gripper_problem(self) -> Problem | None:
        """Say why we do not know what to tell a gripper that is in each of the arm's commands."""
        if not self._must_place_gripper:
            return None
        if self.sensors.gripper is None:
            return Problem(Kind.GRIPPER, "no entry of joint_states supplies the gripper's joint")
        return self.sensors.gripper.position_problem(self._now_ns)

    def in_own_turns(self, steps: Steps) -> Steps:
        """Return a chunk's steps with each continuous joint going on from its command."""
        turns = self.sensors.turns
        if not turns.columns:
            return steps
        return replace(steps, arm=turns.unwrapped(steps.arm, self.commanded))

    def tracking_problem(self) -> Problem | None:
        if self.dry_run or self.joints_problem():
            return None
        return self._tracking.problem(self._now_ns, self._time.now_ns)

    def on_report(self, report: ControllerReport) -> None:
        """Take in the report. The kind of output changes only while the arm is not ours."""
        output = self.output
        other_kind = ConfirmedOutput if not report.publishes_state else UnconfirmedOutput
        if isinstance(output, other_kind) and output.finished and not output.wanted:
            self.sender.output = self._new_output(report.publishes_state)
            self.output.advance(self._now_ns, 0)
        self.output.report = report
        self.yielding.on_offset(report.offset)
        self.sensors.clock.is_ours = report.simulated_time

    def on_state(self, state: ControllerState) -> None:
        """Take in the controller's state, whose numbers say best what it holds."""
        output, joints, turns = self.output, self._controller_joints, self.sensors.turns
        if not isinstance(output, ConfirmedOutput):
            return
        if turns.columns:
            if self._is_free and state.is_finite and not self.joints_problem():
                joints.turns = turns.offset_of(state.reference[0], self.sensors.position)
            state = replace(state, reference=state.reference - [joints.turns, 0 * joints.turns])
        is_newest = output.on_state(state)
        if joints.gripper and state.gripper is not None and is_newest and output.finished:
            joints.gripper.stand_at(state.gripper, self._time.now_ns)

    def advance(self, now_ns: int, elapsed_ns: int) -> None:
        """Let `elapsed_ns` pass. A gap longer than the horizon interrupts the plan."""
        self._now_ns = now_ns
        self.output.advance(now_ns, elapsed_ns)
        if elapsed_ns > self._horizon_ns and self.sender.following:
            # The plan has run out, and the rest of its chunk is from before that.
            text = f"motion_node was held up for {elapsed_ns / 1e9:.1f} s"
            self.output.interruption = Problem(Kind.CLOCK, text)
        self.relief.advance(elapsed_ns)

    def observe(self) -> None:
        """Take in what the sensors and the controller have said. Call it before deciding."""
        if self._is_free:
            self.sensors.turns.add(self.published_urdfs.continuous_joints)
        if self.sensors.gripper and not self.output.wanted:
            self.sensors.gripper.stop_waiting()
        if self.sensors.joints.problem(self._now_ns):
            self._glitches.on_silence(self._now_ns)
        else:
            self._glitches.on_position(self.sensors.position)
            if not self.sensors.overload or not self.output.wanted:  # a force stop must not wait
                self._frozen.observe(commanded_at_rest=self.output.finished)
        self.output.observe()
        if self._spins.watching and not self.joints_problem():
            self._stop_spins()

    def take_over(self) -> None:
        """Make the arm ours, from wherever its controller holds it."""
        output, joints = self.output, self._controller_joints
        if self._must_place_gripper and joints.gripper and self.sensors.gripper:
            joints.gripper.stand_at(self.sensors.gripper.hold_position, self._time.now_ns)
        if not output.wanted:  # a stall goes on counting through a hold
            self._tracking.reset()
            self.yielding.allow_present(self.sensors.position)
        output.wanted = True
        self.sender.pace.reset()
        self.relief.forget()
        if not output.finished:
            return
        origin, commanded, blend_ns = self.origin(), self.commanded, 0
        away = np.abs(origin - commanded)
        if output.uncertain or away.any():
            # An arm that nobody has moved may be blocked, with its controller where we left it.
            place = self.resting_place
            distances = place.max_sag + away * place.left_alone(commanded)
            blend_ns = straight_duration_ns(distances, self.sender.planner.limits)
            if not (self.dry_run or isinstance(output, ConfirmedOutput)):
                joints.turns = self.sensors.turns.hardware_offset
                self._spins.begin()
        output.take_over(origin, blend_ns)

    def follow(self, steps: Steps, age_ns: int | None, offsets: bool = False) -> None:
        """Splice steps onto the motion that is under way.

        Args:
            steps: Joint targets, timed from their observation.
            age_ns: How long ago that was. Steps that are already overdue are dropped. With None
                the arm is at rest, and plays every step from as soon as it can move.
            offsets: Whether the policy counts its actions from the measured state.
        """
        output = self.output
        start_ns = output.ready_ns if age_ns is None else output.time.ago(age_ns) - self._latency_ns
        timed = Steps(start_ns + steps.due_ns, steps.arm, steps.gripper)
        self.sender.follow(timed)
        self._tracking.steps, self._tracking.offsets = timed, offsets

    def start_move(self, path: Steps) -> None:
        """Set off from rest along a path that is timed from its own start."""
        self.follow(path, None)

    def release(self) -> None:
        """Leave the arm to another commander."""
        self.sender.release()
        self.relief.forget()
        self.resting_place.forget()
        self._spins.end()
        if self.sensors.gripper:
            self.sensors.gripper.note_held_by(None)

    def update(self) -> Command:
        """Send the controller its next plan, if one is due, and return that with the gripper's."""
        if self.sensors.overload:  # an ordinary stop may be waiting for the plan to run out
            self.sender.brake(urgent=True)
        if self.output.wanted and self.output.uncertain and not self.problem():
            self.take_over()
        if self.relief.waiting and not self.problem() and (sending := self.relief.try_to_start()):
            return Command(sending)
        self.relief.stop_for_collision()
        command = self.sender.update()
        if delayed := self.sender.delayed_steps:  # an arm that we slow has not stalled
            self._tracking.steps = delayed
        if command.arm is not None:
            self._spins.on_command(self._now_ns)
        if command.gripper is not None and self.sensors.gripper:
            self.sensors.gripper.on_command(command.gripper, self._now_ns)
        return command

    def note_position(self, retracing: bool) -> None:
        """Remember where our commands have taken the arm. Call it after `update`."""
        if not self.joints_problem():
            self.sensors.follow_tool()
        if not self.dry_run and not self.joints_problem():
            self.resting_place.note(commanding=not self.output.finished, retracing=retracing)
        shared = self._controller_joints.gripper
        if shared and self.sensors.gripper and not self.output.finished:
            self.sensors.gripper.note_held_by(shared.target)

    def _stop_spins(self) -> None:
        """Braking would not do: the joint is on its way to a command that already stands."""
        output, turns, position = self.output, self.sensors.turns, self.commanded.copy()
        spins = self._spins.spins(position, output.wanted, self._now_ns)
        if not spins:
            return
        for column, way in spins.items():
            turns.correct(column, -way * tau)
            position[column] = self.sensors.position[column]
        if output.wanted:
            output.failure = self._spins.problem(min(spins))
        self.sender.release()
        self.relief.forget()
        self.resting_place.forget()
        self._controller_joints.turns = turns.hardware_offset
        output.step_to(position)

    @property
    def _is_free(self) -> bool:
        """Whether the arm is not ours, and the controller is on no plan of ours."""
        return self.output.finished and not self.output.wanted

    @property
    def _must_place_gripper(self) -> bool:
        """Whether a shared gripper may have been moved, and its controller does not say where."""
        says = isinstance(self.output, ConfirmedOutput)
        return self._controller_joints.gripper is not None and self._is_free and not says

    def _new_output(self, publishes_state: bool) -> Output:
        kind: type[Output] = ConfirmedOutput if publishes_state else UnconfirmedOutput
        if self.dry_run or self.setup.arm.takes_positions:
            kind = Output if self.dry_run else ForwardOutput
        return kind(self._config, self.setup.arm, self.sensors, self._time, self._controller_joints)
