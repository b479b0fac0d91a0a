"""Decides which plan an arm's controller is sent next: along the steps, or to a stop."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from vla_ros.config import ArmSetup, Config, to_ns
from vla_ros.config.arm import Arm
from vla_ros.motion.collisions import CollisionGuard, collision
from vla_ros.motion.controller.output import Deliver, Output, Sending
from vla_ros.motion.controller.shared_gripper import SharedGripper
from vla_ros.motion.fence import Fence
from vla_ros.motion.pace import SHARES, Pace
from vla_ros.motion.plan import Plan
from vla_ros.motion.splicer import Splicer, Steps
from vla_ros.motion.spline import SplinePlanner

if TYPE_CHECKING:
    from vla_ros.kinematics.collisions.pair_sets import Approach

# The least in which the spline has two segments, and so can come to rest.
_SHORTEST_PLAN_NS = 130_000_000


@dataclass(frozen=True, eq=False)
class Command:
    """What one update gives an arm's controller, and its gripper. Often it is nothing."""

    arm: Sending | None = None
    gripper: float | None = None


@dataclass
class _Braking:
    """`sent` is the controller's plan once the stop is on it. It may turn out to have missed it."""

    urgent: bool = False
    rest_by_ns: int | None = None
    sent: Plan | None = None


class PlanSender:
    """A plan is proposed, checked, delivered, and only then built upon.

    If it fails at any of those stages the plan before it stands, and that ends at rest.

    Attributes:
        replaced: What the controller was on before the last plan was sent.
    """

    def __init__(
        self,
        config: Config,
        setup: ArmSetup,
        output: Output,
        fence: Fence,
        collisions: CollisionGuard,
        deliver: Deliver,
    ) -> None:
        self.output, self.fence = output, fence
        self.pace = Pace()
        self.replaced: Plan | None = None
        self._config, self._setup = config, setup
        self._collisions, self._index = collisions, len(collisions.senders)
        collisions.senders.append(self)
        self._arm, self._horizon_ns = setup.arm, to_ns(config.motion.horizon_s)
        self._deliver = deliver
        self._splicer = Splicer(config, setup)
        self._braking: _Braking | None = None

    @property
    def planner(self) -> SplinePlanner:
        """Its plans end one horizon after they are sent."""
        return _planner(self._arm, self._horizon_ns - self.output.lead_ns)

    @property
    def following(self) -> bool:
        return self._splicer.following

    @property
    def delayed_steps(self) -> Steps | None:
        """The steps as they are timed now, if slowing has changed that."""
        return self._splicer.delayed_steps

    @property
    def sending(self) -> bool:
        """Whether the controller may still be sent something."""
        return self.following or self._stop_unsent() or self.output.sending

    def at_rest(self, since_ns: int) -> bool:
        """Whether no chunk is in progress, and the command has stood still since `since_ns`."""
        gripper = self.output.joints.gripper
        plans = (self.output.plan, gripper.plan) if gripper else (self.output.plan,)
        return not self.following and all(
            len(plan.states) == 1 or since_ns >= plan.rest_ns for plan in plans
        )

    def follow(self, steps: Steps) -> None:
        """Take steps that are timed in trajectory time. The next `update` plans along them."""
        self._splicer.follow(steps, self.planner, self.output.plan, self.output.ready_ns)
        self._braking = None

    def obstacle_to(self, steps: Steps) -> "Approach | None":
        """Return what would keep the arm from setting off along `steps`, once it is at rest."""
        planner, start_ns, splicer = (
            self.planner,
            self.output.ready_ns,
            Splicer(self._config, self._setup),
        )
        rest = Plan.standing(self.output.plan.end_position, start_ns)
        splicer.follow(replace(steps, due_ns=start_ns + steps.due_ns), planner, rest, start_ns)
        # Twice the slowest pace, or an arm at the very edge would resume and hold by turns.
        plan = splicer.propose(planner, rest.states[0], start_ns, SHARES[-2])
        return self._collisions.approach(self._index, plan) if plan else None

    def is_clear(self, plan: Plan) -> bool:
        """Whether a move that is not along any steps keeps the fence, and clear of collisions."""
        crossing = self.fence.plan_problem(plan, braking=True)
        return not crossing and not self._collisions.approach(self._index, plan)

    def brake(self, urgent: bool = False) -> None:
        """An urgent stop is sent even where the controller's place is in doubt."""
        self._splicer.drop()
        self._braking = self._braking or _Braking()
        if urgent and not self._braking.urgent:
            self._braking.urgent = True
            self.output.cut_off()

    def brake_within(self, within_ns: int) -> None:
        """Brake so as to be at rest this long from now, if the limits allow it."""
        self.brake()
        assert self._braking is not None
        if self._braking.rest_by_ns is None:
            self._braking.rest_by_ns, self._braking.sent = self.output.time.now_ns + within_ns, None

    def could_rest(self, after_ns: int, within_ns: int) -> bool:
        """Whether braking can wait for `after_ns`, and still be over `within_ns` from now."""
        start_ns = self.output.time.now_ns + self.output.lead_ns
        rest_by_ns = self.output.time.now_ns + within_ns - after_ns
        return self.at_rest(start_ns) or self._stop_by_deadline(start_ns, rest_by_ns) is not None

    def lead_back(self, plan: Plan) -> Sending | None:
        """Send a relief's move, which counts as the stop. None means not now."""
        if sending := self.output.lead_back(plan, self._deliver):
            self._braking = _Braking(urgent=True, sent=self.output.plan)
        return sending

    def cut_short(self, urgent: bool) -> None:
        """Brake even a move that was itself sent as the way to rest."""
        self._braking = None
        self.brake(urgent)

    def release(self) -> None:
        self._splicer.drop()
        self._braking = self.replaced = None
        self.output.release()

    def update(self) -> Command:
        """Send the next plan along the steps if one is due, or the stop if one is wanted."""
        output, now_ns = self.output, self.output.time.now_ns
        if output.stop_misplaced:
            self.cut_short(urgent=True)
        if (shared := output.joints.gripper) is not None:
            sending = self._follow_with(shared)
            gripper = shared.target if sending else None
        else:
            sending = self._follow() if self._splicer.plan_due(now_ns) else None
            gripper = self._splicer.gripper_target(now_ns, repeat=sending is not None)
            self._splicer.drop_if_done(output.plan, now_ns)
        if self._stop_unsent():
            sending = self._stop()
        if sending is None and (upkeep := output.upkeep()) and self._deliver(upkeep):
            sending = upkeep
        return Command(sending, gripper)

    def _follow_with(self, gripper: SharedGripper) -> Sending | None:
        """A shared gripper moves only with a plan, so a new target makes one due."""
        output, splicer, now_ns = self.output, self._splicer, self.output.time.now_ns
        target = splicer.gripper_target(output.ready_ns, repeat=True)
        must_move = target is not None and gripper.must_move(target)
        sending = None
        if splicer.plan_due(now_ns) or (must_move and gripper.plan.end_ns <= output.ready_ns):
            sending = self._follow(target)
        splicer.drop_if_done(output.plan, now_ns, gripper_behind=must_move)
        return sending

    def _follow(self, grip: float | None = None) -> Sending | None:
        output, planner = self.output, self.planner
        if (start_ns := output.parting_ns()) is None:
            return None
        if (plan := self._quickest_clear_plan(start_ns)) is None:
            return None
        if problem := self.fence.plan_problem(plan, braking=False):
            output.interruption = problem
            self.brake()
            return None
        before = output.plan
        if grip is not None and self.pace.slowed:  # its step may have been delayed just now
            grip = self._splicer.gripper_target(output.ready_ns, repeat=True)
        if sending := self._send_with(plan, grip):
            self._splicer.on_sent(plan, planner, output.time.now_ns)
            self.replaced = before
        return sending

    def _quickest_clear_plan(self, start_ns: int) -> Plan | None:
        """Return a plan along the steps, slowed if it must be. With none, the arm may hold."""
        start, pace = self.output.plan.state_at(start_ns), self.pace
        others = [each for each in self._collisions.senders if each is not self and each.following]
        # Two arms may carry one thing, so they slow together, unless one only waits for the other.
        at_most = min((each.pace.own_share for each in others), default=1.0)
        if problem := self._collisions.problem():
            self.output.interruption = problem
            self.brake()
            return None
        found = None
        for share in pace.shares_to_try(at_most):
            if (plan := self._splicer.propose(self.planner, start, start_ns, share)) is None:
                return None
            if (found := self._collisions.approach(self._index, plan)) is None:
                pace.on_clear(share)
                return plan
            pace.on_too_near(share, found.between_arms)
        may_pass = pace.waits_for_arm and any(each._may_make_room() for each in others)
        if found and pace.blocked and not may_pass:
            self.output.interruption = collision("the path", found)
            self.brake()
        return None

    def _may_make_room(self) -> bool:
        """Whether this arm moves, or has yet to try."""
        now_ns = self.output.time.now_ns
        untried = self._splicer.plan_due(now_ns) and not self.pace.blocked
        return untried or self.output.plan.rest_ns > now_ns

    def _send_with(self, plan: Plan, grip: float | None) -> Sending | None:
        """Send a plan and, from its start, a shared gripper's move. Both stand, or neither."""
        output, gripper = self.output, self.output.joints.gripper
        if gripper is None or grip is None:
            return output.send(plan, self._deliver)
        before, gripper.plan = gripper.plan, gripper.plan_to(grip, int(plan.times_ns[0]))
        if (sending := output.send(plan, self._deliver)) is None:
            gripper.plan = before
        return sending

    def _stop_unsent(self) -> bool:
        output = self.output
        if self._braking is None or self._braking.sent is output.plan or output.finished:
            return False
        return output.stop_misplaced or not self.at_rest(output.time.now_ns)

    def _stop(self) -> Sending | None:
        output, braking = self.output, self._braking
        assert braking is not None
        if (start_ns := output.parting_ns(braking.urgent)) is None:
            return None
        by_ns = braking.rest_by_ns
        stop = None if by_ns is None else self._stop_by_deadline(start_ns, by_ns)
        # An ordinary stop was proved clear with the plan that it leaves. This one was not.
        if stop and self._collisions.checker:
            ordinary = self.planner.brake(output.plan.state_at(start_ns), start_ns)
            if ordinary and (braking.urgent or self._collisions.approach(self._index, stop)):
                stop = ordinary
        if stop is None and (by_ns is None or output.plan.rest_ns > by_ns):
            stop = self.planner.brake(output.plan.state_at(start_ns), start_ns)
        if stop is None or self.fence.plan_problem(stop, braking=True):
            return None
        if sending := output.send(stop, self._deliver, braking=True, urgent=braking.urgent):
            braking.sent = output.plan
        return sending

    def _stop_by_deadline(self, start_ns: int, rest_by_ns: int) -> Plan | None:
        if rest_by_ns - start_ns < _SHORTEST_PLAN_NS:
            return None
        planner = SplinePlanner(self._arm, rest_by_ns - start_ns)
        return planner.brake(self.output.plan.state_at(start_ns), start_ns)


@lru_cache(maxsize=8)
def _planner(arm: Arm, length_ns: int) -> SplinePlanner:
    return SplinePlanner(arm, length_ns)
