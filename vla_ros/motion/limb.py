"""One arm under motion's control: its sensors, its command, and what is wrong with either."""

from bisect import bisect_left
from operator import gt
from typing import TYPE_CHECKING, Literal

import numpy as np

from vla_ros.arrays import Array, within
from vla_ros.config import Config, to_ns
from vla_ros.config.robot_files import read_urdf
from vla_ros.motion.commander import Command, Commander
from vla_ros.motion.controller.confirmed import ConfirmedOutput
from vla_ros.motion.controller.forward import ForwardOutput
from vla_ros.motion.controller.output import ControllerReport, Output, Sending
from vla_ros.motion.controller.state import ControllerState
from vla_ros.motion.controller.trajectory_time import TrajectoryTime
from vla_ros.motion.controller.unconfirmed import UnconfirmedOutput
from vla_ros.motion.glitches import GlitchWatch
from vla_ros.motion.manual_moves import Trail
from vla_ros.motion.plan import straight_duration_ns
from vla_ros.motion.relief import way_to_relieve
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.splicer import Steps

if TYPE_CHECKING:
    from vla_ros.kinematics.workspace import Workspace

_CHECKED_STEPS = 25
# An arm that others have moved by these is no longer on its command, or on its trail.
_DISTURBED, _JOGGED = 0.003, 0.02
_SAG_SHARE = 1 / 3  # of the tracking limit: how far from its command an arm may come to rest
_RELIEF_WITHIN_NS = 2_000_000_000  # of the fault: any later, the motion would come as a surprise


