"""`pick`: lift the named block."""

import numpy as np

from vla_ros.sim.cell import FINGER_CLOSED_M
from vla_ros.sim.expert import Expert, Intent
from vla_ros.sim.judging import Judge, Result
from vla_ros.sim.scene import BLOCK_HALF_SIDE_M, Vector
from vla_ros.sim.tasks.task import OPENINGS, Task

# The tool's height when it grasps: level with the middle of a block.
_GRASP_M = 0.022
# Below this height the fingers could hit a block, so the tool rises before it moves far sideways.
_CLEAR_M = 0.07
# The height at which it travels to the block, or opens after a miss.
_HOVER_M = 0.11
# The height to which it lifts, well past what the judge asks for.
_CARRY_M = 0.17
# How long the fingers are given to close before the lift.
_CLOSING_S = 0.3
# A pick succeeds once the block has been this far above the table,
_LIFTED_M = 0.08
# for this long.
_HELD_NS = 300_000_000

_VERBS = ("pick up", "pick", "grab", "grasp", "lift", "lift up", "take", "get", "hold", "raise")
THINGS = (
    " the {color} block",
    " the {color} cube",
    " the {color} box",
    " the {color} one",
    " the {color} object",
    " a {color} block",
    " the small {color} cube",
    " the block that is {color}",
    " {color} block",
    " {color}",
)
_ENDINGS = ("", "", "", ".", " please", " from the table", " for me", " and hold it", " carefully")


class PickExpert(Expert):
    """Sinks towards the target as it lines up, closes and lifts. After a miss it tries again."""

    _closed_s: float | None = None  # the time since the fingers were told to close

    def _intent(self) -> Intent:
        point_m = self._goal()
        return Intent(point_m, closed=self._closed_s is not None)

    def _noise_share(self) -> float:
        return float(np.clip((self._point[2] - _GRASP_M) / 0.08, 0.3, 1.0))

    def _with_block(self) -> Vector:
        """Return where to go once the fingers have closed."""
        return np.array([*self._point[:2], _CARRY_M])

    def _goal(self) -> Vector:
        """Return the point in m to head for, (3,), and decide when the fingers close or open."""
        tool, block = self._cell.tool_m, self._cell.blocks_m[0]
        finger = self._cell.positions[6] / FINGER_CLOSED_M
        if self._closed_s is not None and finger > 0.85:  # shut on nothing, so try again
            self._closed_s = None
        if self._closed_s is not None:
            self._closed_s += self._period_s
            if self._closed_s > _CLOSING_S:
                return self._with_block()
            return np.array([*self._point[:2], _GRASP_M])

        off_m = float(np.linalg.norm(tool[:2] - block[:2]))
        if off_m < 0.009 and tool[2] < _GRASP_M + 0.008 and finger < 0.3:
            self._closed_s = 0.0
        height = min(_GRASP_M + 2.5 * max(off_m - 0.01, 0), _HOVER_M)
        if finger > 0.3:
            height = _HOVER_M
        if tool[2] < _CLEAR_M and (off_m > 0.025 or finger > 0.3):
            return np.array([*self._point[:2], _HOVER_M])
        return np.array([*block[:2], height])


class PickJudge(Judge):
    """Succeeds once the target has been held 8 cm up for 0.3 s."""

    timeout_ns = 10_000_000_000

    def _result_so_far(self) -> tuple[Result, str]:
        if wrong := self._wrong_block():
            return "wrong_object", wrong
        color, height_m = self._cell.scene.colors[0], self._cell.blocks_m[0, 2] - BLOCK_HALF_SIDE_M
        if self._has_lasted(height_m >= _LIFTED_M, _HELD_NS):
            return "success", f"lifted the {color} block"
        return "timeout", f"did not lift the {color} block"


PICK = Task(
    "pick up the {color} block", (OPENINGS, _VERBS, THINGS, _ENDINGS), PickExpert, PickJudge
)
