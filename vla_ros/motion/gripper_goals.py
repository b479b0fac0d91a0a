"""Decides which of a gripper's targets become action goals, and what the server's answers mean."""

from dataclasses import dataclass

from vla_ros.config.arm import Gripper
from vla_ros.messages.status import State
from vla_ros.motion.franka_hand import FrankaHand, is_franka_hand
from vla_ros.motion.problems import Kind, Problem

# Each goal pre-empts the last and restarts the server's stall timer, so noise must not make any.
# A new goal needs a target that differs by this share of the range...
LEAST_CHANGE = 0.03
# ...and comes at most this often.
LEAST_INTERVAL_NS = 100_000_000
# A server accepts a goal at once, even if the move is slow. After this it is taken to hang.
_PATIENCE_NS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Goal:
    position: float
    closing: bool
    sent_ns: int


@dataclass(frozen=True)
class Result:
    """How a goal ended. `position` is 0 where the server has not filled it in."""

    succeeded: bool
    stalled: bool
    position: float


class GripperGoals:
    """Only the newest goal counts: what is said of one that it replaced is ignored.

    A failure stands until the episode ends, so the arm holds, and then has a fault that names it.

    Attributes:
        hand: Set if the gripper is Franka's. The caller keeps its `position_m` up to date.
    """

    def __init__(self, gripper: Gripper) -> None:
        self._gripper = gripper
        self._wanted: float | None = None
        self._goal: Goal | None = None
        self._answered = False
        self._failure: str | None = None
        self.hand = FrankaHand() if is_franka_hand(gripper) else None
        self._last_sent: Goal | None = None  # unlike `_goal`, it is kept between episodes

    def want(self, position: float) -> None:
        self._wanted = position

    def forget(self) -> None:
        """The gripper may have been moved by others, so the next target is sent whatever it is."""
        self._wanted, self._goal, self._failure = None, None, None

    def on_server_lost(self) -> None:
        """No result will come for a goal that is under way."""
        self.forget()
        if self.hand is not None:
            self.hand.busy = False

    def due(self, state: State, now_ns: int) -> Goal | None:
        """Return the goal to send now, if any. A target that is held back dies with a stop."""
        if state in ("idle", "stopping", "fault"):
            self.forget()
        elif state == "holding":
            self._wanted = None
        wanted, last, gripper = self._wanted, self._goal, self._gripper
        if wanted is None:
            return None
        least_change = LEAST_CHANGE * abs(gripper.closed - gripper.open)
        if last is not None and (
            not self._answered
            or now_ns - last.sent_ns < LEAST_INTERVAL_NS
            or abs(wanted - last.position) < least_change
        ):
            return None
        before = gripper.open if last is None else last.position
        closing = abs(wanted - gripper.closed) < abs(before - gripper.closed)
        if self.hand is not None:
            fully_open = abs(wanted - gripper.open) < least_change
            closing &= not fully_open
            if not closing and (wanted := self.hand.opening_goal(wanted, fully_open)) is None:
                return None
            self.hand.busy, self.hand.grasping = True, closing
        self._goal = self._last_sent = Goal(wanted, closing, now_ns)
        self._answered = False
        return self._goal

    def on_answer(self, goal: Goal, accepted: bool) -> None:
        if not accepted:
            self._on_end(goal)
        if goal is self._goal:
            self._answered = True
            if not accepted:
                self._failure = f"rejected the position {goal.position:g}. Its log says why"

    def on_result(self, goal: Goal, result: Result) -> str:
        """Return a warning, if the result calls for one and not for a stop."""
        self._on_end(goal)
        # ros2_control aborts a stall unless it has `allow_stalling`, and squeezes on either way.
        if goal is not self._goal or result.succeeded or result.stalled:
            return ""
        # Franka's hand never says `stalled`. It aborts, with the width at which it met the object.
        if goal.closing and result.position:
            return (
                f"{self._gripper.action} gave up closing at {result.position:g}, which is taken "
                "for a grasp. Franka's hand then stops squeezing: widen its default_grasp_epsilon"
            )
        self._failure = (
            f"did not finish the move to {goal.position:g}. Check that gripper.open and "
            "gripper.closed are within its range, that it is homed, and that nothing else uses it"
        )
        return ""

    def _on_end(self, goal: Goal) -> None:
        if self.hand is not None and goal is self._last_sent:
            self.hand.busy = False

    def problem(self, now_ns: int) -> Problem | None:
        """Say so if the gripper's action has failed, or leaves a goal unanswered."""
        failure = self._failure
        if self._goal and not self._answered and now_ns - self._goal.sent_ns > _PATIENCE_NS:
            failure = f"has not answered a goal for over {_PATIENCE_NS / 1e9:g} s"
        if failure is None:
            return None
        return Problem(Kind.GRIPPER, f"the gripper's action {self._gripper.action} {failure}")
