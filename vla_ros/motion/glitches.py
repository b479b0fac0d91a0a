"""Notices joint readings that no arm could have reached from the last good ones."""

from collections.abc import Sequence

import numpy as np

from vla_ros.arrays import Array

_LEAP = 3.0  # rad, between two looks at the arm: a wrapped turn, or most poses in degrees
_LEAST_CHANGE = 0.05  # rad: so close to the last good reading, a wrong one does little harm
_DEGREES_WITHIN = 0.1  # of the reading's size
_RESTART_NS = 2_000_000_000  # after this silence the driver may have restarted, anywhere


class GlitchWatch:
    """`problem` stands for as long as the readings stay wrong."""

    def __init__(self, joints: Sequence[str]) -> None:
        self.problem = ""
        self._joints = joints
        self._good: Array | None = None
        self._silent_since_ns: int | None = None

    def on_silence(self, now_ns: int) -> None:
        if self._silent_since_ns is None:
            self._silent_since_ns = now_ns
        if now_ns - self._silent_since_ns > _RESTART_NS:
            self._good, self.problem = None, ""

    def on_position(self, position: Array) -> None:
        self._silent_since_ns = None
        what = "" if self._good is None else self._fault_in(position, self._good)
        self.problem = what and (
            f"the joint states cannot be true: {what}. Check the driver; if the arm really is "
            "there, restart motion_node"
        )
        if not what:
            self._good = position

    def _fault_in(self, position: Array, good: Array) -> str:
        changes = np.abs(position - good)
        worst = int(changes.argmax())
        if changes[worst] < _LEAST_CHANGE:
            return ""
        if not position.any():
            return "every joint jumped to exactly zero"
        jump = f"{self._joints[worst]} jumped from {good[worst]:.2f} to {position[worst]:.2f}"
        if np.abs(position - np.degrees(good)).max() < _DEGREES_WITHIN * np.abs(position).max():
            return f"{jump}, as if in degrees"
        return jump if changes[worst] > _LEAP else ""
