"""Measures a controller's output as the arm feels it, from one control cycle to the next."""

import numpy as np

from vla_ros.sim.scene import Vector

# A step in position shows in two successive changes of velocity.
_SEAM_CYCLES = 2


class OutputMeter:
    """Each figure is the largest of any joint, in rad/s or rad/s².

    Attributes:
        peak_seam_acceleration: Over the cycles in which a new trajectory took over.
    """

    def __init__(self, position: Vector) -> None:
        self.peak_velocity = self.peak_acceleration = self.peak_seam_acceleration = 0.0
        self._position, self._velocity = position, np.zeros_like(position)
        self._period_s = 0.0
        self._seam_cycles = 0

    def figures(self) -> dict[str, float]:
        """Return the peaks, under the names that reports and diagnostics give them."""
        return {
            "peak_velocity": self.peak_velocity,
            "peak_acceleration": self.peak_acceleration,
            "peak_seam_acceleration": self.peak_seam_acceleration,
        }

    def add(self, output: Vector, period_ns: int, took_up: bool) -> None:
        """Measure one control cycle.

        Args:
            output: The positions given to the hardware in rad, (joints,).
            period_ns: The time since the last output.
            took_up: Whether the controller began a new trajectory in this cycle.
        """
        period_s = period_ns / 1e9
        velocity = (output - self._position) / period_s
        between_s = (period_s + (self._period_s or period_s)) / 2
        acceleration = float(np.abs(velocity - self._velocity).max()) / between_s
        self._position, self._velocity, self._period_s = output, velocity, period_s
        self.peak_velocity = max(self.peak_velocity, float(np.abs(velocity).max()))
        self.peak_acceleration = max(self.peak_acceleration, acceleration)
        self._seam_cycles = _SEAM_CYCLES if took_up else max(self._seam_cycles - 1, 0)
        if self._seam_cycles:
            self.peak_seam_acceleration = max(self.peak_seam_acceleration, acceleration)
