"""The interface of an activity, and how one ends."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from vla_ros.motion.problems import Problem


class Result(Enum):
    SUCCEEDED = "succeeded"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    FAULTED = "faulted"


@dataclass(frozen=True)
class Outcome:
    """How an activity ended.

    Attributes:
        problem: Why it timed out or faulted. It latches until vla/reset.
        blocked_arms: The indices of arms that have not kept up with their commands.
    """

    result: Result
    problem: Problem | None = None
    blocked_arms: tuple[int, ...] = ()


class Activity(ABC):
    """Has the arms from its construction until it, or the supervisor, ends it in an Outcome.

    The rules that end any activity, such as the force limit, are in motion/stop_rules.py.

    Attributes:
        state: What /vla/state shows.
        reason: What it shows after the state, if anything.
        since_ns: When the state last changed.
        fresh_after_ns: Chunks that were observed before this are of no use.
        busy: Whether any chunk would be dropped now.
        moves_gripper: Whether it needs the grippers' controllers.
        retraces: Whether it goes back along the arms' trails, which must then not grow.
    """

    moves_gripper = False
    retraces = False

    def __init__(self, now_ns: int) -> None:
        self.state: Literal["running", "holding"] = "running"
        self.reason = ""
        self.since_ns = now_ns
        self.fresh_after_ns = now_ns
        self.busy = False

    @property
    @abstractmethod
    def name(self) -> str:
        """What the arm is doing, to complete "the arm is ..."."""

    @abstractmethod
    def update(self, interruption: Problem | None, now_ns: int) -> Outcome | None:
        """Apply its own rules, before the arms are commanded. Return an outcome to end it.

        Args:
            interruption: Why an arm has had to stop since the last update, if one has.
            now_ns: The time on ROS's clock.
        """

    @abstractmethod
    def interrupt(self, problem: Problem, now_ns: int) -> Outcome | None:
        """Stop the arms for a problem that may pass. Return an outcome if it cannot go on after."""

    def advance(self, elapsed_ns: int) -> None:  # noqa: B027
        """Let time pass. A jump of the clock does not count."""

    def after_commands(self, now_ns: int) -> None:  # noqa: B027
        """Look at what the arms have just been commanded."""
