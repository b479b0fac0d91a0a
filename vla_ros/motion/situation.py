"""All that motion knows of the robot and of the other nodes, and what in it forbids a move."""

from vla_ros.config import Config
from vla_ros.motion import arm_checks
from vla_ros.motion.arms import Arms
from vla_ros.motion.collisions import CollisionGuard
from vla_ros.motion.guidance import PlannerWatch
from vla_ros.motion.interlocks import Interlocks
from vla_ros.motion.policy_watch import PolicyWatch
from vla_ros.motion.problems import Kind, Problem, first

_LOADED = Problem(
    Kind.FORCE,
    "the tool is under load, which a start would take for zero. Call vla/back_off, "
    "or vla/tare if it is free",
)
_BRAKING = Problem(Kind.TRACKING, "the arm is still braking")


class Situation:
    """Each check gives the first problem that it finds. Later checks rely on the earlier ones."""

    def __init__(self, config: Config, arms: Arms, collisions: CollisionGuard) -> None:
        self.arms, self.collisions = arms, collisions
        self.policy = PolicyWatch(config)
        self.planner = PlannerWatch(config.planner, self.policy)
        self.interlocks = Interlocks()

    def why_not_follow(self, now_ns: int) -> Problem | None:
        """Say why arms that are ours cannot follow the policy now."""
        return (
            self.arms.problem()
            or self.collisions.problem()
            or self.policy.problem(now_ns)
            or self.arms.gripper_absent()
            or first(arm.gripper_problem or arm.gripper_silence() for arm in self.arms)
            or self.planner.problem(now_ns)
        )

    def why_not_start(self, now_ns: int) -> Problem | None:
        """Say why the arms cannot be taken over to follow the policy."""
        return (
            self.why_not_follow(now_ns)
            or self.load()
            or self.interlocks.problem()
            or first(map(arm_checks.why_not_ready, self.arms))
            or first(arm.fence.pose_problem(arm.sensors.position) for arm in self.arms)
            or first(arm.sensors.too_noisy() for arm in self.arms if arm.at_rest())
        )

    def why_not_move_manually(self) -> Problem | None:
        """Say why the arms cannot go home or back off. Neither needs the policy."""
        return (
            self.arms.problem()
            or self.collisions.problem()
            or self.interlocks.problem()
            or (None if self.arms.at_rest() else _BRAKING)
            or first(arm_checks.why_not_ready(arm, manual=True) for arm in self.arms)
        )

    def load(self) -> Problem | None:
        """Say if a tool presses on something, so that a tare now would hide that."""
        return _LOADED if any(arm.sensors.loaded() for arm in self.arms) else None
