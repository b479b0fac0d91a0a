"""Decides whether the arm may move: the states, and every reason to stop."""

from dataclasses import replace

import numpy as np

from vla_ros.config import Config, to_ns
from vla_ros.errors import MessageError, VlaRosError
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.link import Heartbeat, MotionStatus, State
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.splicer import Command, Splicer, Steps
from vla_ros.motion.spline import Array

UPDATE_PERIOD_NS = 20_000_000
_MAX_CHUNK_NS = 600_000_000_000


class RefusedError(VlaRosError):
    """A request to start, reset or tare cannot be met now."""


class Supervisor:
    """idle → running ⇄ holding → fault. Holding resumes by itself; a fault waits for `reset`.

    Call `update` every `UPDATE_PERIOD_NS`, and at once after any other method or an overload.
    """

    def __init__(self, config: Config) -> None:
        self.sensors = ArmSensors(config)
        self.state: State = "idle"
        self._config = config
        self._splicer = Splicer(config)
        self._mode = config.motion.mode
        self._max_age_ns = to_ns(config.motion.max_observation_age_s)
        self._reason = ""
        self._now_ns = self._since_ns = self._fresh_after_ns = 0
        self._heartbeat: tuple[int, Heartbeat] | None = None
        self._instruction: str | None = None
        self._instruction_ns = 0
        self._collided = False
        self._chunk_problem = ""
        self._busy = False
        self._stamped = False

    @property
    def active(self) -> bool:
        return self.state in ("running", "holding")

    def status(self) -> MotionStatus:
        return MotionStatus(
            state=self.state,
            reason=self._reason,
            since_ns=max(self._since_ns, self._instruction_ns),
            fresh_after_ns=self._fresh_after_ns,
            busy=self._busy,
            tare=self.sensors.tare,
            instruction=self._instruction,
        )

    def commanded_position(self, now_ns: int) -> Array:
        """Needs an earlier `start`."""
        return self._splicer.position_at(now_ns)

    def start(self, now_ns: int) -> None:
        self._tick(now_ns)
        if self.state == "fault":
            raise RefusedError(f"there is a fault ({self._reason}); call vla/reset first")
        if self.active:
            return
        if obstacle := self._obstacle_to_start(now_ns):
            raise RefusedError(obstacle)
        self._take_tare()
        self._splicer.stand_at(self.sensors.position, now_ns)
        self._stamped = self.sensors.shares_clock
        self._enter("running", "", now_ns)

    def stop(self, now_ns: int) -> None:
        if self.active:
            self._enter("idle", "", now_ns)

    def reset(self, now_ns: int) -> None:
        """Clear a fault, or stop. Either way the arm stays still until the next start."""
        self._enter("idle", "", now_ns)

    def fault(self, reason: str, now_ns: int) -> None:
        if self.state != "fault":
            self._enter("fault", reason, now_ns)

    def tare(self, now_ns: int) -> None:
        if self.sensors.force is None:
            raise RefusedError("the config has no force section")
        if problem := self.sensors.force.problem(now_ns):
            raise RefusedError(problem)
        if self.active or not self._splicer.at_rest(now_ns):
            raise RefusedError("the arm may be moving; call vla/stop first")
        self._take_tare()

    def on_heartbeat(self, heartbeat: Heartbeat, now_ns: int) -> None:
        self._tick(now_ns)
        self._heartbeat = (now_ns, heartbeat)
        self._mode = self._config.motion.mode or heartbeat.mode

    def on_instruction(self, instruction: str, now_ns: int) -> None:
        previous = self._config.instruction if self._instruction is None else self._instruction
        self._instruction = instruction
        if instruction != previous:
            self._instruction_ns = self._fresh_after_ns = now_ns
            self._splicer.brake(now_ns)

    def on_chunk(self, chunk: Trajectory, now_ns: int) -> None:
        self._tick(now_ns)
        if not self.active:
            return
        try:
            steps = self._check(chunk)
        except MessageError as error:
            self.on_bad_chunk(error, now_ns)
            return
        if self._busy or chunk.stamp_ns < self._fresh_after_ns:
            return
        age_ns = now_ns - chunk.stamp_ns
        if abs(age_ns) > self._max_age_ns:
            self._chunk_problem = (
                f"a chunk came {age_ns / 1e9:.1f} s after its observation; "
                f"motion.max_observation_age_s is {self._max_age_ns / 1e9:g}"
            )
            return
        self._chunk_problem = ""
        if self.state == "holding":
            return
        if self._splicer.at_rest(min(chunk.stamp_ns, now_ns)):
            # Nothing has moved since the observation, so no step has been missed.
            steps = replace(steps, due_ns=steps.due_ns + age_ns)
        elif steps.due_ns[-1] <= now_ns:
            return
        self._fresh_after_ns = chunk.stamp_ns + 1
        self._busy = self._mode == "synchronous"
        self._splicer.follow(steps, now_ns)

    def on_bad_chunk(self, error: MessageError, now_ns: int) -> None:
        if self.active:
            self.fault(f"bad action chunk: {error}", now_ns)

    def update(self, now_ns: int) -> Command:
        """Apply the stop rules, and return what is to be sent to the controllers."""
        self._tick(now_ns)
        if self.state == "idle":
            self._reason = self._obstacle_to_start(now_ns)
        elif self.active:
            self._apply_stop_rules(now_ns)
        self._stamped = self._stamped and self.sensors.shares_clock
        command = self._splicer.update(now_ns)
        if self._busy and self._splicer.at_rest(now_ns):
            self._busy, self._fresh_after_ns = False, now_ns
        return command

    def for_controller(self, trajectory: Trajectory) -> Trajectory:
        """Keep the stamp only while the controller's clock is seen to agree with ours.

        A stamp takes transport jitter out of the seams, but on another clock it makes the
        reference jump. A zero stamp means "start on arrival".
        """
        return trajectory if self._stamped else replace(trajectory, stamp_ns=0)

    def _apply_stop_rules(self, now_ns: int) -> None:
        check = self._problem if self.state == "running" else self._obstacle_to_start
        problem = check(now_ns) or self._chunk_problem
        max_hold_s = self._config.motion.max_hold_s
        self._collided = self._collided or bool(self.sensors.overload)
        if astray := self._tracking_problem(now_ns):
            self.fault(self.sensors.overload or astray, now_ns)
            self._splicer.abandon(self.sensors.position, now_ns)
        elif self.sensors.overload:
            self.fault(self.sensors.overload, now_ns)
        elif not problem:
            if self.state == "holding":
                self._splicer.stand_at(self.sensors.position, now_ns)
                self._enter("running", "", now_ns)
        elif self.state == "running":
            self._enter("holding", problem, now_ns)
        elif now_ns - self._since_ns > to_ns(max_hold_s):
            self.fault(f"held for over {max_hold_s:g} s: {problem}", now_ns)
        else:
            self._reason = problem

    def _enter(self, state: State, reason: str, now_ns: int) -> None:
        self.state, self._reason, self._since_ns = state, reason, now_ns
        self._fresh_after_ns, self._busy = now_ns, False
        if state != "holding":
            self._chunk_problem = ""
        if state != "running":
            self._splicer.brake(now_ns)

    def _tick(self, now_ns: int) -> None:
        if now_ns < self._now_ns:
            self.sensors.clear()
            self._splicer.shift_clock(now_ns - self._now_ns)
            self._heartbeat, self._instruction_ns = None, now_ns
            if self.active:
                self._enter("holding", "the clock went backwards", now_ns)
        self._now_ns = now_ns

    def _problem(self, now_ns: int) -> str:
        if problem := self.sensors.problem(now_ns):
            return problem
        if self._heartbeat is None:
            return "no heartbeat from policy_node, which is silent until its model is loaded"
        heard_ns, heartbeat = self._heartbeat
        timeout_s = self._config.motion.heartbeat_timeout_s
        if now_ns - heard_ns > to_ns(timeout_s):
            return heartbeat.problem or f"no heartbeat from policy_node for over {timeout_s:g} s"
        instructions = {self._instruction, heartbeat.instruction} - {None}
        if len(instructions) > 1 and now_ns - self._instruction_ns > to_ns(timeout_s):
            return heartbeat.problem or "the nodes have different instructions; publish it again"
        return heartbeat.problem

    def _tracking_problem(self, now_ns: int) -> str:
        if self._config.dry_run or self.sensors.joints.problem(now_ns):
            return ""
        errors = np.abs(self.sensors.position - self._splicer.position_at(self.sensors.position_ns))
        arm = self._config.arm
        for index in np.flatnonzero(errors > arm.limit("max_tracking_error")):
            return (
                f"{arm.joints[index]} is {errors[index]:.2f} from its command, over "
                "arm.max_tracking_error. Is the controller active, and the arm free and unpaused?"
            )
        return ""

    def _take_tare(self) -> None:
        self.sensors.take_tare()
        self._collided = False

    def _obstacle_to_start(self, now_ns: int) -> str:
        if problem := self._problem(now_ns):
            return problem
        if self._collided and self.sensors.still_loaded():
            return (
                "the tool is still under load, which a start would take for zero. Move it clear, "
                "or call vla/tare if it is free"
            )
        planner = self._splicer.planner
        position = self.sensors.position
        for index in np.flatnonzero((position < planner.low) | (position > planner.high)):
            return (
                f"{self._config.arm.joints[index]} is at {position[index]:.2f}, outside its "
                f"limits of {planner.low[index]:g} to {planner.high[index]:g}"
            )
        return ""

    def _check(self, chunk: Trajectory) -> Steps:
        if not np.isfinite(chunk.positions).all():
            raise MessageError("it holds NaN or infinity")
        times_ns = chunk.times_ns
        if times_ns[0] <= 0 or (np.diff(times_ns) <= 0).any() or times_ns[-1] > _MAX_CHUNK_NS:
            raise MessageError("its times must increase from above zero to at most ten minutes")
        if unknown := sorted(set(chunk.joints) - set(self._config.joints)):
            raise MessageError(f"it names '{unknown[0]}', which the config does not have")
        gripper, grip = self._config.gripper, None
        if gripper is not None and gripper.joint in chunk.joints:
            grip = chunk.columns((gripper.joint,))[:, 0]
        return Steps(chunk.stamp_ns + times_ns, chunk.columns(self._config.arm.joints), grip)
