"""Whether the planner's last decision stands, and what it means for the motion."""

from dataclasses import dataclass

from vla_ros.config import to_ns
from vla_ros.config.planner import INSTRUCTION, PlannerSettings
from vla_ros.messages.status import PlanDetails
from vla_ros.motion.interlocks import RIVAL_PLANNER
from vla_ros.motion.policy_watch import PolicyWatch
from vla_ros.motion.problems import Kind, Problem
from vla_ros.motion.rivals import Rivals


@dataclass(frozen=True)
class Guidance:
    """A `speed` of 0 holds the arm, for the `reason`. `decision` is empty unless one stands."""

    speed: float
    decision: dict[str, str]
    reason: str = ""


class PlannerWatch:
    """What motion knows of the planner. Without `settings` there is none, and the speed is 1.

    Attributes:
        last: Its newest answer.
        speed: The last speed that it allowed other than 0, as a multiple of the policy's own.
    """

    def __init__(self, settings: PlannerSettings | None, policy: PolicyWatch) -> None:
        self.last: PlanDetails | None = None
        self.speed = 1.0
        self.rivals = Rivals()
        self._settings, self._policy = settings, policy

    def guidance(self, now_ns: int) -> Guidance:
        """Return the speed and the decision that follow from the planner's `last` answer."""
        return guidance(self.last, self._settings, now_ns, self._policy.task)

    def update_speed(self, now_ns: int) -> None:
        self.speed = self.guidance(now_ns).speed or self.speed

    def problem(self, now_ns: int) -> Problem | None:
        """Return why the planner stops the arm: its speed is 0, or there are two planners."""
        if self.rivals.present(now_ns):
            return RIVAL_PLANNER
        guided = self.guidance(now_ns)
        return None if guided.speed else Problem(Kind.PLANNER, guided.reason)


def guidance(
    last: PlanDetails | None, settings: PlannerSettings | None, now_ns: int, instruction: str
) -> Guidance:
    if settings is None:
        return Guidance(1.0, {})
    reason = doubt(last, settings, now_ns, instruction)
    if last is None or _expired(last, settings, now_ns) or not _valid(last, settings):
        return Guidance(settings.fallback_speed, {}, reason)
    speed = min((own[last.decision[part]] for part, own in settings.speeds.items()), default=1.0)
    if reason:  # a doubtful answer may slow the arm, but never speed it up
        return Guidance(min(speed, settings.fallback_speed), {}, reason)
    return Guidance(speed, last.decision, f"the planner says {last.text}")


def doubt(
    last: PlanDetails | None, settings: PlannerSettings, now_ns: int, instruction: str
) -> str:
    """Say why no decision stands, if none does."""
    if last is None:
        return "no decision yet from planner_node"
    if _expired(last, settings, now_ns):
        return (
            f"the planner's last decision has expired (planner.expires_s is "
            f"{settings.expires_s:g}). Is planner_node running, with its inputs, and fast enough?"
        )
    if last.values.get(INSTRUCTION, instruction) != instruction:
        return "the planner has yet to decide on the new instruction"
    if not _valid(last, settings):
        return f"the planner's answer {last.text[:80]!r} is not in its vocabulary"
    if last.probability < settings.min_probability:
        return (
            f"the planner is unsure: {last.text} has a probability of {last.probability:.2f}, "
            f"under planner.min_probability ({settings.min_probability:g})"
        )
    return ""


def _expired(plan: PlanDetails, settings: PlannerSettings, now_ns: int) -> bool:
    return abs(now_ns - plan.stamp_ns) > to_ns(settings.expires_s)


def _valid(plan: PlanDetails, settings: PlannerSettings) -> bool:
    return all(plan.decision.get(part) in words for part, words in settings.words.items())
