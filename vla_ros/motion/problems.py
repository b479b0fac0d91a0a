"""What is wrong, as a value. A check returns a Problem, or None when all is well."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    """Where a problem lies."""

    SENSOR = auto()  # joints or force are missing, stale, noisy or impossible
    FORCE = auto()  # the tool is under load
    TRACKING = auto()  # the arm is not where it was commanded, or not at rest
    JOINT_LIMIT = auto()
    WORKSPACE = auto()
    COLLISION = auto()  # a motion would come too near to something, or that cannot be checked
    CONTROLLER = auto()  # absent, misconfigured, paused, or it missed a command
    GRIPPER = auto()
    CLOCK = auto()  # clocks disagree or jumped, or this process was held up
    POLICY = auto()  # policy_node is silent, or reports a problem
    CHUNK = auto()  # malformed, too old, or too far from the arm
    PLANNER = auto()
    HALT = auto()
    OTHER_COMMANDER = auto()
    TIMEOUT = auto()


class Severity(Enum):
    """What a problem does to an arm that is moving. Every problem also refuses a start."""

    HOLD = auto()  # brake, and go on once the problem has gone
    FAULT = auto()  # brake, and wait for vla/reset
    URGENT = auto()  # a fault whose stop is sent at once, even where that may cost a small step


@dataclass(frozen=True)
class Problem:
    """`text` is the reason that /vla/state shows, with the cure if there is one."""

    kind: Kind
    text: str
    severity: Severity = Severity.HOLD

    def __str__(self) -> str:
        return self.text

    def as_fault(self, prefix: str = "") -> "Problem":
        """Return this problem as one that latches, with `prefix` before its text."""
        return Problem(self.kind, prefix + self.text, Severity.FAULT)


def problem_of(kind: Kind, text: str | None) -> Problem | None:
    """Return a hold for a sentence that another package gave, if it gave one."""
    return Problem(kind, text) if text else None


def first(problems: Iterable[Problem | None]) -> Problem | None:
    """Return the first problem. The checks after it are not run."""
    return next(filter(None, problems), None)
