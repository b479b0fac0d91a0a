"""What motion knows of the policy side: whether it is alive, well, and on the same instruction."""

from vla_ros.config import Config, to_ns
from vla_ros.messages.status import HEARTBEAT_PERIOD_NS, Heartbeat
from vla_ros.motion.interlocks import RIVAL_POLICY
from vla_ros.motion.problems import Kind, Problem, problem_of
from vla_ros.motion.rivals import Rivals

# A heartbeat is overdue 10 ms after its time, which allows for a busy machine.
_OVERDUE_NS = HEARTBEAT_PERIOD_NS + 10_000_000


class PolicyWatch:
    """`instruction` is the last one published, and `instruction_ns` when it last changed."""

    def __init__(self, config: Config) -> None:
        self.mode = config.motion.mode
        self.instruction: str | None = None
        self.instruction_ns = 0
        self.rivals = Rivals()
        self._config = config
        self._heard: tuple[int, Heartbeat] | None = None

    @property
    def task(self) -> str:
        """The instruction in force. After a restart, only policy_node may have heard it."""
        theirs = self._heard[1].instruction if self._heard else None
        known = (self.instruction, theirs, self._config.instruction)
        return next(each for each in known if each is not None)

    @property
    def offsets(self) -> bool:
        """Whether the policy counts its actions from the measured state."""
        return self._heard is not None and self._heard[1].offsets

    def on_heartbeat(self, heartbeat: Heartbeat, now_ns: int) -> None:
        self._heard = (now_ns, heartbeat)
        self.rivals.on_heartbeat(heartbeat.sender, now_ns)
        self.mode = self._config.motion.mode or heartbeat.mode

    def on_instruction(self, instruction: str, now_ns: int) -> bool:
        """Return whether it is a change."""
        previous = self._config.instruction if self.instruction is None else self.instruction
        self.instruction = instruction
        if instruction != previous:
            self.instruction_ns = now_ns
        return instruction != previous

    def forget(self, now_ns: int) -> None:
        self._heard, self.instruction_ns = None, now_ns

    def time_to_rest_ns(self, now_ns: int) -> int | None:
        """While a heartbeat is overdue, return what is left of one horizon from the last.

        A timeout of a horizon or more is a choice to wait longer than that.
        """
        motion = self._config.motion
        if self._heard is None or motion.heartbeat_timeout_s >= motion.horizon_s:
            return None
        silence_ns = now_ns - self._heard[0]
        return to_ns(motion.horizon_s) - silence_ns if silence_ns > _OVERDUE_NS else None

    def problem(self, now_ns: int) -> Problem | None:
        """Say why the policy side can give no chunks now, if it cannot."""
        if self.rivals.present(now_ns):
            return RIVAL_POLICY
        return problem_of(Kind.POLICY, self._complaint(now_ns))

    def _complaint(self, now_ns: int) -> str:
        if self._heard is None:
            return "no heartbeat from policy_node, which is silent until its model is loaded"
        heard_ns, heartbeat = self._heard
        timeout_s = self._config.motion.heartbeat_timeout_s
        if now_ns - heard_ns > to_ns(timeout_s):
            return heartbeat.problem or f"no heartbeat from policy_node for over {timeout_s:g} s"
        instructions = {self.instruction, heartbeat.instruction} - {None}
        if len(instructions) > 1 and now_ns - self.instruction_ns > to_ns(timeout_s):
            return heartbeat.problem or "the nodes have different instructions; publish it again"
        return heartbeat.problem
