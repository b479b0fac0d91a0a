"""Which snapshot the model sees next, and what the heartbeat tells motion."""

from vla_ros.config import Config, to_ns
from vla_ros.config.planner import INSTRUCTION, filled
from vla_ros.inference.frozen_inputs import FrozenInputs
from vla_ros.messages.status import Heartbeat, MotionStatus
from vla_ros.timeline import Snapshot, Timeline


class Scheduler:
    """While the model is busy the newest snapshot wins; none queue.

    Attributes:
        skipped: Snapshots that the model never saw.
        uncovered_force_ns: Time that lay between the force windows of those it did see.
    """

    def __init__(self, timeline: Timeline, config: Config) -> None:
        self.skipped = 0
        self.uncovered_force_ns = 0
        self._timeline = timeline
        self._frozen_inputs = FrozenInputs(timeline, config)
        self._mode = config.mode_for(timeline.contract)
        self._max_age_ns = to_ns(config.motion.max_observation_age_s)
        self._instruction_template = config.planner.instruction if config.planner else ""
        contract = timeline.contract
        self._window_ns = min(map(contract.window_ns, contract.all_sensors), default=None)
        self._status: MotionStatus | None = None
        self._newest: Snapshot | None = None
        self._running: tuple[Snapshot, int] | None = None
        self._last_seen_ns: int | None = None
        self._failure = ""
        timeline.instruction = config.instruction

    def on_status(self, status: MotionStatus) -> None:
        self._status = status
        self._timeline.tares.update(status.tares)

    @property
    def running_since_ns(self) -> int | None:
        """Since when the arm has been following chunks for this instruction, if it is."""
        status = self._status
        return status.since_ns if status and status.state == "running" else None

    @property
    def speed(self) -> float:
        return self._status.speed if self._status else 1.0

    def with_decision(self, instruction: str) -> str:
        """Return the instruction for the model, with the planner's decision in it if one stands."""
        if not (self._instruction_template and self._status and self._status.decision):
            return instruction
        return filled(
            self._instruction_template, {**self._status.decision, INSTRUCTION: instruction}
        )

    def offer(self, snapshot: Snapshot) -> None:
        """Keep `snapshot` for the next inference. One that still waited is counted as skipped."""
        self.skipped += self._newest is not None
        self._newest = snapshot

    def take(self, now_ns: int) -> Snapshot | None:
        """Return the snapshot to infer on now, if any. `finish` must follow it."""
        if self._running is not None or self._newest is None:
            return None
        snapshot, self._newest = self._newest, None
        if snapshot.instruction != self._timeline.instruction or not self.wants(snapshot.stamp_ns):
            self.skipped += 1
            return None
        if self._window_ns is not None and self._last_seen_ns is not None:
            gap_ns = snapshot.stamp_ns - self._last_seen_ns - self._window_ns
            self.uncovered_force_ns += max(gap_ns, 0)
        self._last_seen_ns = snapshot.stamp_ns
        self._running = (snapshot, now_ns)
        return snapshot

    def finish(self, failure: str = "") -> bool:
        """End the inference in progress, and return whether its chunk is to be published."""
        assert self._running is not None
        snapshot, self._running, self._failure = self._running[0], None, failure
        if self._mode == "synchronous" and self._newest is not None:
            # It shows the arm before this chunk has moved it.
            self.skipped, self._newest = self.skipped + 1, None
        return not failure and snapshot.instruction == self._timeline.instruction

    def heartbeat(self, now_ns: int) -> Heartbeat:
        """Return what motion_node must know of the policy, with any reason why it cannot act."""
        problem = self._timeline.problem(now_ns) or self._frozen_inputs.problem() or self._failure
        if not problem and not self._timeline.instruction.strip():
            problem = "no instruction yet; publish one on vla/instruction"
        if not problem and self._running and now_ns - self._running[1] > self._max_age_ns:
            problem = (
                f"the model has taken over {self._max_age_ns / 1e9:g} s. If it is that slow, set "
                "motion.mode to synchronous and raise motion.max_observation_age_s"
            )
        return Heartbeat(
            problem=problem,
            instruction=self._timeline.instruction,
            mode=self._mode,
            offsets=not self._timeline.contract.action.space.endswith("_absolute"),
        )

    def wants(self, stamp_ns: int) -> bool:
        """Whether a chunk that was observed at this time would be of use."""
        if not self._timeline.instruction.strip():
            return False
        status = self._status
        if status is None or status.state not in ("running", "holding"):
            return True
        return not status.busy and stamp_ns >= status.fresh_after_ns
