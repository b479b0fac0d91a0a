"""Decides who has the arms: it starts one activity at a time, ends it, and latches faults."""

from collections import deque
from collections.abc import Callable
from functools import partial

from vla_ros.config import Config
from vla_ros.errors import MessageError, VlaRosError
from vla_ros.messages.inputs import Inputs, arm_inputs, joint_inputs, merged
from vla_ros.messages.status import Heartbeat, MotionStatus, PlanDetails, State
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion import arm_checks, interlocks, slow_paths
from vla_ros.motion.activities.activity import Activity, Outcome, Result
from vla_ros.motion.activities.follow_policy import FollowPolicy
from vla_ros.motion.activities.manual_moves import BackOff, GoHome
from vla_ros.motion.arm_commander import ArmCommander
from vla_ros.motion.arms import Arms
from vla_ros.motion.chunks import malformed
from vla_ros.motion.collisions import CollisionGuard
from vla_ros.motion.controller.output import ControllerReport, Sending
from vla_ros.motion.controller.state import ControllerState
from vla_ros.motion.plan_sender import Command
from vla_ros.motion.problems import Kind, Problem, Severity, first, problem_of
from vla_ros.motion.rivals import Rivals
from vla_ros.motion.situation import Situation
from vla_ros.motion.stop_rules import fault_in

# A stale sensor or a silent policy is noticed within this. A force stop does not wait for it.
UPDATE_PERIOD_NS = 20_000_000

# As many as the subscription to robot_description holds.
_MAX_WAITING_URDFS = 10


class RefusedError(VlaRosError):
    """An operator's request cannot be met now."""


