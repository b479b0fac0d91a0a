"""How far each chunk disagrees with the one before it, which is what splicing has to hide."""

import numpy as np
from numpy.typing import NDArray

from vla_ros.config import Config
from vla_ros.messages.trajectory import Trajectory


class Seams:
    """A seam's size is the largest difference of a joint's targets, when the new chunk starts."""

    def __init__(self, config: Config) -> None:
        self._joints = tuple(name for arm in config.arms for name in arm.joints)
        self._previous: Trajectory | None = None
        self._count = 0
        self._last = self._peak = 0.0

    def add(self, chunk: Trajectory, now_ns: int) -> None:
        """Takes a chunk that motion has found well formed."""
        previous, self._previous = self._previous, chunk
        time_ns = max(now_ns, chunk.stamp_ns + int(chunk.times_ns[0]))
        if previous and 0 < time_ns - previous.stamp_ns <= previous.times_ns[-1]:
            self._last = float(np.abs(self._at(chunk, time_ns) - self._at(previous, time_ns)).max())
            self._count, self._peak = self._count + 1, max(self._peak, self._last)

    def take_figures(self) -> dict[str, float]:
        """`peak_seam` is the largest since the last call."""
        peak, self._peak = self._peak, 0.0
        return {"seams": self._count, "last_seam": self._last, "peak_seam": peak}

    def _at(self, chunk: Trajectory, time_ns: int) -> NDArray[np.float64]:
        age_ns, targets = time_ns - chunk.stamp_ns, chunk.columns(self._joints)
        return np.array([np.interp(age_ns, chunk.times_ns, joint) for joint in targets.T])
