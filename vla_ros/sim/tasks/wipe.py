"""`wipe`: rub a stain off a panel of unknown height and slope, pressing all the way."""

import numpy as np

from vla_ros.sim.cell import Cell
from vla_ros.sim.expert import Expert, Intent
from vla_ros.sim.judging import Judge, Outcome, Result
from vla_ros.sim.panel import CLEANING_N
from vla_ros.sim.tasks.task import OPENINGS, Task

# The fingertips reach this far past the tool's point.
_FINGERTIPS_M = 0.012
# The fingers have let go once they are this far above the panel.
_CLEAR_M = 0.02
# How far below the face the expert aims. On the yielding arm that presses with about 12 N.
_DEPTH_M = 0.015
# The speeds at which it meets the panel, and rubs.
_LANDING_M_S = 0.04
_RUBBING_M_S = 0.05
# It rubs on to this far beyond the last spot, so that a policy which lifts early misses nothing.
_FOLLOW_THROUGH_M = 0.005
# An arm that has faulted is at rest within this, and the force may rise until then.
_BRAKING_NS = 500_000_000

_VERBS = ("wipe", "clean", "wipe off", "rub off", "scrub", "wipe away")
_THINGS = (" the stain", " the stain", " that stain", " the mark", " the smear")
_ENDINGS = ("", "", "", ".", " please", " for me", " on the panel", " gently")


class WipeExpert(Expert):
    """Lands on the first spot, rubs towards the next that is left, and lifts beyond the last."""

    _speed_m_s = 0.18

    def __init__(self, cell: Cell, period_s: float, rng: np.random.Generator) -> None:
        super().__init__(cell, period_s, rng)
        assert cell.panel is not None
        self._panel = cell.panel
        self._end_m = np.add([*cell.panel.spots_left.values()][-1], [0, _FOLLOW_THROUGH_M])
        self._done = False

    def _intent(self) -> Intent:
        panel, tool_m, point = self._panel, self._cell.tool_m, self._point
        touch_m = self._touch_m()
        self._done |= not panel.spots_left and bool(tool_m[1] > self._end_m[1])
        if self._done:
            return Intent(np.array([*point[:2], touch_m + 0.08]), True)
        beyond = self._end_m + np.array([0, self._lead_m(_RUBBING_M_S)])
        spot = np.array(next(iter(panel.spots_left.values()), beyond))
        way = spot - tool_m[:2]
        off_m = float(np.linalg.norm(way))
        if panel.pressing_n > CLEANING_N:
            ahead = way * min(self._lead_m(_RUBBING_M_S) / off_m, 1)
            ahead[0] = way[0]  # it keeps to the stain's middle
            return Intent(np.array([*point[:2] + ahead, touch_m - _DEPTH_M]), True)
        if off_m > 0.015 and not panel.share_wiped and point[2] > touch_m:
            return Intent(np.array([*spot, touch_m + min(0.01 + off_m, 0.07)]), True)
        height_m = min(point[2] - self._lead_m(_LANDING_M_S), touch_m)
        place = point[:2] if panel.share_wiped else spot
        return Intent(np.array([*place, max(height_m, touch_m - _DEPTH_M)]), True)

    def _noise_share(self) -> float:
        return float(np.clip((self._point[2] - self._touch_m()) / 0.06, 0.25, 1.0))

    def _touch_m(self) -> float:
        return self._panel.height_m(float(self._cell.tool_m[1])) + _FINGERTIPS_M


class WipeJudge(Judge):
    """Succeeds once the whole stain is gone, and the fingers are 2 cm clear of the panel."""

    timeout_ns = 12_000_000_000

    def verdict(self, fault: str = "") -> Outcome | None:
        """After a fault it waits for the arm to brake, so that the peak force is the true one."""
        if not self._has_lasted(bool(fault), _BRAKING_NS) and fault:
            return None
        outcome, panel = super().verdict(fault), self._cell.panel
        assert panel is not None
        return outcome and outcome.model_copy(update={"peak_force_n": panel.peak_force_n})

    def _result_so_far(self) -> tuple[Result, str]:
        panel, tool_m = self._cell.panel, self._cell.tool_m
        assert panel is not None
        if panel.spots_left:
            return "timeout", f"wiped {panel.share_wiped:.0%} of the stain"
        if tool_m[2] < panel.height_m(tool_m[1]) + _FINGERTIPS_M + _CLEAR_M:
            return "timeout", "did not lift off the panel"
        return "success", f"wiped the stain off, with at most {panel.peak_force_n:.0f} N"


WIPE = Task("wipe the stain", (OPENINGS, _VERBS, _THINGS, _ENDINGS), WipeExpert, WipeJudge)
