"""The scripted demonstrator. It reads the simulator's state, so it only makes training data."""

from dataclasses import dataclass

import numpy as np

from vla_ros.sim.cell import FINGER_CLOSED_M, Cell
from vla_ros.sim.scene import Vector

_GRASP_M, _CLEAR_M, _HOVER_M, _CARRY_M = 0.022, 0.07, 0.11, 0.17  # heights of the tool
_GAIN_PER_S, _SPEED_M_S, _ACCELERATION_M_S2 = 4.5, 0.26, 1.4
_CLOSING_S = 0.3
_NOISE_MEMORY_S = 0.4
_NOISE = np.array([0.012, 0.012, 0.008, 0.015, 0.015, 0.03])  # x, y, z in m; wrist joints in rad


@dataclass(frozen=True, eq=False)
class ExpertCommand:
    """`arm` is what the expert means, and `disturbed_arm` what the robot is given.

    Executing the one and recording the other shows a policy how to come back from an error.
    """

    arm: Vector
    disturbed_arm: Vector
    finger_m: float


class PickExpert:
    """Sinks towards the target as it lines up, closes and lifts. After a miss it tries again."""

    def __init__(self, cell: Cell, period_s: float, rng: np.random.Generator) -> None:
        self._cell = cell
        self._period_s = period_s
        self._rng = rng
        self._point = cell.tool_m
        self._velocity = np.zeros(3)
        self._closed_s: float | None = None
        self._noise = np.zeros(6)
        self._noise_level = rng.uniform(0, 1.4)

    def command(self) -> ExpertCommand:
        """Return the targets for one period from now."""
        wanted = _limited(_GAIN_PER_S * (self._goal() - self._point), _SPEED_M_S)
        self._velocity += _limited(wanted - self._velocity, _ACCELERATION_M_S2 * self._period_s)
        self._point = self._point + self._velocity * self._period_s

        kept = np.exp(-self._period_s / _NOISE_MEMORY_S)
        self._noise = kept * self._noise + np.sqrt(1 - kept**2) * self._rng.normal(0, _NOISE)
        room = np.clip((self._point[2] - _GRASP_M) / 0.08, 0.3, 1.0)
        noise = self._noise * self._noise_level * room

        arm = self._cell.joints_for(self._point, self._cell.positions[:6])
        disturbed = self._cell.joints_for(self._point + noise[:3], arm)
        disturbed[3:] += noise[3:]
        return ExpertCommand(arm, disturbed, 0.0 if self._closed_s is None else FINGER_CLOSED_M)

    def _goal(self) -> Vector:
        tool, block = self._cell.tool_m, self._cell.blocks_m[0]
        finger = self._cell.positions[6] / FINGER_CLOSED_M
        if self._closed_s is not None and finger > 0.85:
            self._closed_s = None
        if self._closed_s is not None:
            self._closed_s += self._period_s
            height = _CARRY_M if self._closed_s > _CLOSING_S else _GRASP_M
            return np.array([*self._point[:2], height])

        off_m = float(np.linalg.norm(tool[:2] - block[:2]))
        if off_m < 0.009 and tool[2] < _GRASP_M + 0.008 and finger < 0.3:
            self._closed_s = 0.0
        height = min(_GRASP_M + 2.5 * max(off_m - 0.01, 0), _HOVER_M)
        if finger > 0.3:
            height = _HOVER_M
        if tool[2] < _CLEAR_M and (off_m > 0.025 or finger > 0.3):
            return np.array([*self._point[:2], _HOVER_M])
        return np.array([*block[:2], height])


def _limited(vector: Vector, length: float) -> Vector:
    return vector * min(1.0, length / max(float(np.linalg.norm(vector)), 1e-12))
