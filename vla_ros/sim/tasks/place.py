"""`place`: put the named block on the plate or into the tray, whichever is named."""

from math import hypot, pi

import numpy as np

from vla_ros.sim.cell import FINGER_CLOSED_M, Cell
from vla_ros.sim.expert import Intent
from vla_ros.sim.judging import Judge, Result
from vla_ros.sim.scene import TARGETS, Vector
from vla_ros.sim.tasks.pick import THINGS, PickExpert
from vla_ros.sim.tasks.task import OPENINGS, Task

# The tool's height when it lets go, with the block just above the target.
_RELEASE_M = 0.045
# Above this height the fingers are clear of a block that lies on the table.
_CLEAR_M = 0.075
# The height at which it carries the block over the others.
_CARRY_M = 0.13
# The range of factors on the expert's speed. Each pause draws a new one.
_PACE = (0.65, 1.25)
# How often it pauses, on average.
_PAUSES_PER_S = 0.3
# The range of a pause's length.
_PAUSE_S = (0.15, 0.5)
# A block whose centre is within this distance of a target's is on that target.
_WITHIN_M = 0.05
# A block whose centre is below this height has been put down.
_RESTING_M = 0.03
# How long it must lie there, with the fingers clear, before it counts.
_LEFT_NS = 200_000_000

_VERBS = ("put", "place", "move", "set", "drop", "bring", "take", "carry")
_PLACES = tuple(f" {word} the {{target}}" for word in ("on", "onto", "in", "into", "to", "to"))
_ENDINGS = ("", "", "", ".", " please", " for me", " carefully")


class PlaceExpert(PickExpert):
    """Works as a teleoperator does: at a pace that keeps changing, and with pauses."""

    _speed_m_s = 0.3

    def __init__(self, cell: Cell, period_s: float, rng: np.random.Generator) -> None:
        super().__init__(cell, period_s, rng)
        self._pace = rng.uniform(*_PACE)
        self._paused_s = 0.0
        self._released = False

    def _intent(self) -> Intent:
        if self._paused_s <= 0 and self._rng.random() < _PAUSES_PER_S * self._period_s:
            self._paused_s, self._pace = self._rng.uniform(*_PAUSE_S), self._rng.uniform(*_PACE)
        self._paused_s -= self._period_s
        pace = 0.0 if self._paused_s > 0 else self._pace
        if self._released:
            opened = self._cell.positions[6] < 0.35 * FINGER_CLOSED_M
            point_m = np.array([*self._point[:2], _CARRY_M if opened else _RELEASE_M])
            return Intent(point_m, False, self._yaw, pace)
        point_m = self._goal()
        if self._closed_s is not None:
            return Intent(point_m, not self._released, self._yaw, pace)
        # A cube looks the same after a quarter turn.
        turn = (self._cell.block_yaw(0) - self._yaw + pi / 4) % (pi / 2) - pi / 4
        return Intent(point_m, False, self._yaw + turn, pace)

    def _with_block(self) -> Vector:
        scene, tool = self._cell.scene, self._cell.tool_m
        target = scene.props[TARGETS.index(scene.target)]
        off_m = float(np.linalg.norm(tool[:2] - target))
        self._released = off_m < 0.02 and tool[2] < _RELEASE_M + 0.012
        if tool[2] < _CLEAR_M and off_m > 0.04:
            return np.array([*self._point[:2], _CARRY_M + 0.03])
        return np.array([*target, min(_RELEASE_M + 2 * max(off_m - 0.02, 0), _CARRY_M)])


class PlaceJudge(Judge):
    """Succeeds once the block has lain on the target for 0.2 s, with the fingers clear above it."""

    timeout_ns = 12_000_000_000

    def _result_so_far(self) -> tuple[Result, str]:
        if wrong := self._wrong_block():
            return "wrong_object", wrong
        scene, (x, y, z) = self._cell.scene, self._cell.blocks_m[0].tolist()
        under = [
            name
            for name, (target_x, target_y) in zip(TARGETS, scene.props.tolist(), strict=True)
            if hypot(x - target_x, y - target_y) < _WITHIN_M
        ]
        left = bool(under) and z < _RESTING_M and self._cell.tool_m[2] > _CLEAR_M
        block = f"the {scene.colors[0]} block"
        if not self._has_lasted(left, _LEFT_NS):
            return "timeout", f"did not bring {block} to the {scene.target}"
        if under[0] != scene.target:
            return "wrong_target", f"brought {block} to the {under[0]} and not the {scene.target}"
        return "success", f"brought {block} to the {scene.target}"


PLACE = Task(
    "move the {color} block to the {target}",
    (OPENINGS, _VERBS, THINGS, _PLACES, _ENDINGS),
    PlaceExpert,
    PlaceJudge,
)
