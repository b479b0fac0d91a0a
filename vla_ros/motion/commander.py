"""Decides which plan an arm's controller is sent next: along the steps, or to a stop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from vla_ros.config import Config, to_ns
from vla_ros.config.arm import Arm
from vla_ros.motion.controller.output import Output, Sending
from vla_ros.motion.plan import Plan
from vla_ros.motion.splicer import Splicer, Steps
from vla_ros.motion.spline import SplinePlanner

_SHORTEST_PLAN_NS = 130_000_000


@dataclass(frozen=True, eq=False)
class Command:
    """What is to be sent to an arm's controller and to its gripper now. Often it is nothing."""

    arm: Sending | None = None
    gripper: float | None = None


@dataclass
class _Braking:
    """`sent` is the controller's plan once the stop is on it. It may turn out to have missed it."""

    urgent: bool = False
    rest_by_ns: int | None = None
    sent: Plan | None = None


class Commander:
    """A plan is proposed, checked by the guard, and only then given to the output.

    Attributes:
        guard: Given a plan and whether it brakes, says why it may not be used, if it may not. The
            plan before it, which ends at rest, then stands.
        refusal: What the guard has said against following the steps, until it is cleared.
    """

    def __init__(self, config: Config, output: Output) -> None:
        self.guard: Callable[[Plan, bool], str] = lambda plan, braking: ""
        self.refusal = ""
        self.output = output
        self._arm, self._horizon_ns = config.arm, to_ns(config.motion.horizon_s)
        self._splicer = Splicer(config)
        self._braking: _Braking | None = None
        self._sent_plan = False

    @property
    def planner(self) -> SplinePlanner:
        """Its plans end one horizon after they are sent."""
        return _planner(self._arm, self._horizon_ns - self.output.lead_ns)

    @property
    def following(self) -> bool:
        return self._splicer.following

    @property
    def sending(self) -> bool:
        """Whether the controller may still be sent something."""
        return self.following or self._stop_unsent() or self.output.sending

    def at_rest(self, since_ns: int) -> bool:
        """Whether no chunk is in progress, and the command has stood still since `since_ns`."""
        plan = self.output.plan
        return not self.following and (len(plan.states) == 1 or since_ns >= plan.rest_ns)

    def follow(self, steps: Steps) -> None:
        self._splicer.follow(steps, self.planner, self.output.plan, self.output.ready_ns)
        self._braking = None

    def brake(self, urgent: bool = False) -> None:
        """An urgent stop is sent even where the controller's place is in doubt."""
        self._splicer.drop()
        self._braking = self._braking or _Braking()
        if urgent and not self._braking.urgent:
            self._braking.urgent = True
            self.output.cut_off()

    def brake_within(self, rest_by_ns: int) -> None:
        """Brake so as to be at rest by a deadline, if the limits allow it."""
        self.brake()
        assert self._braking is not None
        if self._braking.rest_by_ns is None:
            self._braking.rest_by_ns, self._braking.sent = rest_by_ns, None

    def could_rest(self, after_ns: int, within_ns: int) -> bool:
        """Whether a stop from the present speed can wait for `after_ns`, and meet the deadline."""
        start_ns = self.output.time.now_ns + self.output.lead_ns
        rest_by_ns = self.output.time.now_ns + within_ns - after_ns
        return self.at_rest(start_ns) or self._hurried(start_ns, rest_by_ns) is not None

    def lead_back(self, plan: Plan) -> Sending | None:
        if sending := self.output.lead_back(plan):
            self._braking, self._sent_plan = _Braking(True, sent=self.output.plan), True
        return sending

    def cut_short(self, urgent: bool) -> None:
        """Brake even a move that was itself sent as the way to rest."""
        self._braking = None
        self.brake(urgent)

    def release(self) -> None:
        self._splicer.drop()
        self._braking = None
        self.output.release()

    def update(self) -> Command:
        output, now_ns = self.output, self.output.time.now_ns
        if output.stop_misplaced:
            self.cut_short(urgent=True)
        sending = self._follow() if self._splicer.plan_due(now_ns) else None
        gripper = self._splicer.gripper_target(now_ns, repeat=sending is not None)
        self._splicer.drop_if_done(output.plan, now_ns)
        if self._stop_unsent():
            sending = self._stop()
        self._sent_plan = sending is not None
        return Command(sending or output.upkeep(), gripper)

    def withdraw(self) -> None:
        """Take back the command of the last `update`, which was not sent."""
        self._splicer.on_withdrawn()
        if self._sent_plan:
            self.output.withdraw()
            self._sent_plan = False

    def _follow(self) -> Sending | None:
        output, planner = self.output, self.planner
        if (start_ns := output.parting_ns()) is None:
            return None
        plan = self._splicer.propose(planner, output.plan.state_at(start_ns), start_ns)
        if plan is None:
            return None
        if refusal := self.guard(plan, False):
            self.refusal = refusal
            self.brake()
            return None
        if sending := output.send(plan):
            self._splicer.on_sent(plan, planner, output.time.now_ns)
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
        stop = None if by_ns is None else self._hurried(start_ns, by_ns)
        if stop is None and (by_ns is None or output.plan.rest_ns > by_ns):
            stop = self.planner.brake(output.plan.state_at(start_ns), start_ns)
        if stop is None or self.guard(stop, True):
            return None
        if sending := output.send(stop, braking=True, urgent=braking.urgent):
            braking.sent = output.plan
        return sending

    def _hurried(self, start_ns: int, rest_by_ns: int) -> Plan | None:
        if rest_by_ns - start_ns < _SHORTEST_PLAN_NS:
            return None
        planner = SplinePlanner(self._arm, rest_by_ns - start_ns)
        return planner.brake(self.output.plan.state_at(start_ns), start_ns)


@lru_cache(maxsize=8)
def _planner(arm: Arm, length_ns: int) -> SplinePlanner:
    return SplinePlanner(arm, length_ns)
