"""The slow moves that an operator asks for: going home, and backing off from a contact."""

from collections.abc import Sequence

from vla_ros.motion import arm_checks
from vla_ros.motion.activities.activity import Activity, Outcome, Result
from vla_ros.motion.arms import Arms
from vla_ros.motion.problems import Problem, first
from vla_ros.motion.splicer import Steps


class ManualMove(Activity):
    """Leads each arm along a path that is known in advance. It never resumes by itself.

    Args:
        arms: At rest, and ready.
        paths: For each arm, its steps, timed from the start. With None that arm stays still.
        now_ns: The time on ROS's clock.
    """

    def __init__(self, arms: Arms, paths: Sequence[Steps | None], now_ns: int) -> None:
        super().__init__(now_ns)
        self.reason, self.busy = self.name, True
        self._arms, self._paths = arms, paths
        arms.begin_activity()
        for arm, path in zip(arms, paths, strict=True):
            if path is not None:
                arm.start_move(path)

    def update(self, interruption: Problem | None, now_ns: int) -> Outcome | None:
        """Return None while an arm still moves, and then whether each reached its goal."""
        if problem := interruption or self._arms.problem():
            return self.interrupt(problem, now_ns)
        if not self._arms.at_rest() or any(arm.sensors.moving for arm in self._arms):
            return None
        misses = [
            None if path is None else arm_checks.short_of_goal(arm, path.arm[-1])
            for arm, path in zip(self._arms, self._paths, strict=True)
        ]
        if miss := first(misses):
            blocked = tuple(index for index, each in enumerate(misses) if each)
            return Outcome(Result.FAULTED, self._stopped_by(miss), blocked)
        return Outcome(Result.SUCCEEDED)

    def interrupt(self, problem: Problem, now_ns: int) -> Outcome:
        """A manual move never goes on by itself, so any problem ends it in a fault."""
        return Outcome(Result.FAULTED, self._stopped_by(problem))

    def _stopped_by(self, problem: Problem) -> Problem:
        return problem.as_fault(f"stopped while {self.name}: ")


class GoHome(ManualMove):
    name = "going home"

    def __init__(self, arms: Arms, paths: Sequence[Steps | None], now_ns: int) -> None:
        arms.take_tare()
        super().__init__(arms, paths, now_ns)


class BackOff(ManualMove):
    """Starts under load, so it keeps the old tare, and stops only for a load that grows."""

    name = "backing off"
    retraces = True

    def __init__(self, arms: Arms, paths: Sequence[Steps | None], now_ns: int) -> None:
        for arm in arms:
            arm.sensors.allow_present_load()
        super().__init__(arms, paths, now_ns)
