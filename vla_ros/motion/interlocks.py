"""What forbids any motion, from outside: a halt, a second node, another commander, Ctrl-Z."""

from vla_ros.motion.problems import Kind, Problem, Severity

# `ros2 topic pub` repeats once a second, and nothing may start between two of its messages.
_HALT_LASTS_NS = 1_500_000_000
# Five times the period at which a motion_node repeats its status.
_RIVAL_LASTS_NS = 1_000_000_000
# By then an arm that another commander has set off is seen to move.
_COMMANDER_LASTS_NS = 500_000_000

HALTED = Problem(Kind.HALT, "halted through vla/halt", Severity.URGENT)
RIVAL = Problem(
    Kind.OTHER_COMMANDER,
    "another motion_node is running in this namespace. End one of them",
    Severity.FAULT,
)
RIVAL_POLICY, RIVAL_PLANNER = (
    Problem(
        Kind.OTHER_COMMANDER,
        f"two {name}s are running in this namespace. End one of them",
        Severity.FAULT,
    )
    for name in ("policy_node", "planner_node")
)
SUSPENDED = Problem(
    Kind.HALT,
    "a node, or the program that started it, was suspended. Continue it (fg), and call vla/reset",
    Severity.FAULT,
)
ORPHANED = Problem(Kind.HALT, "the program that started motion_node has ended", Severity.FAULT)
OTHER_GOAL = Problem(
    Kind.OTHER_COMMANDER, "another program has a FollowJointTrajectory goal on the arm's controller"
)
_STILL_HALTED = Problem(Kind.HALT, "vla/halt is true. Publish false, or stop publishing it")


def other_command(topic: str) -> Problem:
    return Problem(Kind.OTHER_COMMANDER, f"another program is commanding the arm on {topic}")


class Interlocks:
    """Each stands for a while after it was last heard of."""

    def __init__(self) -> None:
        self._halt_left_ns = self._rival_left_ns = self._commander_left_ns = 0
        self._commander: Problem | None = None

    def on_halt(self, halt: bool) -> None:
        self._halt_left_ns = _HALT_LASTS_NS if halt else 0

    def on_rival(self) -> None:
        self._rival_left_ns = _RIVAL_LASTS_NS

    def on_commander(self, problem: Problem) -> None:
        self._commander, self._commander_left_ns = problem, _COMMANDER_LASTS_NS

    def advance(self, elapsed_ns: int) -> None:
        self._halt_left_ns -= elapsed_ns
        self._rival_left_ns -= elapsed_ns
        self._commander_left_ns -= elapsed_ns

    def problem(self) -> Problem | None:
        if self._halt_left_ns > 0:
            return _STILL_HALTED
        if self._rival_left_ns > 0:
            return RIVAL
        return self._commander if self._commander_left_ns > 0 else None
