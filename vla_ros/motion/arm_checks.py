"""Whether one arm may be taken over, may follow a chunk, or has arrived."""

from operator import gt

import numpy as np

from vla_ros.arrays import Array
from vla_ros.motion.arm_commander import ArmCommander
from vla_ros.motion.problems import Kind, Problem, Severity
from vla_ros.motion.splicer import Steps
from vla_ros.timeline.turns import nearest_within

# Three quarters of a turn.
_LONG_WAY_RAD = 1.5 * np.pi
# A distance this near to a whole turn is likelier a wrap than a wrong pose.
_ABOUT_A_TURN_RAD = 0.5
_WRAP_CURE = "If that joint's readings wrap, list it in arm.continuous_joints"


def why_not_ready(arm: ArmCommander, manual: bool = False) -> Problem | None:
    """Say why the arm cannot be taken over now. Needs `arm.problem()` to be None.

    Args:
        arm: The arm.
        manual: For going home or backing off, which may start a little outside the joint limits.
    """
    origin = arm.origin()
    if problem := _outside_limits(arm, origin, manual):
        return problem
    if arm.fence.needs_urdf and arm.fence.urdf_error:
        text = f"the workspace cannot use /robot_description: {arm.fence.urdf_error}"
        return Problem(Kind.WORKSPACE, text)
    if arm.dry_run:
        return None
    if arm.fence.needs_urdf:
        text = "the workspace needs a URDF. Set arm.urdf, or publish /robot_description"
        return Problem(Kind.WORKSPACE, text)
    if problem := arm.yielding.why_not_ready(arm.sensors.position, manual):
        return problem
    if not arm.output.finished:  # the next plan can be joined to ours, unless that is a relief
        text = "the command is still being led back to the arm"
        return Problem(Kind.TRACKING, text) if arm.relief.started else None
    if arm.sensors.moving:
        return Problem(Kind.TRACKING, "the arm is moving, and not by our command")
    return _away_from_controller(arm, origin) or arm.shared_gripper_problem()


def long_way_home(arm: ArmCommander, home: Array) -> Problem | None:
    """Say if a continuous joint is near `home`, (joints,), but would go nearly a turn to it."""
    origin, turns = arm.origin(), arm.sensors.turns
    ways = np.abs(home - origin)
    for index in (index for index in turns.columns if ways[index] > _LONG_WAY_RAD):
        if index in turns.wrapping:
            cure = "The short way crosses its position limits. Widen them, or jog it home"
        elif abs(origin[index]) <= np.pi:
            cure = "If its readings wrap, list it in arm.continuous_joints. Or else jog it nearer"
        else:
            continue  # its driver counts turns, so it really is that far
        return Problem(
            Kind.JOINT_LIMIT,
            f"{arm.setup.arm.joints[index]} would go home the long way round, by "
            f"{ways[index]:.2f}. {cure}",
        )
    return None


def first_step_problem(arm: ArmCommander, steps: Steps, age_ns: int) -> Problem | None:
    """A first target must be near the arm, or near what was commanded `age_ns` ago."""
    settings = arm.setup.arm
    limits = settings.limit("max_first_step")
    distances = np.abs(steps.arm[0] - arm.commanded_ago(age_ns))
    if not any(map(gt, distances.tolist(), limits)):
        return None
    if not arm.joints_problem():
        distances = np.minimum(distances, np.abs(steps.arm[0] - arm.sensors.position))
    for index in np.flatnonzero(distances > limits):
        cure = "Check the start pose, joint order and units"
        if abs(distances[index] - 2 * np.pi) < _ABOUT_A_TURN_RAD:
            cure += f". {_WRAP_CURE}"
        return Problem(
            Kind.CHUNK,
            f"a chunk's first target for {settings.joints[index]} is {distances[index]:.3g} "
            f"from the arm, over arm.max_first_step. {cure}",
            Severity.FAULT,
        )
    return None


def chunk_problem(arm: ArmCommander, steps: Steps, age_ns: int) -> Problem | None:
    """Say if steps that were observed `age_ns` ago would soon leave the workspace."""
    planner = arm.sender.planner
    return arm.fence.chunk_problem(arm.commanded, steps, age_ns, planner.low, planner.high)


def short_of_goal(arm: ArmCommander, goal: Array) -> Problem | None:
    """Say which joint has not reached `goal`, (joints,). Needs `arm.problem()` to be None."""
    misses = np.abs((arm.commanded if arm.dry_run else arm.sensors.position) - goal)
    for index in np.flatnonzero(misses > arm.resting_place.max_sag):
        return Problem(
            Kind.TRACKING,
            f"{arm.setup.arm.joints[index]} is {misses[index]:.2f} short. Is the controller "
            "active, and the arm free?",
        )
    return None


def _outside_limits(arm: ArmCommander, origin: Array, manual: bool) -> Problem | None:
    settings = arm.setup.arm
    low, high = settings.limit("min_position"), settings.limit("max_position")
    excess = np.maximum(low - origin, origin - high)
    near = excess <= settings.limit("max_tracking_error")
    for index in np.flatnonzero(~near if manual else excess > 0):
        cure = "Jog it inside, or call vla/home" if near.all() else "Jog it inside"
        turned = nearest_within(origin[index], low[index], high[index])
        if low[index] <= turned <= high[index] and index not in arm.sensors.turns.wrapping:
            cure += f". {_WRAP_CURE}"
        return Problem(
            Kind.JOINT_LIMIT,
            f"{settings.joints[index]} is at {origin[index]:.3f}, outside its limits of "
            f"{low[index]:g} to {high[index]:g}. {cure}",
        )
    return None


def _away_from_controller(arm: ArmCommander, origin: Array) -> Problem | None:
    settings = arm.setup.arm
    errors = np.abs(origin + arm.yielding.offset - arm.sensors.position)
    # A forward controller may have missed its last positions, or the arm may be blocked.
    forward = settings.takes_positions
    allowed = arm.resting_place.max_sag if forward else settings.limit("max_tracking_error")
    for index in np.flatnonzero(errors > allowed):
        return Problem(
            Kind.TRACKING,
            f"{settings.joints[index]} is {errors[index]:.2f} from where its controller holds it. "
            "Free the arm or jog it, and check the joint states",
        )
    return None
