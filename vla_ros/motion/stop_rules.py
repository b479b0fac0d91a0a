"""The faults that end any activity: a collision, a lost controller, an arm that lags too far."""

from dataclasses import replace

from vla_ros.motion.activities.activity import Outcome, Result
from vla_ros.motion.arms import Arms
from vla_ros.motion.problems import Severity, first


def fault_in(arms: Arms, needs_gripper: bool) -> Outcome | None:
    """Return how the activity ends, if it must. Where several rules apply, the cause comes first.

    Args:
        arms: The robot's.
        needs_gripper: Whether the loss of a gripper's controller is a fault too.
    """
    off_track = [arm.tracking_problem() for arm in arms]
    gripper = arms.gripper_absent() if needs_gripper else None
    problem = (
        first(arm.sensors.overload for arm in arms)
        or first(arm.output.failure for arm in arms)
        or (gripper and gripper.as_fault())
        or first(off_track)
    )
    if problem is None:
        return None
    blocked = tuple(index for index, each in enumerate(off_track) if each)
    if blocked:  # whatever the cause, the command must not run further from the arm
        problem = replace(problem, severity=Severity.URGENT)
    return Outcome(Result.FAULTED, problem, blocked)
