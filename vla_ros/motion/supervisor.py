"""Decides whether the arms may move: the states, and every reason to stop."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress

from vla_ros.config import Config, to_ns
from vla_ros.errors import MessageError, VlaRosError
from vla_ros.messages.inputs import Inputs, arm_inputs, merged
from vla_ros.messages.status import Heartbeat, MotionStatus, PlanDetails, State
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.chunks import steps_of
from vla_ros.motion.commander import Command
from vla_ros.motion.controller.output import ControllerReport
from vla_ros.motion.controller.state import ControllerState
from vla_ros.motion.guidance import Guidance, guidance
from vla_ros.motion.interlocks import RIVAL, Interlocks
from vla_ros.motion.limb import Limb
from vla_ros.motion.manual_moves import way_home
from vla_ros.motion.policy_watch import PolicyWatch
from vla_ros.motion.splicer import Steps

UPDATE_PERIOD_NS = 20_000_000
# For the next update, and then for the plan before it to be confirmed.
_STOP_WAITS_NS = 4 * UPDATE_PERIOD_NS
_HOMING, _BACKING_OFF = "going home", "backing off"
_GOAL = "another program has a FollowJointTrajectory goal on the arm's controller"


class RefusedError(VlaRosError):
    """An operator's request cannot be met now."""


