"""One arm under motion's control: its sensors, its command, and what is wrong with either."""

from bisect import bisect_left
from dataclasses import replace
from operator import gt
from typing import TYPE_CHECKING

import numpy as np

from vla_ros.config import Config, to_ns
from vla_ros.config.robot_files import read_urdf
from vla_ros.motion.errands import Trail
from vla_ros.motion.rows import within
from vla_ros.motion.sensors import ArmSensors
from vla_ros.motion.splicer import Command, Splicer, Steps
from vla_ros.motion.trajectory_time import TrajectoryTime
from vla_ros.motion.waypoint import Array

if TYPE_CHECKING:
    from vla_ros.motion.workspace import Workspace

_LEAST_STALL_NS = 50_000_000
_CHECKED_STEPS = 25
# An arm that others have moved by these is no longer on its command, or on its trail.
_DISTURBED, _JOGGED = 0.003, 0.02
_SAG_SHARE = 1 / 3  # of the tracking limit: how far from its command an arm may come to rest


class Limb:
    """Plans run on trajectory time. `advance` moves it on, and other methods act at that instant.

    Attributes:
        gripper_problem: Set by whoever sends the gripper's commands.
        urdf_problem: Why the last URDF that was published did not fit.
        interruption: Why the arm has been stopped from here, until the supervisor takes note.
    """

    def __init__(self, config: Config) -> None:
        """`config` is one of `Config.each_arm`."""
        self.arm = arm = config.arm
        self.sensors = ArmSensors(config)
        self.trail = Trail(arm, config.motion.horizon_s)
        self.gripper_problem = self.urdf_problem = self.interruption = ""
        self._dry_run = config.dry_run
        self._splicer = Splicer(config)
        self._horizon_ns = to_ns(config.motion.horizon_s)
        self._latency_ns = to_ns(arm.latency_s)
        self._stall_ns = max(_LEAST_STALL_NS, to_ns(3 / arm.command_rate_hz))
        self._now_ns = 0
        self._time = TrajectoryTime(None if config.dry_run else arm.speed_scaling_topic)
        self._stamped = self._stamp_out = False
        self._streamed: tuple[int, Array] | None = None
        self._on_track: list[int] = []
        self._sag = _SAG_SHARE * np.array(arm.limit("max_tracking_error"))
        self._settling = False
        self._left_at: Array | None = None
        self._goal: Array | None = None
        self._workspace: Workspace | None = None
        if arm.has_workspace and arm.urdf:
            self.describe(read_urdf(arm.urdf))

    @property
    def needs_urdf(self) -> bool:
        return self.arm.has_workspace and self._workspace is None

    def describe(self, urdf: str) -> None:
        from vla_ros.motion.workspace import Workspace  # only this loads Pinocchio

        self._workspace = Workspace(self.arm, urdf)
        self._splicer.guard = self._workspace.left_by_plan

    def advance(self, now_ns: int, elapsed_ns: int) -> None:
        self._now_ns = now_ns
        self._time.advance(elapsed_ns)
        if elapsed_ns > self._horizon_ns and self._splicer.following:
            # The plan has run out, and the rest of its chunk is from before that.
            self.interruption = f"motion_node was held up for {elapsed_ns / 1e9:.1f} s"
        if self._streamed and self._time.now_ns - self._streamed[0] > self._stall_ns:
            # A forward controller has stood at the last position, and would jump onto the plan.
            position, self._streamed = self._streamed[1], None
            if self._splicer.position_at(self._time.now_ns).tolist() != position.tolist():
                self.interruption = "motion_node was held up, and with it the forward controller"
                self._splicer.abandon(position, self._time.now_ns)

    def set_speed_scaling(self, percent: float) -> None:
        if not self._dry_run:
            self._time.set_scaling(percent)

    @property
    def commanded(self) -> Array:
        return self._splicer.position_at(self._time.now_ns)

    def at_rest(self, for_ns: int = 0) -> bool:
        return self._splicer.at_rest(self._time.ago(for_ns))

    def watch(self, retracing: bool = False) -> None:
        """Note where our commands take the arm, and whether something else moves it afterwards."""
        if self._dry_run or self.sensors.joints.problem(self._now_ns):
            return
        position, running = self.sensors.position, not self._splicer.finished(self._time.now_ns)
        if running or self._settling:
            self._settling, self._left_at = running or self.sensors.moving, position
            if not retracing:
                self.trail.extend(position)
        elif self._left_at is not None and np.abs(position - self._left_at).max() > _JOGGED:
            self.trail.clear()
        if self._time.paused and not self.sensors.moving:
            # Paused, the controller would play the rest of the plan whenever the pause ends.
            self._splicer.cancel(position, self._time.now_ns)

    def origin(self) -> Array:
        """Return where the next motion starts. Needs `problem` to be empty.

        An arm that sags is still held by its last command, and would jump to any other.
        """
        position = self.sensors.position
        if not self._splicer.finished(self._time.now_ns):
            return self.commanded
        if self._left_at is None or np.abs(position - self._left_at).max() > _DISTURBED:
            return position
        return self.commanded if (np.abs(self.commanded - position) < self._sag).all() else position

    def take_over(self) -> None:
        self._splicer.stand_at(self.origin(), self._time.now_ns)

    def begin(self) -> None:
        self.take_over()
        self._goal = None
        self.trail.forget_contact()
        self._stamped = self.sensors.shares_clock

    def follow(self, steps: Steps, age_ns: int | None = None) -> None:
        """The times of `steps` count from `age_ns` ago, or with None from a start at rest now."""
        start_ns = (
            self._time.now_ns if age_ns is None else self._time.ago(age_ns) - self._latency_ns
        )
        self._splicer.follow(
            Steps(start_ns + steps.due_ns, steps.arm, steps.gripper), self._time.now_ns
        )

    def set_out(self, way: Steps) -> None:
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

    def brake(self) -> None:
        self._splicer.brake(self._time.now_ns)

    def hurry(self, within_ns: int) -> None:
        self._splicer.hurry(self._time.now_ns, self._time.now_ns + within_ns)

    def could_rest(self, after_ns: int, within_ns: int) -> bool:
        """Whether braking can wait for `after_ns`, and still be over `within_ns` from now."""
        return self._splicer.could_rest(self._time.now_ns + after_ns, self._time.now_ns + within_ns)

    def abandon(self) -> None:
        self._splicer.abandon(self.sensors.position, self._time.now_ns)

    def update(self) -> Command:
        """Return what is to be sent now, with its trajectory stamped on the caller's clock."""
        self._stamped = self._stamped and self.sensors.shares_clock
        stamped = self._stamped and self.sensors.clock_confirmed(self._now_ns)
        if self._stamp_out and not stamped:
            # To a clock that was set back, the last stamp is far ahead, and the arm would coast.
            self._splicer.renew(self._time.now_ns)
            self._stamp_out = False
        command = self._splicer.update(self._time.now_ns)
        if refusal := self._splicer.take_refusal():
            self.interruption = f"the path would take {refusal}"
        if command.trajectory is None:
            return command
        if self.arm.controller == "forward" and not self._dry_run and self._streamed is None:
            self._streamed = (self._time.now_ns, self.commanded)
        trajectory = replace(command.trajectory, stamp_ns=self._now_ns)
        # A stamp takes transport jitter out of the seams, but on another clock it makes the
        # reference jump. A zero stamp means "start on arrival".
        self._stamp_out = stamped and self.arm.controller == "trajectory"
        return Command(trajectory, command.gripper, stamped)

    def withdraw(self) -> None:
        """Take back the command of the last `update`, which was not sent."""
        self._splicer.withdraw()

    def stream(self) -> Array | None:
        """Return the position for a forward controller, or None while it is to be left alone."""
        if self._time.now_ns > self._splicer.commands_until_ns:
            self._streamed = None
            return None
        self._streamed = (self._time.now_ns, self.commanded)
        return self._streamed[1]

    def problem(self) -> str:
        """Say why the arm cannot be moved now, if it cannot."""
        return self.sensors.problem(self._now_ns) or self._time.problem()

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
        if self._splicer.finished(self._time.now_ns) and self.sensors.moving:
            return "the arm is moving, and not by our command"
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
        planner = self._splicer.planner
        soon = within(soon[:: 1 + len(soon) // _CHECKED_STEPS], planner.low, planner.high)
        bound = self._workspace.left_by(np.concatenate([self.commanded[None], soon]))
        return bound and f"the policy would take {bound}"

    def first_step_problem(self, steps: Steps, age_ns: int) -> str:
        """The first target must be near the arm, or near what was commanded when it was seen."""
        limits = self.arm.limit("max_first_step")
        distances = np.abs(steps.arm[0] - self._splicer.position_at(self._time.ago(age_ns)))
        if not any(map(gt, distances.tolist(), limits)):
            return ""
        if not self.sensors.joints.problem(self._now_ns):
            distances = np.minimum(distances, np.abs(steps.arm[0] - self.sensors.position))
        for index in np.flatnonzero(distances > limits):
            return (
                f"a chunk's first target for {self.arm.joints[index]} is {distances[index]:.3g} "
                "from the arm, over arm.max_first_step. Check the start pose, joint order and units"
            )
        return ""

    def tracking_problem(self) -> str:
        if self._dry_run or self.sensors.joints.problem(self._now_ns):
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
        then_ns = self._time.ago(self._now_ns - measured_ns + self._latency_ns)
        return np.abs(self.sensors.position - self._splicer.position_at(then_ns))
