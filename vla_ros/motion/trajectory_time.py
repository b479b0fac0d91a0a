"""The controller's own time, which a speed slider slows and no jump of the clock disturbs."""

from math import isfinite

_LEAST_SCALE = 0.005
_STALE_NS = 250_000_000


class TrajectoryTime:
    """`topic` is where the speed scaling is published, if the arm has one and it counts."""

    def __init__(self, topic: str | None) -> None:
        self.now_ns = 0
        self._topic = topic
        self._scale, self._scale_age_ns = 1.0, _STALE_NS + 1

    def advance(self, elapsed_ns: int) -> None:
        self.now_ns += round(elapsed_ns * self._scale)
        self._scale_age_ns += elapsed_ns

    def ago(self, duration_ns: int) -> int:
        """Return what the time was, so long ago by the clock."""
        return self.now_ns - round(duration_ns * self._scale)

    def set_scaling(self, percent: float) -> None:
        if isfinite(percent) and percent >= 0:
            self._scale, self._scale_age_ns = min(percent / 100, 1.0), 0

    @property
    def paused(self) -> bool:
        return self._scale < _LEAST_SCALE

    def problem(self) -> str:
        if not self._topic:
            return ""
        if self._scale_age_ns > _STALE_NS:
            return f"no speed scaling on {self._topic}. Is its broadcaster active?"
        if self.paused:
            return (
                f"{self._topic} is 0: the robot is paused or stopped, or its program is not running"
            )
        return ""