class Limb:
    """Plans run on trajectory time. `advance` moves it on, and other methods act at that instant.

    Attributes:
        gripper_problem: Set by whoever sends the gripper's commands.
        urdf_problem: Why the last URDF that was published did not fit.
    """

    def __init__(self, config: Config) -> None:
        """`config` is one of `Config.each_arm`."""
        self.arm = arm = config.arm
        self.setup = config.robot[0]
        self.sensors = ArmSensors(config)
        self.trail = Trail(arm, config.motion.horizon_s)
        self.gripper_problem = self.urdf_problem = ""
        self._config, self._dry_run = config, config.dry_run
        self._time = TrajectoryTime(None if config.dry_run else arm.speed_scaling_topic)
        self._commander = Commander(config, self._new_output(publishes_state=False))
        self._glitches = GlitchWatch(arm.joints)
        self._horizon_ns = to_ns(config.motion.horizon_s)
        self._latency_ns = to_ns(arm.latency_s)
        self._now_ns = self._relief_left_ns = 0
        self._relief: Literal["none", "due", "sent"] = "none"
        self._on_track: list[int] = []
        self._sag = _SAG_SHARE * np.array(arm.limit("max_tracking_error"))
        self._settling = self._overloaded_before = False
        self._left_at: Array | None = None
        self._goal: Array | None = None
        self._workspace: Workspace | None = None
        if arm.has_workspace and arm.urdf:
            self.describe(read_urdf(arm.urdf))

    @property
    def output(self) -> Output:
        return self._commander.output

    @property
    def needs_urdf(self) -> bool:
        return self.arm.has_workspace and self._workspace is None

    def describe(self, urdf: str) -> None:
        from vla_ros.kinematics.workspace import Workspace  # only this loads Pinocchio

        self._workspace = Workspace(self.arm, urdf)
        workspace = self._workspace
        self._commander.guard = lambda plan, braking: (
            workspace.left_by_braking if braking else workspace.left_by
        )(plan.path(25_000_000))

    def on_report(self, report: ControllerReport) -> None:
        """Whether plans are confirmed is settled while the arm is not ours."""
        output = self.output
        other_kind = ConfirmedOutput if not report.publishes_state else UnconfirmedOutput
        if isinstance(output, other_kind) and output.finished and not output.wanted:
            self._commander.output = self._new_output(report.publishes_state)
            self.output.advance(self._now_ns, 0)
        self.output.report = report
        self.sensors.clock.is_ours = report.simulated_time

    def on_state(self, state: ControllerState) -> None:
        if isinstance(self.output, ConfirmedOutput):
            self.output.on_state(state)

    def advance(self, now_ns: int, elapsed_ns: int) -> None:
        self._now_ns = now_ns
        self.output.advance(now_ns, elapsed_ns)
        if elapsed_ns > self._horizon_ns and self._commander.following:
            # The plan has run out, and the rest of its chunk is from before that.
            self.output.interruption = f"motion_node was held up for {elapsed_ns / 1e9:.1f} s"
        self._relief_left_ns -= elapsed_ns
        if self._relief == "due" and self._relief_left_ns < 0:
            self._relief = "none"

    def observe(self) -> None:
        """Take in what the sensors and the controller have said. Call it before deciding."""
        if self.sensors.joints.problem(self._now_ns):
            self._glitches.on_silence(self._now_ns)
        else:
            self._glitches.on_position(self.sensors.position)
        self.output.observe()

    @property
    def commanded(self) -> Array:
        return self._commanded_ago(0)

    @property
    def sending(self) -> bool:
        return self._commander.sending

    def at_rest(self, for_ns: int = 0) -> bool:
        return self._commander.at_rest(self._time.ago(for_ns))

    def watch(self, retracing: bool = False) -> None:
        """Note where our commands take the arm, and whether something else moves it afterwards."""
        if self._dry_run or self._joints_problem():
            return
        position, running = self.sensors.position, not self.output.finished
        if running or self._settling:
            self._settling, self._left_at = running or self.sensors.moving, position
            if not retracing:
                self.trail.extend(position)
        elif self._left_at is not None and np.abs(position - self._left_at).max() > _JOGGED:
            self.trail.clear()

    def origin(self) -> Array:
        """Return where the next motion starts. Needs `problem` to be empty.

        An arm that sags is still held by its last command, and would jump to any other.
        """
        output, position = self.output, self.sensors.position
        if not output.finished:
            return self.commanded
        if (held := output.held_position) is not None:
            return held
        away = np.abs(self.commanded - position)
        if not self._left_alone():
            return position
        if output.uncertain:
            return self.commanded if output.blends and (away < self._sag).all() else position
        blocked = (away > self.arm.limit("max_tracking_error")).any()
        return position if blocked and output.blends else self.commanded

    def take_over(self) -> None:
        output = self.output
        output.wanted, self._relief = True, "none"
        if not output.finished:
            return
        origin, blend_ns = self.origin(), 0
        away = np.abs(origin - self.commanded)
        if output.uncertain or away.any():
            # An arm that nobody has moved may be blocked, with its controller where we left it.
            distances = self._sag + away * self._left_alone()
            blend_ns = straight_duration_ns(distances, self._commander.planner.limits)
        output.take_over(origin, blend_ns)

    def begin(self) -> None:
        self.take_over()
        self._goal = None
        self.trail.forget_contact()

    def follow(self, steps: Steps, age_ns: int | None = None) -> None:
        """The times of `steps` count from `age_ns` ago, or with None from a start at rest."""
        output = self.output
        start_ns = output.ready_ns if age_ns is None else output.time.ago(age_ns) - self._latency_ns
        self._commander.follow(Steps(start_ns + steps.due_ns, steps.arm, steps.gripper))

    def start_move(self, way: Steps) -> None:
        self.follow(way)
        self._goal = way.arm[-1]

    def short_of_goal(self) -> str:
        """Say which joint an errand has not brought to its end. Needs `problem` to be empty."""
        if self._goal is None:
            return ""
        misses = np.abs((self.commanded if self._dry_run else self.sensors.position) - self._goal)
        for index in np.flatnonzero(misses > self._sag):
            return (
                f"{self.arm.joints[index]} is {misses[index]:.2f} short. Is the controller active, "
                "and the arm free?"
            )
        return ""

    def brake(self, urgent: bool = False) -> None:
        self._commander.brake(urgent)

    def brake_within(self, within_ns: int) -> None:
        self._commander.brake_within(self._time.now_ns + within_ns)

    def could_rest(self, after_ns: int, within_ns: int) -> bool:
        """Whether braking can wait for `after_ns`, and still be over `within_ns` from now."""
        return self._commander.could_rest(after_ns, within_ns)

    def relieve(self) -> None:
        """Once the command is at rest, lead it back to an arm that has not kept up with it."""
        self._relief, self._relief_left_ns = "due", _RELIEF_WITHIN_NS

    def cancel_relief(self) -> None:
        """Give up a relief that has not begun."""
        if self._relief == "due":
            self._relief = "none"

    def stop_relief(self, urgent: bool) -> None:
        """Give up a relief, even one that is under way."""
        if self._relief == "sent":
            self._commander.cut_short(urgent)
        if urgent or self._relief == "due":
            self._relief = "none"

    def release(self) -> None:
        """Leave the arm to another commander."""
        self._commander.release()
        self._relief, self._left_at, self._settling = "none", None, False
        self.trail.clear()

    def update(self) -> Command:
        """Return what is to be sent now."""
        commander, output = self._commander, self.output
        if output.wanted and output.uncertain and not self.problem():
            self.take_over()
        if self._relief == "due" and (sending := self._relieve()):
            return Command(sending)
        if self._relief == "sent" and self.sensors.overload and not self._overloaded_before:
            self.stop_relief(urgent=True)
        command = commander.update()
        if refusal := commander.refusal:
            output.interruption, commander.refusal = f"the path would take {refusal}", ""
        return command

    def withdraw(self) -> None:
        """Take back the command of the last `update`, which was not sent."""
        self._commander.withdraw()

    def problem(self) -> str:
        """Say why the arm cannot be moved now, if it cannot."""
        return self.sensors.problem(self._now_ns) or self._glitches.problem or self.output.problem()

    def obstacle(self, errand: bool = False) -> str:
        """Say why the arm cannot be taken over now. Needs `problem` to be empty."""
        position, arm = self.origin(), self.arm
        low, high = arm.limit("min_position"), arm.limit("max_position")
        excess = np.maximum(low - position, position - high)
        near = excess <= arm.limit("max_tracking_error")
        for index in np.flatnonzero(~near if errand else excess > 0):
            return (
                f"{arm.joints[index]} is at {position[index]:.3f}, outside its limits of "
                f"{low[index]:g} to {high[index]:g}. Jog it inside"
            ) + (", or call vla/home" if near.all() else "")
        if self.needs_urdf and self.urdf_problem:
            return f"the workspace cannot use /robot_description: {self.urdf_problem}"
        if self._dry_run:
            return ""
        if self.needs_urdf:
            return "the workspace needs a URDF. Set arm.urdf, or publish /robot_description"
        if not self.output.finished:
            leading_back = self._relief == "sent"
            return "the command is still being led back to the arm" if leading_back else ""
        if self.sensors.moving:
            return "the arm is moving, and not by our command"
        errors = np.abs(position - self.sensors.position)
        # A forward controller may have missed its last positions, or the arm may be blocked.
        allowed = self._sag if arm.controller == "forward" else arm.limit("max_tracking_error")
        for index in np.flatnonzero(errors > allowed):
            return (
                f"{arm.joints[index]} is {errors[index]:.2f} from where its controller holds it. "
                "Free the arm or jog it, and check the joint states"
            )
        return ""

    def outside_workspace(self) -> str:
        bound = self._workspace.outside(self.sensors.position) if self._workspace else ""
        return bound and f"the present pose has {bound}. Move it inside, or call vla/home"

    def way_problem(self, steps: Steps) -> str:
        """Say which bound an errand would cross."""
        path = np.vstack([self.sensors.position, steps.arm])
        return self._workspace.left_between(path) if self._workspace else ""

    def chunk_problem(self, steps: Steps, age_ns: int) -> str:
        """Say which bound the steps of the next horizon would cross. Plans are checked anyway."""
        if self._workspace is None:
            return ""
        due_ns = steps.due_ns.tolist()
        first, last = bisect_left(due_ns, age_ns), bisect_left(due_ns, age_ns + self._horizon_ns)
        soon = steps.arm[min(first, len(steps.arm) - 1) : max(last, first + 1)]
        planner = self._commander.planner
        soon = within(soon[:: 1 + len(soon) // _CHECKED_STEPS], planner.low, planner.high)
        bound = self._workspace.left_by(np.concatenate([self.commanded[None], soon]))
        return bound and f"the policy would take {bound}"

    def first_step_problem(self, steps: Steps, age_ns: int) -> str:
        """The first target must be near the arm, or near what was commanded when it was seen."""
        limits = self.arm.limit("max_first_step")
        distances = np.abs(steps.arm[0] - self._commanded_ago(age_ns))
        if not any(map(gt, distances.tolist(), limits)):
            return ""
        if not self._joints_problem():
            distances = np.minimum(distances, np.abs(steps.arm[0] - self.sensors.position))
        for index in np.flatnonzero(distances > limits):
            return (
                f"a chunk's first target for {self.arm.joints[index]} is {distances[index]:.3g} "
                "from the arm, over arm.max_first_step. Check the start pose, joint order and units"
            )
        return ""

    def tracking_problem(self) -> str:
        if self._dry_run or self._joints_problem():
            return ""
        reading = [series.times[-1] for series in self.sensors.joints.series.values()]
        if reading == self._on_track:  # so that a force stop does not wait for it again
            return ""
        limits = self.arm.limit("max_tracking_error")
        errors = self._errors(self.sensors.position_ns)
        if (errors > limits).any():
            # A fresh reading that is stamped on another clock only seems to be off the plan.
            errors = np.minimum(errors, self._errors(self.sensors.position_arrived_ns))
        for index in np.flatnonzero(errors > limits):
            return (
                f"{self.arm.joints[index]} is {errors[index]:.2f} from its command, over "
                "arm.max_tracking_error. Is the controller active, and the arm free and unpaused?"
            )
        self._on_track = reading
        return ""

    def _errors(self, measured_ns: int) -> Array:
        age_ns = self._now_ns - measured_ns + self._latency_ns
        return np.abs(self.sensors.position - self._commanded_ago(age_ns))

    def _commanded_ago(self, age_ns: int) -> Array:
        return np.asarray(self.output.plan.state_at(self._time.ago(age_ns))[0])

    def _joints_problem(self) -> str:
        return self.sensors.joints.problem(self._now_ns) or self._glitches.problem

    def _left_alone(self) -> bool:
        """Whether the arm is where our last command left it, or has only come nearer to that."""
        if self._left_at is None:
            return False
        low, high = np.sort([self._left_at, self.commanded], axis=0)
        position = self.sensors.position
        return bool(((low - _DISTURBED <= position) & (position <= high + _DISTURBED)).all())

    def _relieve(self) -> Sending | None:
        output = self.output
        if not output.finished or self.problem() or self.sensors.moving:
            return None
        start_ns = output.ready_ns
        limits = self._commander.planner.limits
        plan = way_to_relieve(output.plan, self.sensors.position, self._sag, limits, start_ns)
        if plan is None or self._commander.guard(plan, True):
            self._relief = "none"
            return None
        if sending := self._commander.lead_back(plan):
            self._relief, self._overloaded_before = "sent", bool(self.sensors.overload)
        return sending

    def _new_output(self, publishes_state: bool) -> Output:
        kind: type[Output] = ConfirmedOutput if publishes_state else UnconfirmedOutput
        if self._dry_run or self.arm.controller == "forward":
            kind = Output if self._dry_run else ForwardOutput
        return kind(self._config, self.sensors, self._time)
