"""A trajectory controller of which only the joint states can be heard."""

from collections import deque

import numpy as np

from vla_ros.arrays import Array, interpolated
from vla_ros.config import Config
from vla_ros.config.arm import Arm
from vla_ros.errors import InputError
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.controller.following import WINDOW_NS, Following
from vla_ros.motion.controller.joints import ControllerJoints
from vla_ros.motion.controller.output import DELIVERY_NS, Deliver, Sending
from vla_ros.motion.controller.trajectory import COPIES, TrajectoryOutput
from vla_ros.motion.controller.trajectory_time import TrajectoryTime
from vla_ros.motion.plan import Plan
from vla_ros.motion.problems import Kind, Problem, Severity
from vla_ros.motion.sensors import ArmSensors

# Of the tracking limit: a commanded motion, over one window, that the arm must not ignore.
_LEAST_MOTION_SHARE = 1 / 15
# Joint states are taken to show any motion of this size.
_PLAIN_MOTION_RAD = 0.005
# The arm is compared with the plans no more often than this, to bound the cost.
_LOOK_EVERY_NS = 10_000_000
# Of an arm that yields. At one for each look, they span more than a window.
_OFFSETS_KEPT = 16
# How long after its end a plan stays a candidate. By then the arm would be seen to stand.
_REMEMBERED_NS = 300_000_000
# A blend that only takes up the sag is no longer than this, and is over as soon as any plan.
_SHORT_BLEND_NS = 500_000_000
# Nothing confirms an urgent stop, so it is repeated for this long.
_STOP_REPEATED_NS = 100_000_000
# An arm that seems to miss its plan this often, with no motion between, is a fault. Once may be a
# sticky joint.
_DOUBTS_TO_FAIL = 2

_MISSED = Problem(
    Kind.CONTROLLER,
    "the arm does not follow the last commands, so the controller may have missed them",
)
_NOT_MOVING = Problem(
    Kind.TRACKING,
    "the arm does not move. Is the controller active, and the arm free?",
    Severity.FAULT,
)


