"""Rules on what the joints and the force sensor say: names, units, and where the arm is."""

from collections.abc import Collection, Iterator, Sequence
from math import pi

import numpy as np
from numpy.typing import NDArray

from vla_ros.actions.arm_space import convert
from vla_ros.arrays import Array
from vla_ros.config import ArmSetup
from vla_ros.config.arm import Arm, Gripper
from vla_ros.config.published_urdfs import PublishedUrdfs
from vla_ros.diagnostics.findings import Finding, sentence
from vla_ros.doctor.examination import WAKE_GRIPPER, Examination, ForceCheck
from vla_ros.errors import ConfigError, suggest
from vla_ros.kinematics.descriptions import urdf_of
from vla_ros.timeline import turns

# A joint this many standard deviations from its mean in training has another zero, sign or unit.
_MAX_DEVIATIONS = 8
# How far beyond its ends a gripper may read, as a share of its travel.
_GRIPPER_SLACK = 0.25
# Beyond what the wrist sensor of any arm that runs a policy reads with nothing but a tool on it.
_MAX_FORCE_N = 1000
_MAX_TORQUE_NM = 100


def joint_names(exam: Examination) -> Iterator[Finding]:
    seen = exam.poses[-1] if exam.poses else {}
    absent: dict[tuple[str, ...], list[str]] = {}
    for name in (name for name in exam.joints if name not in seen):
        topics = dict.fromkeys(e.topic for e in exam.inputs if exam.supplies(e, name))
        if all(topic in exam.statistics for topic in topics):  # a silent one is reported as such
            absent.setdefault(tuple(topics), []).append(name)
    for sources, names in absent.items():
        published = [name for topic in sources for name in exam.statistics[topic].joints]
        where = " or ".join(sources) or "joint_states"
        if broken := [name for name in names if name in published]:
            text = f"{where} gives no finite position for {', '.join(broken)}."
            yield Finding("joints", text, "Is the hardware connected and active?")
        if missing := [name for name in names if name not in published]:
            hint = _hint(missing, [name for name in published if name not in seen])
            if all(name in exam.grippers for name in missing):
                hint += f" {WAKE_GRIPPER}"
            yield Finding("joints", f"{where} has no joint {', '.join(missing)}.", hint)


def _hint(missing: list[str], spare: list[str]) -> str:
    same = "The config and the checkpoint must use the driver's names."
    if not spare:
        return "It has no other joints. Start their driver, or add its topic to joint_states."
    for prefix in (name.removesuffix(missing[0]) for name in spare if name.endswith(missing[0])):
        if all(prefix + name in spare for name in missing):
            return f"The driver adds the prefix '{prefix}'. {same}"
    if len(missing) == 1:
        return f"{suggest(missing[0], spare)} {same}"
    return f"It has {', '.join(spare[:40])}. {same}"


def arms(exam: Examination, urdfs: Sequence[str], live: bool) -> Iterator[Finding]:
    """Yield where an arm or gripper was beyond its limits, its workspace or the training data."""
    sound = True
    for setup in exam.config.robot:
        section = setup.key_prefix
        path = _path(exam, setup.arm.joints)
        continuous = _continuous_joints(setup, urdfs)
        for name in (n for n in setup.arm.joints if n in exam.wrapped and n not in continuous):
            text = f"The readings of {name} wrap by a turn, which would hold the arm."
            cure = f"If it turns without end, list it in {section}arm.continuous_joints."
            yield Finding("joints", text, cure)
        path = _without_wraps(setup.arm, path, continuous | exam.wrapped)
        found = [_limits(setup.arm, section, path)] if len(path) else []
        if len(path) and not found[0] and setup.arm.has_workspace:
            found.append(_workspace(setup.arm, section, path, urdfs, live))
        elif setup.arm.yields and live and not (setup.arm.urdf or urdfs):
            cure = f"Set {section}arm.urdf, or publish it on /robot_description."
            found.append(Finding("controller", f"{section}arm.max_yield_m needs a URDF.", cure))
        if setup.gripper and len(grips := _path(exam, (setup.gripper.joint,))):
            found.append(_gripper(setup.gripper, section, grips))
        sound &= not any(each and each.check == "units" for each in found)
        yield from filter(None, found)
    if sound:
        yield from _unlike_training(exam)


def limits_against_urdfs(exam: Examination, urdfs: Sequence[str]) -> Iterator[Finding]:
    """Yield where the config allows more than the robot that its drivers describe."""
    for setup in exam.config.robot:
        published = PublishedUrdfs(setup)
        for text in urdfs:
            published.add(text)
        if published.contradiction:
            text = "The config goes beyond the robot's own description."
            yield Finding("units", text, sentence(published.contradiction))


def forces(exam: Examination) -> Iterator[Finding]:
    for topic, force in exam.forces.items():
        if finding := _force(topic, force):
            yield finding


def _path(exam: Examination, joints: Sequence[str]) -> NDArray[np.float64]:
    """Return (samples, joints), from when all of them had been seen."""
    poses = (pose for pose in exam.poses if all(name in pose for name in joints))
    return np.array([[pose[name] for name in joints] for pose in poses])


def _continuous_joints(setup: ArmSetup, urdfs: Sequence[str]) -> set[str]:
    published = PublishedUrdfs(setup)
    for text in urdfs:
        published.add(text)
    return {*setup.arm.continuous_joints, *published.continuous_joints}


def _without_wraps(arm: Arm, path: Array, continuous: Collection[str]) -> Array:
    """Return (samples, joints) as motion would count it: on from the turn of the limits."""
    if not len(path):
        return path
    ranges = zip(path[0], arm.limit("min_position"), arm.limit("max_position"), strict=True)
    start = [turns.into_limits(*each) for each in ranges]
    return turns.unwrapped(path, start, [i for i, n in enumerate(arm.joints) if n in continuous])