class Supervisor:
    """idle → running ⇄ holding → fault. Holding resumes by itself; a fault waits for `reset`.

    Outwardly, idle is `stopping` for as long as a controller may still be sent something.

    Call `update` every `UPDATE_PERIOD_NS`, and at once after any other method or an overload.
    Whatever stops one arm stops both.

    Attributes:
        sensors: Those of the first arm, whose tare the policy shares.
    """

    def __init__(self, config: Config) -> None:
        self.arms = [Limb(one) for one in config.each_arm()]
        self.sensors = self.arms[0].sensors
        self.state: State = "idle"
        self._config = config
        self._policy = PolicyWatch(config)
        self._interlocks = Interlocks()
        self._plan: PlanDetails | None = None
        self._max_age_ns = to_ns(config.motion.max_observation_age_s)
        self._reason = self._errand = self._chunk_problem = ""
        self._now_ns: int | None = None
        self._since_ns = self._fresh_after_ns = self._episode_ns = 0
        self._busy, self._speed = False, 1.0

    @property
    def active(self) -> bool:
        return self.state in ("running", "holding")

    @property
    def overloaded(self) -> bool:
        """Whether a force sample calls for an `update` now."""
        return self.active and bool(self.sensors.overload or self.arms[-1].sensors.overload)

    @property
    def sending(self) -> bool:
        return any(limb.sending for limb in self.arms)

    def inputs(self) -> Inputs:
        return merged(arm_inputs(limb.sensors) for limb in self.arms)

    def status(self) -> MotionStatus:
        guided, stopping = self._guidance(), self.state == "idle" and self.sending
        return MotionStatus(
            state="stopping" if stopping else self.state,
            reason="" if stopping else self._reason,
            since_ns=max(self._since_ns, self._policy.instruction_ns),
            fresh_after_ns=self._fresh_after_ns,
            busy=self._busy or bool(self._errand),
            tare=self.sensors.tare,
            instruction=self._policy.instruction,
            speed=guided.speed or self._speed,
            decision=guided.decision,
        )

    def start(self, now_ns: int) -> None:
        self._observe(now_ns)
        if self.active and not self._errand:
            return
        self._refuse_unless_idle(self._obstacle_to_start(now_ns))
        self._begin("", now_ns)

    def home(self, now_ns: int) -> None:
        self._observe(now_ns)
        if not all(limb.arm.home for limb in self.arms):
            raise RefusedError("the config has no arm.home")
        self._refuse_unless_idle(self._obstacle_to_errand() or self._loaded())
        horizon_s = self._config.motion.horizon_s
        ways = [way_home(limb.arm, limb.origin(), horizon_s) for limb in self.arms]
        if bound := _first(map(Limb.way_problem, self.arms, ways)):
            raise RefusedError(f"the straight way home would take {bound}. Jog the arm nearer")
        self._begin(_HOMING, now_ns, ways)

    def back_off(self, now_ns: int) -> None:
        self._observe(now_ns)
        self._refuse_unless_idle(self._obstacle_to_errand())
        ways = [limb.trail.way_back(limb.origin()) for limb in self.arms]
        if not any(ways):
            raise RefusedError("there is no path to retrace from here. Move the arm clear by hand")
        self._begin(_BACKING_OFF, now_ns, ways)

    def stop(self, now_ns: int) -> None:
        self._tick(now_ns)
        for limb in self.arms:
            limb.stop_relief(urgent=False)
        if self.active:
            self._enter("idle", "", now_ns)

    def reset(self, now_ns: int) -> None:
        """Clear a fault, or stop. Either way the arm stays still until the next start."""
        self._tick(now_ns)
        self._enter("idle", "", now_ns)

    def fault(self, reason: str, now_ns: int, urgent: bool = False) -> None:
        """An urgent stop goes out at once, even where that may cost a small step."""
        self._tick(now_ns)
        if self.state != "fault":
            self._enter("fault", reason, now_ns)
        for limb in self.arms if urgent else ():
            limb.stop_relief(urgent=True)
            limb.brake(urgent=True)

    def tare(self, now_ns: int) -> None:
        self._tick(now_ns)
        forces = [limb.sensors.force for limb in self.arms if limb.sensors.force is not None]
        if not forces:
            raise RefusedError("the config has no force section")
        if problem := _first(force.problem(now_ns) or "" for force in forces):
            raise RefusedError(problem)
        if self.active or not self._at_rest():
            raise RefusedError("the arm may be moving; call vla/stop first")
        for limb in self.arms:
            limb.sensors.take_tare(free=True)

    def on_halt(self, halt: bool, now_ns: int) -> None:
        self._tick(now_ns)
        self._interlocks.on_halt(halt)
        if halt:
            self.fault("halted through vla/halt", now_ns, urgent=True)

    def on_rival(self, now_ns: int) -> None:
        """Another motion_node has been heard. It gets the same requests, whatever its config."""
        self._tick(now_ns)
        self._interlocks.on_rival()
        if self.active:
            self.fault(RIVAL, now_ns)

    def on_other_command(self, arm: int, now_ns: int) -> None:
        """Another program has published on an arm's command topic."""
        self._tick(now_ns)
        topic = self.arms[arm].arm.command_topic
        self._give_way(arm, f"another program is commanding the arm on {topic}", now_ns)

    def on_controller_report(self, arm: int, report: ControllerReport, now_ns: int) -> None:
        self._tick(now_ns)
        self.arms[arm].on_report(report)
        if report.goal:  # it may be over before the next update
            self._give_way(arm, _GOAL, now_ns)

    def on_controller_state(self, arm: int, state: ControllerState, now_ns: int) -> None:
        self._tick(now_ns)
        self.arms[arm].on_state(state)

    def on_heartbeat(self, heartbeat: Heartbeat, now_ns: int) -> None:
        self._tick(now_ns)
        self._policy.on_heartbeat(heartbeat, now_ns)

    def on_plan(self, plan: PlanDetails | None, now_ns: int) -> None:
        """None stands for a message that could not be read, and withdraws the last decision."""
        self._tick(now_ns)
        self._plan = plan

    def on_speed_scaling(self, arm: int, percent: float, now_ns: int) -> None:
        self._tick(now_ns)
        if not self._config.dry_run:
            self.arms[arm].output.time.set_percent(percent)

    def on_instruction(self, instruction: str, now_ns: int) -> None:
        self._tick(now_ns)
        if self._policy.on_instruction(instruction, now_ns) and not self._errand:
            self._fresh_after_ns = now_ns
            for limb in self.arms:
                limb.brake()

    def on_clock_step(self, step_ns: int, now_ns: int) -> None:
        """The clock has been set on by `step_ns`. A step backwards is also noticed without this."""
        self._now_ns = min((self._now_ns or 0) + step_ns, now_ns)
        self._tick(now_ns)
        self._policy.forget(now_ns)
        self._plan = None
        self._since_ns = self._fresh_after_ns = now_ns
        for limb in self.arms:
            limb.sensors.clear()
            limb.output.on_clock_step()
        if self.active:
            self._interrupt(f"the clock jumped by {step_ns / 1e9:+.2f} s", now_ns)

    def on_chunk(self, chunk: Trajectory, now_ns: int) -> bool:
        """Return whether the arms follow it."""
        self._tick(now_ns)
        if not self.active or self._errand:
            return False
        try:
            parts = steps_of(chunk, self._config)
        except MessageError as error:
            self.on_bad_chunk(error, now_ns)
            return False
        if self._busy or chunk.stamp_ns < self._fresh_after_ns:
            return False
        age_ns = now_ns - chunk.stamp_ns
        if abs(age_ns) > self._max_age_ns:
            self._chunk_problem = (
                f"a chunk came {age_ns / 1e9:.1f} s after its observation; "
                f"motion.max_observation_age_s is {self._max_age_ns / 1e9:g}"
            )
            return False
        pairs = list(zip(self.arms, parts, strict=True))
        if far := _first(limb.first_step_problem(steps, age_ns) for limb, steps in pairs):
            self.fault(far, now_ns)
            return False
        # If nothing has moved since the observation, no step has been missed.
        missed_ns = None if self._at_rest(max(age_ns, 0)) else age_ns
        self._chunk_problem = _first(limb.chunk_problem(s, missed_ns or 0) for limb, s in pairs)
        if self._chunk_problem or self.state == "holding" or chunk.times_ns[-1] <= (missed_ns or 0):
            return False
        self._fresh_after_ns = chunk.stamp_ns + 1
        self._busy = self._policy.mode == "synchronous"
        for limb, steps in pairs:
            limb.follow(steps, missed_ns)
        return True

    def on_bad_chunk(self, error: MessageError, now_ns: int) -> None:
        if self.active and not self._errand:
            self.fault(f"bad action chunk: {error}", now_ns)

    def update(self, now_ns: int) -> list[Command]:
        """Apply the stop rules, and return what is to be sent to each arm's controllers."""
        self._observe(now_ns)
        if self.state == "idle":
            self._reason = self._obstacle_to_start(now_ns)
        elif self.active:
            self._apply_stop_rules(now_ns)
            self._brake_for_silence(now_ns)
        for limb in self.arms:
            if limb.sensors.overload:  # an ordinary stop may be waiting for the plan to run out
                limb.brake(urgent=True)
        self._follow_speed(now_ns)
        commands = [limb.update() for limb in self.arms]
        for limb in self.arms:
            limb.watch(retracing=self._errand == _BACKING_OFF)
        if self._busy and self._at_rest():
            self._busy, self._fresh_after_ns = False, now_ns
        return commands

    def _observe(self, now_ns: int) -> None:
        self._tick(now_ns)
        for arm, limb in enumerate(self.arms):
            if limb.output.report.goal:
                self._give_way(arm, _GOAL, now_ns)
            limb.observe()

    def _give_way(self, arm: int, reason: str, now_ns: int) -> None:
        """Even a stop would overwrite the other program's command, so that arm is sent none."""
        self._interlocks.on_commander(reason)
        self.arms[arm].release()
        if self.active:
            self.fault(f"gave way: {reason}", now_ns)

    def _apply_stop_rules(self, now_ns: int) -> None:
        motion, overload = self._config.motion, _first(x.sensors.overload for x in self.arms)
        for limb in self.arms:
            if limb.sensors.overload:
                limb.trail.mark_contact()
        failure = _first(limb.output.failure for limb in self.arms)
        failure = failure or ("" if self._errand else self._gripper_absent())
        astray = [limb.tracking_problem() for limb in self.arms]
        if failure or overload or any(astray):
            urgent = bool(overload) or any(astray)
            self.fault(overload or failure or _first(astray), now_ns, urgent)
            for limb in compress(self.arms, astray):
                limb.relieve()
        elif interruption := _first(limb.output.interruption for limb in self.arms):
            self._interrupt(interruption, now_ns)
        elif self._errand:
            if problem := self._each(Limb.problem):
                self._interrupt(problem, now_ns)
            elif self._at_rest() and not any(limb.sensors.moving for limb in self.arms):
                self._end_errand(now_ns)
        elif self._episode_ns > to_ns(motion.max_episode_s):
            self.fault(
                f"the episode is over motion.max_episode_s ({motion.max_episode_s:g})", now_ns
            )
        elif self.state == "running":
            if problem := self._problem(now_ns) or self._chunk_problem:
                self._enter("holding", problem, now_ns)
        elif not (
            problem := self._problem(now_ns) or self._each(Limb.obstacle) or self._chunk_problem
        ):
            for limb in self.arms:
                limb.take_over()
            self._enter("running", "", now_ns)
        elif now_ns - self._since_ns > to_ns(motion.max_hold_s):
            self.fault(f"held for over {motion.max_hold_s:g} s: {problem}", now_ns)
        else:
            self._reason = problem

    def _brake_for_silence(self, now_ns: int) -> None:
        """Be at rest one horizon after policy_node's death. A fast arm cannot await the timeout.

        That is no hold yet: if the heartbeat was only late, the next chunk is followed.
        """
        left_ns = self._policy.time_to_rest_ns(now_ns)
        if left_ns is None or not self.active or self._errand:
            return
        if self.state == "holding" or not all(
            limb.could_rest(_STOP_WAITS_NS, left_ns) for limb in self.arms
        ):
            for limb in self.arms:
                limb.brake_within(left_ns)

    def _follow_speed(self, now_ns: int) -> None:
        """A synchronous chunk would run to its end at the old pace, so the policy looks again."""
        before, self._speed = self._speed, self._guidance().speed or self._speed
        if self._speed < before and self._policy.mode == "synchronous" and not self._errand:
            self._fresh_after_ns = now_ns
            for limb in self.arms:
                limb.brake()

    def _end_errand(self, now_ns: int) -> None:
        for limb in self.arms:
            if short := limb.short_of_goal():
                self.fault(f"stopped while {self._errand}: {short}", now_ns)
                limb.relieve()
        if self.active:
            self._enter("idle", "", now_ns)

    def _interrupt(self, reason: str, now_ns: int) -> None:
        """An errand never resumes by itself."""
        if self._errand:
            self._enter("fault", f"stopped while {self._errand}: {reason}", now_ns)
        else:
            self._enter("holding", reason, now_ns)

    def _begin(self, errand: str, now_ns: int, ways: Sequence[Steps | None] = ()) -> None:
        for limb in self.arms:
            if errand == _BACKING_OFF:
                limb.sensors.allow_present_load()
            elif limb.at_rest():
                limb.sensors.take_tare()
            limb.sensors.overload = ""
            limb.begin()
        self._enter("running", errand, now_ns)
        self._errand, self._episode_ns = errand, 0
        for limb, way in zip(self.arms, ways, strict=False):
            if way is not None:
                limb.start_move(way)

    def _enter(self, state: State, reason: str, now_ns: int) -> None:
        self.state, self._reason, self._since_ns = state, reason, now_ns
        self._fresh_after_ns, self._busy, self._errand = now_ns, False, ""
        if state != "holding":
            self._chunk_problem = ""
        for limb in self.arms:
            limb.output.failure = limb.output.interruption = ""
            if state in ("idle", "fault"):
                limb.output.wanted = False
                limb.cancel_relief()
            if state != "running":
                limb.sensors.restore_limits()
                limb.brake()

    def _tick(self, now_ns: int) -> None:
        elapsed_ns = 0 if self._now_ns is None else now_ns - self._now_ns
        if elapsed_ns < 0:
            self.on_clock_step(elapsed_ns, now_ns)
            return
        self._now_ns = now_ns
        self._episode_ns += elapsed_ns
        self._interlocks.advance(elapsed_ns)
        for limb in self.arms:
            limb.advance(now_ns, elapsed_ns)

    def _refuse_unless_idle(self, obstacle: str) -> None:
        if self.state == "fault":
            raise RefusedError(f"there is a fault ({self._reason}); call vla/reset first")
        if self.active:
            raise RefusedError(f"the arm is {self._errand or self.state}; call vla/stop first")
        if obstacle:
            raise RefusedError(obstacle)

    def _guidance(self) -> Guidance:
        return guidance(self._plan, self._config.planner, self._now_ns or 0, self._policy.task)

    def _problem(self, now_ns: int) -> str:
        guided = self._guidance()
        return (
            self._each(Limb.problem)
            or self._policy.problem(now_ns)
            or self._gripper_absent()
            or _first(limb.gripper_problem for limb in self.arms)
            or ("" if guided.speed else guided.reason)
        )

    def _obstacle_to_start(self, now_ns: int) -> str:
        return (
            self._problem(now_ns)
            or self._loaded()
            or self._interlocks.obstacle()
            or self._each(Limb.obstacle)
            or self._each(Limb.outside_workspace)
            or _first(limb.sensors.too_noisy() for limb in self.arms if limb.at_rest())
        )

    def _obstacle_to_errand(self) -> str:
        braking = "" if self._at_rest() else "the arm is still braking"
        return (
            self._each(Limb.problem)
            or self._interlocks.obstacle()
            or braking
            or _first(limb.obstacle(errand=True) for limb in self.arms)
        )

    def _gripper_absent(self) -> str:
        return _first(limb.output.report.gripper_absent for limb in self.arms)

    def _loaded(self) -> str:
        if not any(limb.sensors.loaded() for limb in self.arms):
            return ""
        return (
            "the tool is under load, which a start would take for zero. Call vla/back_off, "
            "or vla/tare if it is free"
        )

    def _at_rest(self, for_ns: int = 0) -> bool:
        return all(limb.at_rest(for_ns) for limb in self.arms)

    def _each(self, check: Callable[[Limb], str]) -> str:
        return _first(map(check, self.arms))


def _first(problems: Iterable[str]) -> str:
    return next(filter(None, problems), "")
