"""Which of the robot's joints each column of a checkpoint's state and actions is."""

import re
from collections.abc import Mapping, Sequence

from vla_ros.contract import Action, Contract, Gripper, SecondArm
from vla_ros.errors import ConfigError
from vla_ros.joint_names import plain

_GRIPPER = re.compile("gripper|finger|jaw", re.IGNORECASE)
_NUMBERED = re.compile(r"(motor|joint|j|state|action)?_?\d+")


def name_columns(
    key: str, columns: Sequence[str] | None, width: int, joints: Mapping[str, str]
) -> list[str]:
    """Return the robot's joint for each column. `joints` maps a column's likely name to one.

    Only columns that have no names, or mere numbers, are taken in the order of `joints`.
    """
    if columns is not None and not joints:
        return [name.removesuffix(".pos") for name in columns]
    alike = {plain(theirs): ours for theirs, ours in joints.items()}
    found = [joints.get(name) or alike.get(plain(name)) for name in columns or ()]
    arm = [name for name in columns or () if not _GRIPPER.search(name)]
    unmatched = not any(joint and not _GRIPPER.search(joint) for joint in found)
    if unmatched and all(_NUMBERED.fullmatch(plain(name)) for name in arm):
        if len(joints) != width:
            raise ConfigError(
                f"The checkpoint's {key} has {width} values for joints, but {len(joints)} joints "
                f"are named: {', '.join(joints.values())}. List one for each, in the dataset's "
                "order, in the option joints. If the rest is force, give append_force."
            )
        return list(joints.values())

    spare = [joint for joint in joints.values() if joint not in found]
    names: list[str] = []
    for column, joint in zip(columns or (), found, strict=True):
        # Drivers and datasets seldom give a gripper the same name.
        if joint is None and _GRIPPER.search(column) and len(spare) == found.count(None) == 1:
            joint = spare[0]
        if joint is None or joint in names:
            raise ConfigError(
                f"The column '{column}' of the checkpoint's {key} has no joint of its own among "
                f"{', '.join(joints.values())}. Pair it with one in the option joints, as "
                f"{column}:JOINT. If it is force, give append_force."
            )
        names.append(joint)
    return names


def moved_by(contract: Contract) -> list[str]:
    """Return the joint of each column of a contract's actions. Only its state names grippers."""
    arms = contract.action.each_arm()
    joints = {name for arm in arms for name in arm.joints}
    grippers = [name for name in contract.state_joints if name not in joints]
    if len(grippers) != (count := sum(arm.gripper is not None for arm in arms)):
        grippers = [name for name in grippers if _GRIPPER.search(name)]
    names = iter(grippers if len(grippers) == count else ("gripper", "second_gripper"))
    return [name for arm in arms for name in (*arm.joints, *([next(names)] if arm.gripper else []))]


def lay_out(
    action: Action, order: Sequence[str], columns: Mapping[str, str], gripper: Gripper | None
) -> tuple[Action, list[str]]:
    """Return `action` for the joints in `order`, and the joint of each of its columns.

    `columns` has the checkpoint's name for each joint. With two grippers, the first ends an arm.
    """
    grippers = [name for name in order if _GRIPPER.search(f"{name} {columns.get(name)}")]
    grippers = (grippers or [order[-1]]) if gripper else []
    if len(grippers) > 2:
        raise ConfigError(f"There are more than two grippers: {', '.join(grippers)}.")
    end = order.index(grippers[0]) + 1 if len(grippers) == 2 else len(order)
    first, second = ([n for n in part if n not in grippers] for part in (order[:end], order[end:]))
    if not first or (len(grippers) == 2 and not second):
        raise ConfigError(
            f"Cannot tell the arms in {', '.join(order)}. In the option joints, list an arm's "
            "joints and then its gripper, and then the same for a second arm."
        )
    other = SecondArm(joints=tuple(second), gripper=gripper) if second else None
    update = {"joints": tuple(first), "gripper": gripper, "second_arm": other}
    return action.model_copy(update=update), [*first, *grippers[:1], *second, *grippers[1:]]