class UnconfirmedOutput(TrajectoryOutput):
    """Takes each plan to have arrived, until the arm is seen to do something else.

    An arm that is blocked looks the same as one whose controller missed a plan or is inactive. So
    in doubt the last plan stays the one that the arm is held to, but nothing is built on it.
    """

    def __init__(
        self,
        config: Config,
        arm: Arm,
        sensors: ArmSensors,
        time: TrajectoryTime,
        joints: ControllerJoints,
    ) -> None:
        super().__init__(config, arm, sensors, time, joints)
        limits = np.array(arm.limit("max_tracking_error"))
        self._following = Following(_LEAST_MOTION_SHARE * limits)
        self._looked_ns = self._blends_until_ns = 0
        self._blend_ns, self._blend_is_long = 0, False
        self._unproven_blend_ns = 0
        self._doubts = 0
        self._started_from: Array | None = None
        self._offsets: deque[tuple[int, tuple[float, ...]]] = deque(maxlen=_OFFSETS_KEPT)

    def observe(self) -> None:
        offsets, offset = self._offsets, self.report.offset
        if offset and not (offsets and 0 <= self._clock_ns - offsets[-1][0] < _LOOK_EVERY_NS):
            offsets.append((self._clock_ns, offset))
        super().observe()

    def take_over(self, position: Array, blend_ns: int) -> None:
        super().take_over(position, blend_ns)
        # Until the arm is seen to follow, an earlier blend may have been lost. The controller then
        # still has that one's way to go.
        self._unproven_blend_ns = max(self._unproven_blend_ns, blend_ns)
        self._blend_ns = self._unproven_blend_ns if blend_ns else 0

    def release(self) -> None:
        super().release()
        self._blend_ns = self._blends_until_ns = self._doubts = self._unproven_blend_ns = 0

    @property
    def blends(self) -> bool:
        # The controller may hold a joint that wraps in another turn, and blend the long way round.
        # A step to the same pose does not move hardware that wraps.
        return not self._sensors.turns.wrapping

    @property
    def ready_ns(self) -> int:
        return max(super().ready_ns + self._blend_ns, self._blends_until_ns + self.lead_ns)

    def parting_ns(self, urgent: bool = False) -> int | None:
        # Only a load shows that the controller is on the last plan, and the arm held back.
        unexplained = (
            bool(self._doubt) or (urgent and self._yet_to_move())
        ) and not self._sensors.touching
        if unexplained or self._blend_ns or self.time.now_ns < self._blends_until_ns:
            return None
        return super().parting_ns(urgent)

    def send(
        self, plan: Plan, deliver: Deliver, braking: bool = False, urgent: bool = False
    ) -> Sending | None:
        from_rest = not self._running
        sending = super().send(plan, deliver, braking, urgent)
        if sending is not None and from_rest:
            self._started_from = self._sensors.position
        if sending is not None and urgent:
            self._repeat_for(sending, _STOP_REPEATED_NS)
        return sending

    def lead_back(self, plan: Plan, deliver: Deliver) -> Sending | None:
        self._commit(self.plan.then(plan, self._history_ns))
        sending = self._blend_to(plan.end_position, plan.end_ns - self.time.now_ns)
        deliver(sending)  # it starts on arrival, so it has no deadline to miss
        return sending

    def cut_off(self) -> None:
        if self._blend_is_long and self.time.now_ns < self._blends_until_ns and not self._frozen:
            self._freeze()

    def upkeep(self) -> Sending | None:
        if self._step_due:
            self._step_due = False
            return self._blend_to(self.plan.end_position, 0)
        if self._blend_ns and self.wanted and self._schedule.fresh and not self.time.paused:
            blend_ns, self._blend_ns = self._blend_ns, 0
            return self._blend_to(self.plan.end_position, blend_ns if self.blends else 0)
        return super().upkeep()

    def _blend_to(self, position: Array, duration_ns: int) -> Sending:
        """From rest, the controller's own blend is smooth wherever it starts."""
        self._blends_until_ns = self.time.now_ns + duration_ns + DELIVERY_NS + self._cycle_ns
        self._blend_is_long = duration_ns > _SHORT_BLEND_NS
        self._running, self._ends_ns = True, self._blends_until_ns
        state = np.array([position, 0 * position, 0 * position])[:, None]
        point = Trajectory(0, self._arm.joints, np.array([duration_ns]), *state)
        return Sending(self.joints.completed(point), COPIES)

    def _check_plan(self) -> None:
        sensors, schedule, scale = self._sensors, self._schedule, self.time.scale
        if not self._running or self._doubt or not self.time.known or self.time.paused:
            return
        if schedule.holds and schedule.offset_ns is not None:
            time_ns = sensors.clock.newest_ns - schedule.offset_ns
        elif schedule.fresh:
            time_ns = self.time.now_ns
        else:
            return
        if abs(time_ns - self._looked_ns) < _LOOK_EVERY_NS or time_ns < self._blends_until_ns:
            return
        self._looked_ns = time_ns
        earlier = [p for p in self._candidates[:-1] if p.end_ns + _REMEMBERED_NS > time_ns]
        # A plan that has ended stays a candidate while its successor might be the one missed.
        self._candidates = self._candidates[-len(earlier) - 2 :]
        if sensors.touching or (moved := self._moved()) is None:
            return
        stalled = self._following.stalled(moved, self.plan, time_ns, scale)
        # Off the schedule our time is too rough for the finer test. `_settle` makes up for it.
        if stalled or (
            schedule.holds and self._following.on_earlier_plan(moved, self._candidates, time_ns)
        ):
            self._doubt, self._repeat = _MISSED, None
        elif sensors.moving:
            self._doubts = self._unproven_blend_ns = 0

    def _yet_to_move(self) -> bool:
        """Whether the arm still stands, although the plan has been under way for a while."""
        now_ns = self.time.now_ns
        commanded = self.plan.state_at(now_ns)[0] - self.plan.state_at(now_ns - 2 * WINDOW_NS)[0]
        return bool(np.abs(commanded).max() > _PLAIN_MOTION_RAD) and self._arm_stands()

    def _moved(self) -> Array | None:
        joints = self._sensors.joints
        if joints.problem(self._clock_ns):
            return None
        newest_ns = min(series.times[-1] for series in joints.series.values())
        try:
            moved = np.subtract(joints.at(newest_ns, 0), joints.at(newest_ns - WINDOW_NS, 0))
        except InputError:
            return None
        if self._offsets:  # what the arm has yielded by is no motion along a plan
            times_ns, offsets = zip(*self._offsets, strict=True)
            window_ns = (times_ns[-1] - WINDOW_NS, times_ns[-1])
            before, after = interpolated(window_ns, times_ns, np.array(offsets))
            moved -= after - before
        return moved

    def _may_build_on(self, parting_ns: int) -> bool:
        return not self.uncertain

    def _rests(self) -> bool:
        return (self._schedule.holds and not self._doubt) or self._arm_stands()

    def _settle(self) -> None:
        start, self._started_from = self._started_from, None
        if start is not None and not self._schedule.holds and len(self._candidates) == 2:
            commanded = self.plan.end_position - self._candidates[0].end_position
            moved = self._sensors.position - start
            # An arm that is nearer to where it set out than to the plan's end may have missed it.
            self.uncertain |= bool(np.abs(moved).max() < np.abs(moved - commanded).max())
        # The controller may have rejected a message that arrived just as its clock jumped.
        timed = self._schedule.offset_ns is not None and not self.time.slowed
        self.uncertain |= timed and not self._schedule.holds
        self._doubts += bool(self._doubt)
        if self._doubts >= _DOUBTS_TO_FAIL and self.wanted:
            self._doubts = 0
            self.failure = _NOT_MOVING
        self.uncertain = self.uncertain or self._frozen or bool(self._doubt)