def _limits(arm: Arm, section: str, path: NDArray[np.float64]) -> Finding | None:
    low, high = np.array(arm.limit("min_position")), np.array(arm.limit("max_position"))
    excess = np.maximum(low - path, path - high)
    if excess.max() <= 0:
        return None
    sample, index = np.unravel_index(excess.argmax(), excess.shape)
    value, radians = path[sample, index], np.radians(path)
    text = (
        f"{arm.joints[index]} is at {value:.3g}, outside its limits of {low[index]:.3g} to "
        f"{high[index]:.3g}."
    )
    if excess.max() > 2 * pi:
        degrees = np.maximum(low - radians, radians - high).max() < 0.1
        guess = "That looks like degrees." if degrees else "That is not an angle in radians."
        return Finding("units", f"{text} {guess}", "Have the driver publish radians and metres.")
    cure = f"Jog it inside, or correct {section}arm.min_position and max_position."
    return Finding("pose", text, cure)


def _workspace(
    arm: Arm, section: str, path: NDArray[np.float64], published: Sequence[str], live: bool
) -> Finding | None:
    from vla_ros.kinematics.workspace import Workspace  # only this loads Pinocchio

    if not arm.urdf and not published:
        cure = f"Set {section}arm.urdf, or publish it on /robot_description."
        return Finding("pose", "The workspace needs a URDF, and there is none.", cure, not live)
    try:
        workspace = Workspace(arm, urdf_of(arm, published))
    except ConfigError as error:
        return Finding("pose", f"The URDF does not suit {section}arm.", sentence(error))
    for bound in filter(None, map(workspace.outside, path)):
        cure = (
            f"Move it inside, or correct the bound. Bounds are in {section}arm.base_link's frame."
        )
        return Finding("pose", f"The pose has {bound.replace(' arm.', f' {section}arm.')}.", cure)
    return None


def _gripper(gripper: Gripper, section: str, positions: NDArray[np.float64]) -> Finding | None:
    closures = (positions - gripper.open) / (gripper.closed - gripper.open)
    worst = np.abs(closures - 0.5).argmax()
    if abs(closures.flat[worst] - 0.5) <= 0.5 + _GRIPPER_SLACK:
        return None
    return Finding(
        "units",
        f"{gripper.joint} is at {positions.flat[worst]:.3g}, but is said to be open at "
        f"{gripper.open:g} and closed at {gripper.closed:g}.",
        f"Set {section}gripper.open and closed to what the driver reports at each end.",
    )


def _unlike_training(exam: Examination) -> Iterator[Finding]:
    contract = exam.contract
    if contract is None or contract.state != "joints" or "state" not in contract.statistics:
        return
    trained, path = contract.statistics["state"], _path(exam, contract.state_joints)
    if not path.size or not len(trained.mean) == len(trained.scale) == path.shape[1]:
        return
    for name, center in turns.centers_for(contract, exam.config).items():
        if center is not None and name in contract.state_joints:
            angles = path[:, contract.state_joints.index(name)]
            angles[:] = [turns.nearest_turn(angle, center) for angle in angles]
    usual = np.median(path, axis=0)
    for gripper in exam.config.grippers:
        if contract.state_gripper and gripper.joint in contract.state_joints:
            column = contract.state_joints.index(gripper.joint)
            usual[column] = convert(usual[column], gripper, contract.state_gripper)
    deviations = np.abs(usual - trained.mean) / trained.scale
    if far := [
        f"{contract.state_joints[i]} is at {usual[i]:.3g} against {trained.mean[i]:.3g} ± "
        f"{trained.scale[i]:.2g}"
        for i in np.flatnonzero(deviations > _MAX_DEVIATIONS)
    ]:
        yield Finding(
            "units",
            f"The state is far from what the checkpoint was trained on: {'; '.join(far)}.",
            "Move to the pose that its episodes start from. If the arm is there, its zero "
            "positions, signs or units differ from the training robot's.",
        )


def _force(topic: str, force: ForceCheck) -> Finding | None:
    if force.not_finite > len(force.samples):
        text = f"{force.not_finite} samples on {topic} are not finite."
        return Finding("force", text, "Is the sensor connected and active?")
    if force.no_reading:
        return Finding(
            "force",
            f"{force.no_reading} samples on {topic} are exactly zero, as Franka's are near a "
            "singularity. The force stop cannot act there, so the arm is held.",
            "Keep the arm away from singular poses, such as a straight elbow. For a simulator "
            "without noise, set 'zero_is_invalid: false' for the stream.",
        )
    if len(force.samples) < 3:
        return None
    sizes = np.linalg.norm(np.reshape(force.samples, (-1, 2, 3)), axis=2)
    force_n, torque_nm = np.median(sizes, axis=0)
    if force_n > _MAX_FORCE_N or torque_nm > _MAX_TORQUE_NM:
        return Finding(
            "units",
            f"{topic} usually reads a force of {force_n:.0f} and a torque of {torque_nm:.0f}.",
            "Have the driver publish N and N m, and not counts, mN or N mm.",
        )
    if not force.varies:
        # A driver with a dead band does the same as mock hardware does.
        text = f"{topic} never changed. If it cannot, the force stop will never act."
        cure = "Press on the tool while doctor listens, and see that this note goes."
        return Finding("force", text, cure, note=True)
    if force.noise:
        text, _, cure = force.noise.partition(". ")
        return Finding("force", sentence(text), sentence(cure))
    return None
