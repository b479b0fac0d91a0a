"""Stands in for the person who would start and reset motion during a bag."""

from collections import Counter

from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, RefusedError, Supervisor
from vla_ros.recordings.playback import Playback

# Any bag's streams take a moment to begin, so refusals that total less are not worth a warning.
_MIN_REPORTED_REFUSAL_NS = 1_000_000_000


class Operator:
    """Starts motion in each episode, and again after a fault, so that no stop hides the next."""

    def __init__(self, supervisor: Supervisor, playback: Playback) -> None:
        self.refusal = ""
        self._supervisor, self._playback = supervisor, playback
        self._started: int | None = None
        self._instruction = ""
        self._refused_ns: Counter[str] = Counter()
        self._last_ns = 0

    def act(self, instruction: str, now_ns: int) -> None:
        """Pass on the instruction, and stop, reset or start motion as the episodes require."""
        supervisor, episode = self._supervisor, self._playback.episode_at(now_ns)
        elapsed_ns, self._last_ns = min(now_ns - self._last_ns, UPDATE_PERIOD_NS), now_ns
        if instruction != self._instruction:
            self._instruction = instruction
            supervisor.on_instruction(instruction, now_ns)
        if episode is None:
            supervisor.stop(now_ns)
        elif supervisor.state == "fault":
            supervisor.reset(now_ns)
        elif not supervisor.active:
            try:
                self._start(episode, now_ns)
            except RefusedError as refusal:
                self.refusal = str(refusal)
                self._refused_ns[self.refusal] += elapsed_ns

    def warnings(self) -> list[str]:
        """Say where motion did not run, since it can report no stop there."""
        if self._started is None:
            return [f"motion would not have started: {self.refusal}"]
        if (total_ns := self._refused_ns.total()) < _MIN_REPORTED_REFUSAL_NS:
            return []
        reason = self._refused_ns.most_common(1)[0][0]
        return [f"motion would have refused to start for {total_ns / 1e9:.1f} s: {reason}"]

    def _start(self, episode: int, now_ns: int) -> None:
        """Start motion. A restart within an episode keeps the tare, as it may be in contact."""
        arms = self._supervisor.arms
        tares = [arm.sensors.tare for arm in arms]
        self._supervisor.start(now_ns)
        if self._started == episode:
            for arm, tare in zip(arms, tares, strict=True):
                arm.sensors.tare = tare
        self._started = episode
