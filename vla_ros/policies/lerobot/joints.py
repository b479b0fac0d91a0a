"""Which of the robot's joints each column of a checkpoint's state and actions is."""

from collections.abc import Mapping, Sequence

from vla_ros.contract import Action, Contract, Gripper
from vla_ros.errors import ConfigError
from vla_ros.joint_names import is_gripper, match_columns, only_numbered


def name_columns(
    key: str, columns: Sequence[str] | None, width: int, joints: Mapping[str, str]
) -> list[str]:
    """Return the robot's joint for each column. `joints` maps a column's likely name to one.

    Only columns that have no names, or mere numbers, are taken in the order of `joints`.
    """
    if columns is not None and not joints:
        return [name.removesuffix(".pos") for name in columns]
    robot_joints = list(joints.values())
    grippers = [index for index, name in enumerate(columns or ()) if is_gripper(name)]
    aliases = {joint: column_name for column_name, joint in joints.items()}
    found = match_columns(columns or (), robot_joints, column_grippers=grippers, aliases=aliases)
    by_column = {column: joint for joint, column in found.items()}
    if len(by_column) == width:
        return [by_column[column] for column in range(width)]
    if only_numbered(columns or (), grippers) and len(robot_joints) != width:
        raise ConfigError(
            f"The checkpoint's {key} has {width} values for joints, but {len(robot_joints)} joints "
            f"are named: {', '.join(robot_joints)}. List one for each, in the dataset's "
            "order, in the option joints. If the rest is force, give append_force."
        )
    if columns is None:
        return robot_joints
    column = next(name for index, name in enumerate(columns) if index not in by_column)
    raise ConfigError(
        f"The column '{column}' of the checkpoint's {key} has no joint of its own among "
        f"{', '.join(robot_joints)}. Pair it with one in the option joints, as "
        f"{column}:JOINT. If it is force, give append_force."
    )


def action_joints(contract: Contract) -> list[str]:
    """Return the joint of each column of a contract's actions.

    An action does not name its grippers, so their names are taken from the state's joints.
    """
    arms = contract.action.arms
    joints = {name for arm in arms for name in arm.joints}
    grippers = [name for name in contract.state_joints if name not in joints]
    if len(grippers) != (count := sum(arm.gripper is not None for arm in arms)):
        grippers = [name for name in grippers if is_gripper(name)]
    names = iter(
        grippers
        if len(grippers) == count
        else (f"gripper {n}" if n > 1 else "gripper" for n in (1, 2))
    )
    return [name for arm in arms for name in (*arm.joints, *([next(names)] if arm.gripper else []))]


def split_into_arms(
    action: Action, order: Sequence[str], columns: Mapping[str, str], gripper: Gripper | None
) -> tuple[Action, list[str]]:
    """Return `action` for the joints in `order`, and the joint of each of its columns.

    `columns` has the checkpoint's name for each joint. With two grippers, the first ends an arm.
    """
    grippers = [name for name in order if is_gripper(f"{name} {columns.get(name)}")]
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
    arms = [(joints, gripper) for joints in (first, second) if joints]
    return action.with_arms(arms), [*first, *grippers[:1], *second, *grippers[1:]]
