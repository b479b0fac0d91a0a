"""The two nodes' parts, wired together on a clock that the caller advances."""

from collections.abc import Callable

from vla_ros.config import Config
from vla_ros.errors import VlaRosError
from vla_ros.inference.scheduler import Scheduler
from vla_ros.messages.status import HEARTBEAT_PERIOD_NS, MotionStatus
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.commander import Command
from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, Supervisor
from vla_ros.timeline import Snapshot, Timeline


class Loop:
    """Feed the timeline and the supervisor's sensors, then call `tick`.

    `infer` gives the chunk for a snapshot, or None for no chunk. It is taken to need `delay_ns`.

    Attributes:
        next_timer_ns: When `tick` is next due, if no message comes before.
    """

    def __init__(
        self,
        timeline: Timeline,
        config: Config,
        infer: Callable[[Snapshot], Trajectory | None],
        delay_ns: int,
    ) -> None:
        config = config.model_copy(update={"planner": None})  # it runs only as a node
        self.timeline = timeline
        self.supervisor = Supervisor(config)
        self.scheduler = Scheduler(timeline, config)
        self._infer, self._delay_ns = infer, delay_ns
        self._inferring: tuple[int, Trajectory | None, str] | None = None  # due, chunk, failure
        self._beat_ns = self._update_ns = self.next_timer_ns = 0
        self._just_finished = False
        self._instruction = timeline.instruction

    def tick(self, now_ns: int) -> list[Command] | None:
        """Return what motion would send to each arm, or None if it had no reason to run."""
        if self._instruction != self.timeline.instruction:
            # A recording gives it just before the start, which must not wait for a heartbeat.
            self._instruction = self.timeline.instruction
            self._beat_ns = self.next_timer_ns = now_ns
        snapshots = self.timeline.advance(now_ns)
        due = snapshots or now_ns >= self.next_timer_ns or self._just_finished
        if not due and not self.supervisor.overloaded:  # as after most messages
            return None
        for snapshot in snapshots:
            self.scheduler.offer(snapshot)
        commands = self._run(now_ns)
        self.next_timer_ns = min(self._beat_ns, self._update_ns)
        if self._inferring is not None:
            self.next_timer_ns = min(self.next_timer_ns, self._inferring[0])
        return commands

    def _run(self, now_ns: int) -> list[Command] | None:
        supervisor = self.supervisor
        if now_ns >= self._beat_ns:
            self._beat_ns = _next_multiple(now_ns, HEARTBEAT_PERIOD_NS)
            supervisor.on_heartbeat(self.scheduler.heartbeat(now_ns), now_ns)
        urgent = self._step_model(now_ns) or supervisor.overloaded
        if not urgent and now_ns < self._update_ns:
            return None
        self._update_ns = _next_multiple(now_ns, UPDATE_PERIOD_NS)
        commands = supervisor.update(now_ns)
        self._report(supervisor.status())
        return commands

    def _report(self, status: MotionStatus) -> None:
        self.scheduler.on_status(status)

    def _step_model(self, now_ns: int) -> bool:
        """Start or finish an inference, and return whether motion got a chunk."""
        if snapshot := self.scheduler.take(now_ns):
            try:
                self._inferring = (now_ns + self._delay_ns, self._infer(snapshot), "")
            except VlaRosError as error:
                self._inferring = (now_ns + self._delay_ns, None, str(error))
        self._just_finished = False
        if self._inferring is None or now_ns < self._inferring[0]:
            return False
        self._just_finished = True  # a snapshot may be waiting for the model
        (_, chunk, failure), self._inferring = self._inferring, None
        if not self.scheduler.finish(failure) or chunk is None:
            return False
        self.supervisor.on_chunk(chunk, now_ns)
        return True


def _next_multiple(now_ns: int, period_ns: int) -> int:
    return (now_ns // period_ns + 1) * period_ns
