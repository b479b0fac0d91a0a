"""`press`: push the button until it clicks, and let go of it before overtravel."""

from dataclasses import replace

import numpy as np

from vla_ros.sim.button import TOP_M
from vla_ros.sim.cell import Cell
from vla_ros.sim.expert import Expert, ExpertCommand, Intent
from vla_ros.sim.judging import Judge, Result
from vla_ros.sim.tasks.task import OPENINGS, Task

# Pushing this far past the click fails the attempt.
OVERTRAVEL_M = 0.012
# The tool's height when it touches the button: the fingertips reach past the tool's point.
_TOUCH_M = TOP_M + 0.012
# Above this height it has let go.
_CLEAR_M = _TOUCH_M + 0.01
# The steady speed at which the expert pushes.
_PRESS_M_S = 0.03
# The most frames for which the robot pushes on after the expert retreats, to imitate latency.
_MOST_LATE_PERIODS = 2

_VERBS = ("press", "push", "click", "hit", "press down", "push in")
_THINGS = (" the button", " the button", " that button", " the big button", " the switch")
_ENDINGS = ("", "", "", ".", " please", " for me", " until it clicks", " gently")


class PressExpert(Expert):
    """Lines up, pushes at a steady speed, and pulls back at the second frame after the click.

    The robot is made to push on for up to two frames more, as it will under a policy's latency.
    """

    _speed_m_s = 0.16

    def __init__(self, cell: Cell, period_s: float, rng: np.random.Generator) -> None:
        super().__init__(cell, period_s, rng)
        assert cell.button is not None
        self._button = cell.button
        self._felt_click = False
        self._late_periods = int(rng.integers(_MOST_LATE_PERIODS + 1))

    def command(self) -> ExpertCommand:
        before_m, retreating = self._point, self._felt_click
        command = super().command()
        self._felt_click = self._button.clicked
        if not (retreating and self._late_periods):
            return command
        self._late_periods -= 1
        self._velocity = np.array([0, 0, -_PRESS_M_S])
        self._point = before_m + self._velocity * self._period_s
        return replace(command, disturbed_arm=self._cell.joints_for(self._point, command.arm))

    def _intent(self) -> Intent:
        button, height_m = self._cell.scene.props[0], float(self._point[2])
        if self._felt_click:
            return Intent(np.array([*button, _TOUCH_M + 0.1]), True)
        off_m = float(np.linalg.norm(self._cell.tool_m[:2] - button))
        if off_m > 0.015 and height_m > _TOUCH_M:
            return Intent(np.array([*button, _TOUCH_M + min(0.01 + off_m, 0.07)]), True)
        return Intent(np.array([*button, min(height_m - self._lead_m(_PRESS_M_S), _TOUCH_M)]), True)

    def _noise_share(self) -> float:
        return float(np.clip((self._point[2] - _TOUCH_M) / 0.06, 0.25, 1.0))


class PressJudge(Judge):
    """Succeeds once the button has clicked and the fingers are 1 cm clear of it."""

    timeout_ns = 10_000_000_000

    def _result_so_far(self) -> tuple[Result, str]:
        button = self._cell.button
        assert button is not None
        if button.depth_m > button.click_m + OVERTRAVEL_M:
            return "overtravel", f"pushed on past the click at {1000 * button.click_m:.0f} mm"
        if not button.clicked:
            return "timeout", "did not make the button click"
        if self._cell.tool_m[2] < _CLEAR_M:
            return "timeout", "did not let go of the button"
        return "success", f"let go after the click at {1000 * button.click_m:.0f} mm"


PRESS = Task("press the button", (OPENINGS, _VERBS, _THINGS, _ENDINGS), PressExpert, PressJudge)