class Supervisor:
    """idle → an activity → idle or fault. A fault waits for `reset`.

    Outwardly, idle is `stopping` for as long as a controller may still be sent something.
    Call `update` every `UPDATE_PERIOD_NS`, and at once after any other method or an overload.
    Every `now_ns` is the time on ROS's clock.

    Args:
        config: The robot.
        deliver: Publishes a message to the trajectory controller of the arm with that index, and
            returns True; or returns False if its deadline has passed. Only a plan that was
            delivered is built upon. A caller whose clock stands still during `update` may leave
            this out, and send what `update` returns.

    Attributes:
        collisions: Checks the plans of all arms.
        sensors: Those of the first arm.
        last_outcome: How the last activity ended.
    """

    def __init__(
        self, config: Config, deliver: Callable[[int, Sending], bool] = lambda arm, sending: True
    ) -> None:
        self.collisions = CollisionGuard(config)
        self.arms = Arms(
            ArmCommander(config, setup, self.collisions, partial(deliver, index))
            for index, setup in enumerate(config.robot)
        )
        self.sensors = self.arms[0].sensors
        self.last_outcome: Outcome | None = None
        self._config = config
        self._situation = Situation(config, self.arms, self.collisions)
        self._activity: Activity | None = None
        self._fault: Problem | None = None
        self._why_not_start: Problem | None = None
        self._now_ns: int | None = None
        self._stopped_ns = 0
        self._waiting_urdfs: deque[str] = deque(maxlen=_MAX_WAITING_URDFS)

    @property
    def state(self) -> State:
        if self._activity is not None:
            return self._activity.state
        return "fault" if self._fault else "idle"

    @property
    def active(self) -> bool:
        return self._activity is not None

    @property
    def overloaded(self) -> bool:
        """Whether a force sample calls for an `update` now."""
        if self._activity is not None:
            for arm in self.arms:  # this runs for every sample, and `any` would double its cost
                if arm.sensors.overload is not None:
                    return True
        return False

    @property
    def sending(self) -> bool:
        """Whether a controller may still be sent something."""
        return any(arm.sender.sending for arm in self.arms)

    def inputs(self) -> Inputs:
        """Return the readers of the arms' joint and force topics."""
        return merged(arm_inputs(arm.sensors) for arm in self.arms)

    def gripper_inputs(self) -> Inputs:
        """Return the readers of the topics that have a gripper's joint, and not its arm's."""
        return merged(
            {topic: readers}
            for arm in self.arms
            if arm.sensors.gripper is not None
            for topic, readers in joint_inputs(arm.sensors.gripper).items()
            if topic not in arm.sensors.joints.topics
        )

    def status(self) -> MotionStatus:
        activity, policy, planner = self._activity, self._situation.policy, self._situation.planner
        state, reason = self.state, str(self._fault or self._why_not_start or "")
        if activity is not None:
            reason = activity.reason
        elif state == "idle" and self.sending:
            state, reason = "stopping", ""
        guidance = planner.guidance(self._now_ns or 0)
        return MotionStatus(
            state=state,
            reason=reason,
            since_ns=max(
                activity.since_ns if activity else self._stopped_ns, policy.instruction_ns
            ),
            fresh_after_ns=activity.fresh_after_ns if activity else self._stopped_ns,
            busy=activity is not None and activity.busy,
            tares={
                arm.setup.force_name: arm.sensors.tare
                for arm in self.arms
                if arm.sensors.tare is not None
            },
            instruction=policy.instruction,
            speed=guidance.speed or planner.speed,
            decision=guidance.decision,
        )

    def update(self, now_ns: int) -> list[Command]:
        """Apply the stop rules, and return each arm's commands."""
        self._observe(now_ns)
        self.collisions.update()
        self._situation.planner.update_speed(now_ns)
        if self._activity is not None:
            self._run(self._activity, now_ns)
        elif self._fault is None:
            self._why_not_start = self._situation.why_not_start(now_ns)
        commands = [arm.update() for arm in self.arms]
        activity = self._activity
        for arm in self.arms:
            arm.note_position(retracing=activity is not None and activity.retraces)
        if activity is not None:
            activity.after_commands(now_ns)
        return commands

    # An operator's requests. Each may raise RefusedError.

    def start(self, now_ns: int) -> None:
        """Follow the policy from now on. It changes nothing if that is under way already."""
        self._observe(now_ns)
        if not isinstance(self._activity, FollowPolicy):
            self._require_idle()
            _refuse_for(self._situation.why_not_start(now_ns))
            self.collisions.settle([arm.origin() for arm in self.arms])
            self._activity = FollowPolicy(self._situation, self._config, now_ns)

    def home(self, now_ns: int) -> None:
        """Move each arm slowly, in a straight line in joint space, to its `home`."""
        self._observe(now_ns)
        if not all(arm.setup.arm.home for arm in self.arms):
            raise RefusedError("the config has no arm.home")
        self._require_idle()
        _refuse_for(self._situation.why_not_move_manually() or self._situation.load())
        horizon_s = self._config.motion.horizon_s
        paths = []
        for arm in self.arms:
            origin = arm.origin()
            home = arm.sensors.turns.goal_from(origin, arm.setup.arm.home)
            _refuse_for(arm_checks.long_way_home(arm, home))
            paths.append(slow_paths.way_home(arm.setup.arm, origin, home, horizon_s))
            _refuse_for(arm.fence.way_home_problem(arm.sensors.position, paths[-1]))
        origins = [arm.origin() for arm in self.arms]
        if problem := self.collisions.move_problem("the straight way home", origins, paths):
            raise RefusedError(f"{problem}. Jog the arm clear of it")
        self._activity = GoHome(self.arms, paths, now_ns)

    def back_off(self, now_ns: int) -> None:
        """Retreat slowly along the path by which the arms came into a contact."""
        self._observe(now_ns)
        self._require_idle()
        _refuse_for(self._situation.why_not_move_manually())
        origins = [arm.origin() for arm in self.arms]
        trails = [arm.resting_place.trail for arm in self.arms]
        paths = [trail.copy().way_back(at) for trail, at in zip(trails, origins, strict=True)]
        if not any(paths):
            raise RefusedError("there is no path to retrace from here. Move the arm clear by hand")
        if problem := self.collisions.move_problem("the way back", origins, paths):
            raise RefusedError(f"{problem}. Move the arm clear by hand")
        paths = [trail.way_back(at) for trail, at in zip(trails, origins, strict=True)]
        self._activity = BackOff(self.arms, paths, now_ns)

    def stop(self, now_ns: int) -> None:
        """Brake, and end the activity. A fault stays."""
        self._advance_to(now_ns)
        for arm in self.arms:
            arm.relief.stop(urgent=False)
        if self._activity is not None:
            self._end(Outcome(Result.CANCELLED), now_ns)

    def reset(self, now_ns: int) -> None:
        """Clear a fault, or stop. Either way the arm stays still until the next start."""
        self._advance_to(now_ns)
        self._end(Outcome(Result.CANCELLED), now_ns)

    def tare(self, now_ns: int) -> None:
        """Take each force sensor's reading as zero, on the operator's word that it is free."""
        self._advance_to(now_ns)
        forces = [arm.sensors.force for arm in self.arms if arm.sensors.force is not None]
        if not forces:
            raise RefusedError("the config has no force section")
        _refuse_for(first(problem_of(Kind.SENSOR, force.problem(now_ns)) for force in forces))
        if self.active or not self.arms.at_rest():
            raise RefusedError("the arm may be moving; call vla/stop first")
        for arm in self.arms:
            arm.sensors.take_tare(free=True)

    # What the policy side, the controllers and other programs say.

    def on_chunk(self, chunk: Trajectory, now_ns: int) -> bool:
        """Return whether the arms follow it."""
        self._advance_to(now_ns)
        if not isinstance(self._activity, FollowPolicy):
            return False
        verdict = self._activity.on_chunk(chunk, now_ns)
        if verdict.fault:
            self.fault(verdict.fault, now_ns)
        return verdict.followed

    def on_bad_chunk(self, error: MessageError, now_ns: int) -> None:
        """A message on the chunks' topic could not be read."""
        if isinstance(self._activity, FollowPolicy):
            self.fault(malformed(error), now_ns)

    def on_heartbeat(self, heartbeat: Heartbeat, now_ns: int) -> None:
        self._advance_to(now_ns)
        self._situation.policy.on_heartbeat(heartbeat, now_ns)
        self._check_sender(
            heartbeat, self._situation.policy.rivals, interlocks.RIVAL_POLICY, now_ns
        )

    def on_planner_heartbeat(self, heartbeat: Heartbeat, now_ns: int) -> None:
        self._advance_to(now_ns)
        rivals = self._situation.planner.rivals
        rivals.on_heartbeat(heartbeat.sender, now_ns)
        self._check_sender(heartbeat, rivals, interlocks.RIVAL_PLANNER, now_ns)

    def on_instruction(self, instruction: str, now_ns: int) -> None:
        """A changed instruction makes a running policy wait for a fresh observation."""
        self._advance_to(now_ns)
        changed = self._situation.policy.on_instruction(instruction, now_ns)
        if changed and isinstance(self._activity, FollowPolicy):
            self._activity.look_again(now_ns)

    def on_plan(self, plan: PlanDetails | None, now_ns: int) -> None:
        """None stands for a message that could not be read, and withdraws the last decision."""
        self._advance_to(now_ns)
        self._situation.planner.last = plan

    def on_halt(self, halt: bool, now_ns: int) -> None:
        self._advance_to(now_ns)
        self._situation.interlocks.on_halt(halt)
        if halt:
            self.fault(interlocks.HALTED, now_ns)

    def on_rival(self, now_ns: int) -> None:
        """Another motion_node has been heard. It gets the same requests, whatever its config."""
        self._advance_to(now_ns)
        self._situation.interlocks.on_rival()
        if self.active:
            self.fault(interlocks.RIVAL, now_ns)

    def on_other_command(self, arm: int, now_ns: int, grip: float | None = None) -> None:
        """Another program has published on the command topic of the arm with this index.

        `grip` is where that command leaves a gripper in the arm's controller, if it says so.
        """
        self._advance_to(now_ns)
        topic = self.arms[arm].setup.arm.command_topic
        self._give_way(self.arms[arm], interlocks.other_command(topic), now_ns)
        if (gripper := self.arms[arm].sensors.gripper) and grip is not None:
            gripper.note_held_by(grip)

    def on_controller_report(self, arm: int, report: ControllerReport, now_ns: int) -> None:
        self._advance_to(now_ns)
        self.arms[arm].on_report(report)
        if report.goal:  # it may be over before the next update
            self._give_way(self.arms[arm], interlocks.OTHER_GOAL, now_ns)

    def on_controller_state(self, arm: int, state: ControllerState, now_ns: int) -> None:
        self._advance_to(now_ns)
        self.arms[arm].on_state(state)

    def on_speed_scaling(self, arm: int, percent: float, now_ns: int) -> None:
        """Take the speed slider's setting, from 0 to 100, of the arm with the index `arm`."""
        self._advance_to(now_ns)
        if not self._config.dry_run:
            self.arms[arm].output.time.set_percent(percent)

    def on_urdf(self, urdf: str) -> None:
        """Take a published description. Reading it takes longer than a force stop may wait.

        So collision checking holds a moving arm first, and the rest waits for the activity's end.
        """
        for index in range(len(self.arms)):
            self.collisions.load_urdf(index, urdf)
        self._waiting_urdfs.append(urdf)
        self._load_urdfs()

    def on_clock_step(self, step_ns: int, now_ns: int) -> None:
        """The clock has been set on by `step_ns`. A step backwards is also noticed without this."""
        self._now_ns = min((self._now_ns or 0) + step_ns, now_ns)
        self._advance_to(now_ns)
        self._situation.policy.forget(now_ns)
        self._situation.planner.last = None
        self._stopped_ns = now_ns
        for arm in self.arms:
            arm.sensors.clear()
            arm.output.on_clock_step()
        jump = Problem(Kind.CLOCK, f"the clock jumped by {step_ns / 1e9:+.2f} s")
        if self._activity is not None and (outcome := self._activity.interrupt(jump, now_ns)):
            self._end(outcome, now_ns)

    def fault(self, problem: Problem, now_ns: int) -> None:
        """Latch a fault, whether or not there is an activity. The first one's reason stays."""
        self._advance_to(now_ns)
        if self._fault is None:
            self._end(Outcome(Result.FAULTED, problem), now_ns)
        elif problem.severity is Severity.URGENT:
            self.arms.brake_urgently()

    def _check_sender(self, beat: Heartbeat, rivals: Rivals, rival: Problem, now_ns: int) -> None:
        """Chunks and decisions do not say whose they are, so with two senders neither is obeyed."""
        if beat.suspended:
            self.fault(interlocks.SUSPENDED, now_ns)
        elif rivals.present(now_ns) and isinstance(self._activity, FollowPolicy):
            self.fault(rival, now_ns)

    def _run(self, activity: Activity, now_ns: int) -> None:
        for arm in self.arms:
            if arm.sensors.overload:
                arm.resting_place.trail.mark_contact()
        interruption = first(arm.output.interruption for arm in self.arms)
        outcome = fault_in(self.arms, activity.moves_gripper)
        if outcome := outcome or activity.update(interruption, now_ns):
            self._end(outcome, now_ns)

    def _end(self, outcome: Outcome, now_ns: int) -> None:
        """Brake the arms, and go to a fault if the outcome has a problem, or else to idle."""
        if self._activity is not None:
            self.last_outcome = outcome
        self._activity = self._why_not_start = None
        self._fault, self._stopped_ns = outcome.problem, now_ns
        self.arms.end_activity()
        if outcome.problem and outcome.problem.severity is Severity.URGENT:
            self.arms.brake_urgently()
        for index in outcome.blocked_arms:
            self.arms[index].relief.request()

    def _give_way(self, arm: ArmCommander, problem: Problem, now_ns: int) -> None:
        """Even a stop would overwrite the other program's command, so that arm is sent none."""
        self._situation.interlocks.on_commander(problem)
        arm.release()
        if self.active:
            self.fault(problem.as_fault("gave way: "), now_ns)

    def _load_urdfs(self) -> None:
        if not self._config.dry_run and (self.active or self.sending or not self.arms.at_rest()):
            return
        while self._waiting_urdfs:
            urdf = self._waiting_urdfs.popleft()
            for arm in self.arms:
                arm.yielding.on_urdf(urdf)
                arm.sensors.load_urdf(urdf)

    def _observe(self, now_ns: int) -> None:
        self._advance_to(now_ns)
        if self._waiting_urdfs:
            self._load_urdfs()
        for arm in self.arms:
            if arm.output.report.goal:
                self._give_way(arm, interlocks.OTHER_GOAL, now_ns)
            arm.observe()

    def _advance_to(self, now_ns: int) -> None:
        elapsed_ns = 0 if self._now_ns is None else now_ns - self._now_ns
        if elapsed_ns < 0:
            self.on_clock_step(elapsed_ns, now_ns)
            return
        self._now_ns = now_ns
        self._situation.interlocks.advance(elapsed_ns)
        if self._activity is not None:
            self._activity.advance(elapsed_ns)
        for arm in self.arms:
            arm.advance(now_ns, elapsed_ns)

    def _require_idle(self) -> None:
        if self._fault is not None:
            raise RefusedError(f"there is a fault ({self._fault}); call vla/reset first")
        if self._activity is not None:
            raise RefusedError(f"the arm is {self._activity.name}; call vla/stop first")


def _refuse_for(problem: Problem | None) -> None:
    if problem is not None:
        raise RefusedError(problem.text)
