"""The scripted demonstrator. It reads the simulator's state, so it only makes training data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from vla_ros.sim.cell import FINGER_CLOSED_M, Cell
from vla_ros.sim.scene import Vector

# The tool's speed for each metre, or radian, that it is from its goal, so that it slows on arrival.
_GAIN_PER_S = 4.5
# The most by which the tool's velocity changes, so that it starts and turns smoothly.
_ACCELERATION_M_S2 = 1.4
# The fastest that the tool turns about the vertical.
_TURN_RAD_S = 0.9
# The noise's correlation time. It drifts, and so carries the arm off course.
_NOISE_MEMORY_S = 0.4
# Its standard deviations: x, y and z in m, then the three wrist joints in rad.
_NOISE = np.array([0.012, 0.012, 0.008, 0.015, 0.015, 0.03])


@dataclass(frozen=True, eq=False)
class ExpertCommand:
    """`arm` is what the expert means, and `disturbed_arm` what the robot is given.

    Executing the one and recording the other shows a policy how to come back from an error.
    """

    arm: Vector
    disturbed_arm: Vector
    finger_m: float


@dataclass(frozen=True, eq=False)
class Intent:
    """Where the tool is to head for now. `pace` scales the speed, and 0 is a pause."""

    point_m: Vector
    closed: bool
    yaw: float = 0.0
    pace: float = 1.0


class Expert(ABC):
    """Moves the tool smoothly towards the point that a task's `_intent` gives."""

    _speed_m_s = 0.26

    def __init__(self, cell: Cell, period_s: float, rng: np.random.Generator) -> None:
        self._cell = cell
        self._period_s = period_s
        self._rng = rng
        self._point, self._yaw = cell.tool_m, 0.0
        self._velocity: Vector = np.zeros(3)
        self._noise = np.zeros(6)
        self._noise_level = rng.uniform(0, 1.4)

    @abstractmethod
    def _intent(self) -> Intent:
        """Return where to head now. It is called once a period."""

    @abstractmethod
    def _noise_share(self) -> float:
        """Return how much of the noise to apply, up to 1: less near what the tool could hit."""

    def command(self) -> ExpertCommand:
        """Return the targets for one period from now."""
        intent, period_s = self._intent(), self._period_s
        wanted = _limited(_GAIN_PER_S * (intent.point_m - self._point), self._speed_m_s)
        change = intent.pace * wanted - self._velocity
        self._velocity += _limited(change, _ACCELERATION_M_S2 * period_s)
        self._point = self._point + self._velocity * period_s
        turn = np.clip(_GAIN_PER_S * (intent.yaw - self._yaw), -_TURN_RAD_S, _TURN_RAD_S)
        self._yaw += intent.pace * turn * period_s

        kept = np.exp(-period_s / _NOISE_MEMORY_S)
        self._noise = kept * self._noise + np.sqrt(1 - kept**2) * self._rng.normal(0, _NOISE)
        noise = self._noise * self._noise_level * self._noise_share()

        arm = self._cell.joints_for(self._point, self._cell.positions[:6], self._yaw)
        disturbed = self._cell.joints_for(self._point + noise[:3], arm, self._yaw)
        disturbed[3:] += noise[3:]
        return ExpertCommand(arm, disturbed, FINGER_CLOSED_M * intent.closed)

    @staticmethod
    def _lead_m(speed_m_s: float) -> float:
        """Return how far ahead an intent must stay for the tool to follow it at this speed."""
        return speed_m_s / _GAIN_PER_S


def _limited(vector: Vector, length: float) -> Vector:
    return vector * min(1.0, length / max(float(np.linalg.norm(vector)), 1e-12))
