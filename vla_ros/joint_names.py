"""Which column of a dataset or a checkpoint is which joint of a robot.

One joint goes by different names in a driver and in a dataset, and some datasets only number them.
"""

import re
from collections.abc import Mapping, Sequence

_GRIPPER = re.compile("grip|finger|jaw|claw", re.IGNORECASE)
# A stem and a number. Nine digits are more than any joint has, and keep `int` quick.
_NUMBERED = re.compile(r"(.*?)_?(\d{1,9})")


def plain(name: str) -> str:
    """Return a name without what datasets and drivers add to it.

    LeRobot writes shoulder_pan.pos, and once wrote main_shoulder_pan, for shoulder_pan_joint.
    """
    name = name.lower().replace("/", "_")
    return name.removeprefix("main_").removesuffix(".pos").removesuffix("_joint")


def is_gripper(name: str) -> bool:
    """Whether a column's or a joint's name says that it is a gripper."""
    return bool(_GRIPPER.search(name))


def only_numbered(columns: Sequence[str], grippers: Sequence[int]) -> bool:
    """Whether the names say no more than their order does, as j0, j1, gripper.

    Args:
        columns: The names.
        grippers: Which of them are grippers, and so may have any name.
    """
    parts = [_NUMBERED.fullmatch(plain(c)) for i, c in enumerate(columns) if i not in grippers]
    numbers = [int(part[2]) for part in parts if part]
    # With two stems, such as right_joint and left_joint, the order of the arms is not known.
    stems = {part[1] for part in parts if part}
    return all(parts) and len(stems) <= 1 and numbers == sorted(numbers)


def match_columns(
    columns: Sequence[str],
    joints: Sequence[str],
    *,
    column_grippers: Sequence[int],
    joint_grippers: Sequence[str] | None = None,
    aliases: Mapping[str, str] | None = None,
) -> dict[str, int]:
    """Pair columns with joints: by name, then a gripper that is left over, and else by order.

    Args:
        columns: The dataset's names.
        joints: The robot's names.
        column_grippers: Which of the columns are grippers.
        joint_grippers: Which of the joints are grippers, or None if that is not known.
        aliases: For a joint, the name that the user says its column has.

    Returns:
        The column of each joint that has one. No column is given twice. The caller decides whether
        a joint or a column that is left over is an error.
    """
    by_name = _by_name(columns, {joint: (aliases or {}).get(joint, joint) for joint in joints})
    found = by_name | _spare_gripper(by_name, len(columns), joints, column_grippers, joint_grippers)
    if len(found) == len(joints) or len(columns) != len(joints):
        return found
    places = [joints.index(name) for name in joint_grippers or ()]
    grippers_agree = joint_grippers is None or list(column_grippers) in ([], places)
    # Numbers that count from 0 on one side and from 1 on the other all match one place off. Any
    # other disagreement between the names and the order means that the order is not the robot's.
    shifts = {i - joints.index(j) for j, i in by_name.items() if i not in column_grippers}
    paired = any((aliases or {}).get(joint, joint) != joint for joint in by_name)
    names_agree = shifts <= {0} or (shifts in ({1}, {-1}) and not paired)
    if only_numbered(columns, column_grippers) and grippers_agree and names_agree:
        return {joint: column for column, joint in enumerate(joints)}
    return found


def _by_name(columns: Sequence[str], wanted: Mapping[str, str]) -> dict[str, int]:
    """Exact names come first. A plain name counts only where it is unique on both sides."""
    found = {joint: columns.index(name) for joint, name in wanted.items() if name in columns}
    others = {joint: plain(name) for joint, name in wanted.items() if joint not in found}
    free = {i: plain(name) for i, name in enumerate(columns) if i not in found.values()}
    for joint, name in others.items():
        alike = [column for column, theirs in free.items() if theirs == name]
        if len(alike) == 1 and list(others.values()).count(name) == 1:
            found[joint] = alike[0]
    return found


def _spare_gripper(
    found: Mapping[str, int],
    width: int,
    joints: Sequence[str],
    column_grippers: Sequence[int],
    joint_grippers: Sequence[str] | None,
) -> dict[str, int]:
    """Drivers and datasets seldom give a gripper the same name, so pair the only ones left."""
    columns = [column for column in column_grippers if column not in found.values()]
    if joint_grippers is None:  # any joint could be it, so nothing else may be left
        joint_grippers = joints if width - len(found) == 1 else ()
    spare = [joint for joint in joint_grippers if joint not in found]
    return {spare[0]: columns[0]} if len(spare) == len(columns) == 1 else {}
