"""Takes the strain off an arm that was blocked, by leading its command back to it."""

import numpy as np

from vla_ros.arrays import Array
from vla_ros.motion.controller.output import Sending
from vla_ros.motion.plan import Plan, straight_duration_ns
from vla_ros.motion.plan_sender import PlanSender
from vla_ros.motion.sensors import ArmSensors

# Counted from the fault. Any later, the motion would come as a surprise.
_START_WITHIN_NS = 2_000_000_000
# How much of the commanded path is searched for the arm, and how finely.
_LOOK_BACK_NS = 3_000_000_000
_SPACING_NS = 5_000_000
# Of the arm's limits: nobody has asked for this move, so it is gentle.
_LIMIT_SHARE = 0.5


class Relief:
    """Once a blocked arm's command is at rest, moves the command back to where the arm stands.

    Args:
        sender: The arm's.
        sensors: The arm's.
        max_sag: For each joint, how far from its command a free arm may rest.

    Attributes:
        waiting: Whether it has been requested, and has not started.
        started: Whether the move has been sent.
    """

    def __init__(self, sender: PlanSender, sensors: ArmSensors, max_sag: Array) -> None:
        self.waiting = self.started = False
        self._sender, self._sensors, self._max_sag = sender, sensors, max_sag
        self._left_ns = 0
        self._overloaded_at_start = False

    def request(self) -> None:
        self.waiting, self.started, self._left_ns = True, False, _START_WITHIN_NS

    def advance(self, elapsed_ns: int) -> None:
        self._left_ns -= elapsed_ns
        self.waiting = self.waiting and self._left_ns >= 0

    def try_to_start(self) -> Sending | None:
        """Send the move, if command and arm both stand. Needs the joint states to be usable."""
        sender, output = self._sender, self._sender.output
        if not output.finished or self._sensors.moving:
            return None
        measured, limits = self._sensors.position, sender.planner.limits
        plan = way_to_relieve(output.plan, measured, self._max_sag, limits, output.ready_ns)
        if plan is None or not sender.is_clear(plan):
            self.waiting = False
            return None
        if sending := sender.lead_back(plan):
            self.waiting, self.started = False, True
            self._overloaded_at_start = self._sensors.overload is not None
        return sending

    def cancel_if_waiting(self) -> None:
        self.waiting = False

    def stop(self, urgent: bool) -> None:
        """Give it up, and brake the move if that is under way."""
        if self.started:
            self._sender.cut_short(urgent)
        self.waiting = False
        # After a gentle stop, an urgent one must still be able to cut the move short.
        self.started = self.started and not urgent

    def stop_for_collision(self) -> None:
        if self.started and self._sensors.overload and not self._overloaded_at_start:
            self.stop(urgent=True)

    def forget(self) -> None:
        """The arm has been taken over, by us or by another commander."""
        self.waiting = self.started = False


def way_to_relieve(
    plan: Plan, measured: Array, sag: Array, limits: Array, start_ns: int
) -> Plan | None:
    """Return a move to the point of `plan`'s own past at which the arm stands, if there is one.

    So a reading only ever chooses among positions that were commanded before, and a wrong reading
    chooses none.

    Args:
        plan: What the controller has played out.
        measured: Where the arm is said to be.
        sag: For each joint, how far from its command a free arm may rest.
        limits: (3, joints): velocity, acceleration and jerk.
        start_ns: When the move is to start.
    """
    past = plan.positions_at(np.arange(plan.end_ns, plan.end_ns - _LOOK_BACK_NS, -_SPACING_NS))
    misses = (np.abs(past - measured) / sag).max(axis=1)
    if misses[0] <= 1 or misses.min() > 1:
        return None
    start, end = plan.end_position, past[misses.argmin()]
    duration_ns = straight_duration_ns(np.abs(end - start), _LIMIT_SHARE * limits)
    return Plan.straight(start, end, start_ns, duration_ns)
