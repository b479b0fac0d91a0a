"""The logic of policy_node and motion_node, wired together on a clock that the caller advances."""

from vla_ros.config import Config
from vla_ros.inference.policy_loop import Inference, PolicyLoop, Request
from vla_ros.messages.status import HEARTBEAT_PERIOD_NS, MotionStatus
from vla_ros.motion.plan_sender import Command
from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, Supervisor


class ControlLoop:
    """Runs inference and motion in one thread, for bags and for the lock-step simulation.

    Give each message to the timeline and the supervisor's sensors, and then call `tick`.

    Args:
        policy_loop: The policy side, with its timeline.
        config: The robot. Its planner is left out, because that runs only as a node.
        delay_ns: How long each inference is taken to need.

    Attributes:
        next_timer_ns: When `tick` is next due, if no message comes before.
    """

    def __init__(self, policy_loop: PolicyLoop, config: Config, delay_ns: int) -> None:
        self.policy_loop = policy_loop
        self.timeline = policy_loop.timeline
        self.supervisor = Supervisor(config.model_copy(update={"planner": None}))
        self._delay_ns = delay_ns
        self._inferring: tuple[int, Inference] | None = None  # with the time at which it is done
        self._heartbeat_ns = self._update_ns = self.next_timer_ns = 0
        self._just_finished = False
        self._instruction = self.timeline.instruction

    def tick(self, now_ns: int) -> list[Command] | None:
        """Return what motion would send to each arm, or None if it had no reason to run."""
        if self._instruction != self.timeline.instruction:
            # A recording sets the instruction just before it starts. Send a heartbeat now, so that
            # the start does not have to wait for the next one.
            self._instruction = self.timeline.instruction
            self._heartbeat_ns = self.next_timer_ns = now_ns
        snapshots = self.timeline.advance(now_ns)
        due = snapshots or now_ns >= self.next_timer_ns or self._just_finished
        if not due and not self.supervisor.overloaded:  # as after most messages
            return None
        for snapshot in snapshots:
            self.policy_loop.offer(snapshot)
        commands = self._run(now_ns)
        self.next_timer_ns = min(self._heartbeat_ns, self._update_ns)
        if self._inferring is not None:
            self.next_timer_ns = min(self.next_timer_ns, self._inferring[0])
        return commands

    def _run(self, now_ns: int) -> list[Command] | None:
        supervisor = self.supervisor
        if now_ns >= self._heartbeat_ns:
            self._heartbeat_ns = _next_multiple(now_ns, HEARTBEAT_PERIOD_NS)
            supervisor.on_heartbeat(self.policy_loop.heartbeat(now_ns), now_ns)
        urgent = self._step_model(now_ns) or supervisor.overloaded
        if not urgent and now_ns < self._update_ns:
            return None
        self._update_ns = _next_multiple(now_ns, UPDATE_PERIOD_NS)
        commands = supervisor.update(now_ns)
        self._report(supervisor.status())
        return commands

    def _infer(self, request: Request, done_ns: int) -> Inference:
        return self.policy_loop.infer(request, lambda: done_ns)

    def _report(self, status: MotionStatus) -> None:
        self.policy_loop.on_status(status)

    def _step_model(self, now_ns: int) -> bool:
        """Start or finish an inference, and return whether motion got a chunk."""
        if request := self.policy_loop.next_request(now_ns):
            done_ns = now_ns + self._delay_ns
            self._inferring = (done_ns, self._infer(request, done_ns))
        self._just_finished = False
        if self._inferring is None or now_ns < self._inferring[0]:
            return False
        self._just_finished = True  # a snapshot may be waiting for the model
        chunk = self.policy_loop.finish(self._inferring[1])
        self._inferring = None
        if chunk is None:
            return False
        self.supervisor.on_chunk(chunk, now_ns)
        return True


def _next_multiple(now_ns: int, period_ns: int) -> int:
    return (now_ns // period_ns + 1) * period_ns
