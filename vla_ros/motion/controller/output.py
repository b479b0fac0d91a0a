"""What motion asks of the way to a controller. By itself, it is that of a dry run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vla_ros.arrays import Array
from vla_ros.config import Config, to_ns
from vla_ros.config.arm import Arm
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.controller.joints import ControllerJoints
from vla_ros.motion.controller.trajectory_time import TrajectoryTime
from vla_ros.motion.plan import Plan
from vla_ros.motion.problems import Problem
from vla_ros.motion.sensors import ArmSensors

# What a force stop is allowed from the start of its planning to its arrival at the controller.
DELIVERY_NS = 10_000_000
# Any other plan is allowed this much more, so that it can be sent a second time.
SLACK_NS = 20_000_000
# A controller whose rate is unknown is taken to run at 50 Hz, and none to be slower.
LONGEST_CYCLE_NS = 20_000_000
# A message starts this far back, so that a controller whose clock is behind does not blend.
PAST_NS = 150_000_000
# How much of its past a plan keeps for a relief, beyond what the oldest chunk needs.
_HISTORY_NS = 3_000_000_000


@dataclass(frozen=True)
class ControllerReport:
    """What ROS's graph and the controller manager say of one arm's controllers.

    Attributes:
        absent: Why nothing would take the commands: no controller listens, or it is inactive.
        gripper_absent: The same for the gripper's commands.
        unfit: Why the controller would not follow them smoothly.
        goal: Whether another program has a FollowJointTrajectory goal under way.
        publishes_state: Whether `controller_state` can be heard.
        rate_hz: The controller's `update_rate`.
        simulated_time: Whether it and we go by the same /clock.
        offset: What an admittance controller adds to each joint's command, if one has said so.
    """

    absent: str | None = None
    gripper_absent: str | None = None
    unfit: str | None = None
    goal: bool = False
    publishes_state: bool = False
    rate_hz: float | None = None
    simulated_time: bool = False
    offset: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class Sending:
    """A message that is to go out now.

    Attributes:
        trajectory: Stamped on the controller's clock, or with zero for "start on arrival".
        copies: How many times the controller is to be sent it. Its subscription is best-effort.
        is_new: False for a repeat, and for a message that only tests the way.
        send_by_ns: After this, by our clock, it would come too late, and must not be sent.
    """

    trajectory: Trajectory
    copies: int = 0
    is_new: bool = True
    send_by_ns: int | None = None


Deliver = Callable[[Sending], bool]
"""Publishes a message and returns True, or returns False if its deadline has passed."""


class Output:
    """Keeps the plan that the controller is on. Every new plan starts on that one.

    Attributes:
        plan: With its recent past. It means nothing before the first `take_over`.
        joints: Turns a plan into the controller's own joints.
        wanted: Whether the arm is ours: from a start until a stop or a fault.
        uncertain: Whether the controller may hold the arm elsewhere than at the plan's end.
        failure: Why the arm is no longer ours to command, until `clear_events`.
        interruption: Why it has stopped for now, likewise.
    """

    def __init__(
        self,
        config: Config,
        arm: Arm,
        sensors: ArmSensors,
        time: TrajectoryTime,
        joints: ControllerJoints,
    ) -> None:
        self._arm, self._sensors = arm, sensors
        self.time, self.joints = time, joints
        self.plan = Plan.standing(np.zeros(len(self._arm.joints)), 0)
        self.report = ControllerReport()
        self.wanted, self.uncertain = False, True
        self.failure: Problem | None = None
        self.interruption: Problem | None = None
        self._clock_ns = 0
        self._history_ns = _HISTORY_NS + to_ns(config.motion.max_observation_age_s)
        self._cycle_ns = 0
        self._step_due = False

    def advance(self, now_ns: int, elapsed_ns: int) -> None:
        self._clock_ns = now_ns
        self.time.advance(elapsed_ns)

    def observe(self) -> None:
        """Find out what the controller is doing. Call it before each decision to send."""

    def on_clock_step(self) -> None:
        """Our clock has been set, and perhaps the controller's."""

    @property
    def finished(self) -> bool:
        """Whether all that was sent has run to its end."""
        return self.time.now_ns >= self.plan.end_ns

    @property
    def sending(self) -> bool:
        """Whether more may be sent, even with no new plan."""
        return False

    @property
    def stop_misplaced(self) -> bool:
        """Whether the last message must be replaced by a stop at once, even if it was one."""
        return False

    @property
    def held_position(self) -> Array | None:
        """Where the controller itself says that it holds the arm, if it says so."""
        return None

    @property
    def blends(self) -> bool:
        """Whether `take_over` can bring the controller smoothly from a place that is not known."""
        return False

    @property
    def lead_ns(self) -> int:
        """How far ahead an ordinary plan parts from the one before."""
        return DELIVERY_NS + self._cycle_ns + SLACK_NS

    @property
    def ready_ns(self) -> int:
        """When an arm that is at rest can begin to move."""
        return self.time.now_ns + self.lead_ns

    def problem(self) -> Problem | None:
        """Say why no motion can be commanded now."""
        return self.time.problem()

    def take_over(self, position: Array, blend_ns: int) -> None:
        """Go on from `position`, at rest.

        Args:
            position: Where the next plan starts.
            blend_ns: If the controller may be holding another position, the time in which it can
                come from there within the limits. Otherwise zero.
        """
        self._stand_at(position)
        self.uncertain = False

    def release(self) -> None:
        """Send nothing more, not even a stop: the controller is no longer on our plan."""
        self._stand_at(self.plan.state_at(self.time.now_ns)[0], forget=True)
        self.wanted, self.uncertain, self._step_due = False, True, False

    def step_to(self, position: Array) -> None:
        """Have `upkeep` command `position` at once, with no path. Only a spin calls for that."""
        self._stand_at(position, forget=True)
        self._step_due = True

    def parting_ns(self, urgent: bool = False) -> int | None:
        """Return when a plan that is made now is to start, or None if none may be sent now."""
        lead_ns = self.lead_ns - (SLACK_NS if urgent else 0)
        return self.plan.cut_near(self.time.now_ns + lead_ns)

    def send(
        self, plan: Plan, deliver: Deliver, braking: bool = False, urgent: bool = False
    ) -> Sending | None:
        """Send a plan, and build on it from now on. If it is too late, change nothing.

        Args:
            plan: Starts on the present plan, at `parting_ns`.
            deliver: Publishes the message, where the output has one to publish.
            braking: Whether it is a stop.
            urgent: As `parting_ns` was given it.

        Returns:
            What was sent, or None if nothing was.
        """
        self.plan = self.plan.then(plan, self._history_ns)
        return Sending(self._message(self.plan, self._clock_ns - self.time.now_ns))

    def lead_back(self, plan: Plan, deliver: Deliver) -> Sending | None:
        """Send a straight move from rest, when no plan has run for a while. None means not now."""
        return self.send(plan, deliver, braking=True)

    def cut_off(self) -> None:
        """Stop at once a long move to which no plan can be joined, if one is under way."""

    def upkeep(self) -> Sending | None:
        """Return a repeat, a freeze or a probe, for an update that has no new plan."""
        return None

    def clear_events(self) -> None:
        """The supervisor has acted on `failure` and `interruption`."""
        self.failure = self.interruption = None

    def _lose(self, why: Problem) -> None:
        """Give the controller up. That is a failure only while the arm is ours."""
        self.failure = why.as_fault() if self.wanted else None
        self.release()

    def _stand_at(self, position: Array, forget: bool = False) -> None:
        if forget or abs(position - self.plan.end_position).max() > 1e-7:
            self.plan = Plan.standing(position, self.time.now_ns)

    def _message(self, plan: Plan, offset_ns: int) -> Trajectory:
        """Return the plan from the recent past on, with `offset_ns` added to its times."""
        # A simulation's clock may only just have started, and a stamp must be positive.
        plan = plan.since(max(self.time.now_ns - PAST_NS, 1_000_000 - offset_ns))
        return self.joints.trajectory(plan, offset_ns)
