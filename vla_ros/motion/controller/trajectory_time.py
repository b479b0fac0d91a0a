"""The time that plans run on, which a speed slider slows and no jump of the clock disturbs."""

from math import isfinite

from vla_ros.motion.problems import Kind, Problem, problem_of

# At or below this, a percentage cannot be told from a fraction. A UR's slider stops at 2%.
_LEAST_PERCENT = 1.0
# A speed scaling that is older than this is unknown, as for any other input.
_STALE_NS = 250_000_000
# To time a message it must be newer still: three messages of a broadcaster at 100 Hz.
_RECENT_NS = 35_000_000


class TrajectoryTime:
    """`topic` is where the speed scaling is published, if the arm has one and it counts.

    Attributes:
        scale: The share of full speed at which the robot says that it runs.
        slowed: Whether that has differed from 1 since this was last cleared.
    """

    def __init__(self, topic: str | None) -> None:
        self.now_ns = 0
        self.scale, self.slowed = 1.0, False
        self._topic, self._percent, self._factor = topic, 100.0, 1.0
        self._age_ns = self._factor_age_ns = _STALE_NS + 1

    def advance(self, elapsed_ns: int, played_ns: int | None = None) -> None:
        """Let `elapsed_ns` pass, in which plans move on by `played_ns`, or at the slider's pace."""
        self.now_ns += round(elapsed_ns * self.scale) if played_ns is None else played_ns
        self._age_ns += elapsed_ns
        self._factor_age_ns += elapsed_ns

    def ago(self, duration_ns: int) -> int:
        """Return what the time was, so long ago by the clock."""
        return self.now_ns - round(duration_ns * self.scale)

    def set_percent(self, percent: float) -> None:
        """Take a message from the topic."""
        if isfinite(percent) and percent >= 0:
            self._percent, self._age_ns = percent, 0
            self._update_scale()

    def set_factor(self, factor: float) -> None:
        """Take the factor by which the controller says that it scales time."""
        self._factor, self._factor_age_ns = factor, 0
        self._update_scale()

    @property
    def hears_slider(self) -> bool:
        return self._age_ns <= _STALE_NS or (self.slowed and self._factor_age_ns <= _STALE_NS)

    @property
    def known(self) -> bool:
        """Whether `scale` is recent enough to time a message by."""
        return not self._topic or min(self._age_ns, self._factor_age_ns) <= _RECENT_NS

    @property
    def paused(self) -> bool:
        return self.scale == 0

    def problem(self) -> Problem | None:
        """Say why the robot's pace forbids motion, if it does."""
        return problem_of(Kind.CONTROLLER, self._complaint())

    def _complaint(self) -> str | None:
        if self._topic and self._age_ns > _STALE_NS:
            return f"no speed scaling on {self._topic}. Is its broadcaster active?"
        if self.paused:
            name = self._topic or "the controller's speed scaling"
            return f"{name} is 0: the robot is paused or stopped, or its program is not running"
        if self._factor > 1 and self._factor_age_ns <= _STALE_NS:
            return (
                f"the controller's speed scaling is {self._factor:g}, which would take the arm "
                "past its limits. Set it to 1 or less"
            )
        if self._percent <= _LEAST_PERCENT and self._factor_age_ns > _STALE_NS:
            return (
                f"{self._topic} is {self._percent:g}, which is read as {self._percent:g}%. Raise "
                "the speed slider or, if that is a fraction, publish it in per cent"
            )
        return None

    def _update_scale(self) -> None:
        """Where the two sources differ the slower counts, unless the topic's unit is in doubt."""
        has_factor = self._factor_age_ns <= _STALE_NS
        scales = [1.0, self._factor] if has_factor else [1.0]
        if not has_factor or not 0 < self._percent <= _LEAST_PERCENT:
            scales.append(self._percent / 100)
        self.scale = min(scales)
        self.slowed = self.slowed or self.scale < 1 or (has_factor and self._factor > 1)
