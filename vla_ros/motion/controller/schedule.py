"""Relates the plans' time to the trajectory controller's clock, for as long as that can be done."""

from vla_ros.config import Config
from vla_ros.config.arm import Arm
from vla_ros.motion.controller.trajectory_time import TrajectoryTime
from vla_ros.motion.driver_clock import DriverClock
from vla_ros.motion.problems import Kind, Problem

# Stamps that are behind may only be slow to come, so they are taken to be on our clock. If they
# are not, every stop is that much later.
MOST_OFFSET_NS = 60_000_000
# An offset that has changed by more than this is no jitter: a clock has been set, or has drifted.
_MOST_DRIFT_NS = 4_000_000
# A clock that has not been seen for this long may have been set.
_UNSEEN_NS = 100_000_000
# How long a message may be on its way, and so meet a clock that was set after it was sent.
_IN_FLIGHT_NS = 15_000_000


class Schedule:
    """A message can replace one that is moving the arm only while the two are on one schedule.

    The controller plays a message from its stamp, but then at the speed slider's pace and whatever
    its clock does. So once either has interfered, nobody can tell to the cycle where it is.

    Attributes:
        offset_ns: From the plans' time to the controller's clock. None where that has no stamps.
        holds: Whether the controller has kept to that offset since `restart`.
        misplaced: Whether a message may have reached a clock that had just been set back. The
            controller would coast towards its first point for as long as that is ahead.
        was_set_back: Whether the clock has been set back since `restart`.
    """

    def __init__(
        self, config: Config, arm: Arm, time: TrajectoryTime, clocks: list[DriverClock]
    ) -> None:
        """`clocks` are those of the joint states and of `controller_state`."""
        self.offset_ns: int | None = None
        self.holds = self.misplaced = self.was_set_back = False
        self.clock = clocks[0]
        self._time, self._clocks = time, clocks
        streams = [*config.joint_states.values()]
        named = [each for each in streams if arm.joints[0] in each.joints]
        streams = named or [each for each in streams if not each.joints]
        self._needs_stamps = all(each.stamp == "header" for each in streams)
        self._now_ns = 0
        self._last_sent_ns: int | None = None

    def observe(self, now_ns: int) -> None:
        """Note whether the controller's clock was set back, or has drifted from the schedule."""
        self._now_ns = now_ns
        # While the controller's own stamps advance, old joint states are late messages, and do not
        # mean that its clock was set back.
        goes_on = self.clock.fresh(now_ns) and not self.clock.went_back
        for clock in self._clocks:
            set_back_from_ns, clock.set_back_from_ns = clock.set_back_from_ns, None
            if set_back_from_ns is not None and (clock is self.clock or not goes_on):
                self.was_set_back = True
                sent_ns = self._last_sent_ns
                self.misplaced |= sent_ns is not None and sent_ns + _IN_FLIGHT_NS > set_back_from_ns
                self._last_sent_ns = None
            # With controller_state, the next state shows whether the clock really went back.
            if clock.went_back and len(self._clocks) == 1:
                self.holds = False
            clock.went_back = False
        present_ns = self.present_offset_ns()
        if present_ns is None or self.offset_ns is None or self._time.slowed:
            self.holds = False
        else:
            self.holds = self.holds and abs(present_ns - self.offset_ns) <= _MOST_DRIFT_NS

    def restart(self) -> None:
        """Call only while the controller stands still."""
        self.offset_ns = self.present_offset_ns()
        self._time.slowed = self._time.scale < 1
        self.holds = self.offset_ns is not None and not self._time.slowed
        self.misplaced = self.was_set_back = False

    def present_offset_ns(self) -> int | None:
        """Return the offset as it seems now, or None if the stamps do not show the clock."""
        lead_ns = self.clock.lead_ns
        if lead_ns is None or abs(lead_ns) > MOST_OFFSET_NS or self._stamps_are_useless():
            return None
        return self._now_ns + max(lead_ns, 0) - self._time.now_ns

    @property
    def ahead_ns(self) -> int:
        """How far simulated time is known to have gone beyond what we read."""
        return max(self.clock.newest_ns - self._now_ns, 0) if self.clock.is_ours else 0

    def offset_for_stop_ns(self) -> int | None:
        """Return the best offset for a stop that cannot wait, or None if no stamp is safe."""
        ages_ns = [clock.age_ns(self._now_ns) for clock in self._clocks]
        seen = any(age_ns is not None and age_ns < _UNSEEN_NS for age_ns in ages_ns)
        if self.misplaced or self.offset_ns is None or not seen:
            return None
        if self.holds:
            return self.offset_ns
        return self.present_offset_ns() if self.fresh else None

    def note_sent(self, offset_ns: int | None) -> None:
        """`offset_ns` is the controller's clock minus the plans' time, or None if not timed."""
        self._last_sent_ns = None if offset_ns is None else self._time.now_ns + offset_ns
        self.misplaced = False

    @property
    def fresh(self) -> bool:
        """Whether a message could be timed now."""
        return (self.clock.fresh(self._now_ns) or self._stamps_are_useless()) and self._time.known

    def problem(self) -> Problem | None:
        lead_ns = self.clock.lead_ns
        if lead_ns is None or abs(lead_ns) <= MOST_OFFSET_NS or not self._needs_stamps:
            return None
        return Problem(
            Kind.CLOCK,
            f"the controller's clock seems over {MOST_OFFSET_NS // 1_000_000} ms "
            f"{'ahead of' if lead_ns > 0 else 'behind'} ours, so commands cannot be timed. Run "
            "motion_node on its machine, or synchronise the two with chrony or PTP",
        )

    def _stamps_are_useless(self) -> bool:
        """Whether the config says not to trust them, and they are missing, stuck or far off."""
        lead_ns, age_ns = self.clock.lead_ns, self.clock.age_ns(self._now_ns)
        if self._needs_stamps or lead_ns is None or age_ns is None:
            return not self._needs_stamps
        return abs(lead_ns) > MOST_OFFSET_NS or age_ns > 2 * _UNSEEN_NS
