"""What the stamps of a driver's messages tell of its clock, and of its control cycle."""

from collections import deque
from itertools import pairwise
from statistics import median

# The quickest delivery is taken over one to two of these windows, so that drift is followed.
_WINDOW_NS = 1_000_000_000
# The period is the median gap between so many stamps, which a few lost messages do not change.
_RECENT_STAMPS = 16
# How late a message may be, on top of two periods, before its stream counts as lagging.
_JITTER_NS = 30_000_000
# So many stamps in step are no stragglers but a clock that was set back...
_SET_BACK_STAMPS = 4
# ...if they are this far before the newest.
_SET_BACK_NS = 50_000_000


class DriverClock:
    """Call `add` for each message.

    Attributes:
        is_ours: Whether it is known to be our own, as in simulated time. A stamp that is ahead
            then only shows that we have not yet heard the latest tick.
        newest_ns: The latest stamp.
        went_back: Whether a stamp has been before the last, since this was cleared.
        set_back_from_ns: The last stamp before the clock was set back, until this is cleared.
    """

    def __init__(self) -> None:
        self.newest_ns = 0
        self.is_ours = self.went_back = False
        self.set_back_from_ns: int | None = None
        self._stamps_ns: deque[int] = deque(maxlen=_RECENT_STAMPS)
        self._earlier_ns: list[int] = []
        self._lead_ns: int | None = None
        self._lead_before_ns: int | None = None
        self._window_ns = 0

    def add(self, stamp_ns: int, arrival_ns: int) -> bool:
        """Return whether the message is the newest."""
        if stamp_ns <= self.newest_ns and not self._was_set_back(stamp_ns):
            return False
        if self._earlier_ns and self._follows(self._earlier_ns[-1], stamp_ns, 1.25):
            self.forget_offset()  # the stamps go on from the earlier ones: it was set back a little
        self.newest_ns = stamp_ns
        self._stamps_ns.append(stamp_ns)
        self._earlier_ns.clear()
        lead_ns = stamp_ns - arrival_ns
        if self._lead_ns is None or arrival_ns - self._window_ns > _WINDOW_NS:
            self._lead_before_ns, self._lead_ns = self._lead_ns, lead_ns
            self._window_ns = arrival_ns
        elif lead_ns > self._lead_ns:
            self._lead_ns = lead_ns
        return True

    def forget_offset(self) -> None:
        """Call when our own clock has been set."""
        self._lead_ns = self._lead_before_ns = None

    @property
    def lead_ns(self) -> int | None:
        """The driver's clock less ours, less the quickest delivery of the last second or two."""
        if self.is_ours and self._lead_ns is not None:
            return 0
        if self._lead_ns is None or self._lead_before_ns is None:
            return self._lead_ns
        return max(self._lead_ns, self._lead_before_ns)

    @property
    def period_ns(self) -> int | None:
        gaps_ns = [later - earlier for earlier, later in pairwise(self._stamps_ns)]
        return round(median(gaps_ns)) if gaps_ns else None

    def age_ns(self, now_ns: int) -> int | None:
        """Return how long ago the newest message would have come by the quickest delivery."""
        lead_ns = self.lead_ns
        return None if lead_ns is None else now_ns + lead_ns - self.newest_ns

    def fresh(self, now_ns: int) -> bool:
        """Whether a stamp came within two of the driver's periods, allowing for jitter."""
        age_ns = self.age_ns(now_ns)
        if age_ns is None:
            return False
        return age_ns <= _JITTER_NS or age_ns <= _JITTER_NS + 2 * (self.period_ns or 0)

    def _was_set_back(self, stamp_ns: int) -> bool:
        if not 0 < stamp_ns < self.newest_ns:
            return False
        self.went_back, earlier_ns = True, self._earlier_ns
        if earlier_ns and not self._follows(earlier_ns[-1], stamp_ns, 3.5):
            earlier_ns.clear()
        earlier_ns.append(stamp_ns)
        del earlier_ns[:-_SET_BACK_STAMPS]
        if len(earlier_ns) < _SET_BACK_STAMPS or earlier_ns[0] > self.newest_ns - _SET_BACK_NS:
            return False
        self.set_back_from_ns = self.newest_ns
        self._stamps_ns.clear()
        self.forget_offset()
        return True

    def _follows(self, earlier_ns: int, stamp_ns: int, within_periods: float) -> bool:
        period_ns = self.period_ns
        return stamp_ns > earlier_ns and (
            period_ns is None or stamp_ns - earlier_ns <= within_periods * period_ns
        )
