"""Which column of a table is which joint of a robot."""

import re
from collections.abc import Sequence

from vla_ros.errors import ConfigError
from vla_ros.joint_names import plain

_NUMBERED = re.compile(r"(.*?)(\d+)")


def match_columns(
    names: Sequence[str],
    table_grippers: Sequence[int],
    joints: Sequence[str],
    grippers: Sequence[str],
    what: str,
) -> list[int]:
    """Return the column of each of `joints`, among which are the `grippers`."""
    found = {joint: _by_name(joint, names) for joint in joints}
    # Drivers and datasets seldom give a gripper the same name, but there is only one.
    if len(grippers) == len(table_grippers) == 1 and found[grippers[0]] is None:
        found[grippers[0]] = table_grippers[0]
    columns = [column for column in found.values() if column is not None]
    if len(set(columns)) == len(joints):
        return columns

    if not only_numbered(names, table_grippers):
        lacking = next((joint for joint in joints if found[joint] is None), joints[-1])
        raise ConfigError(
            f"{what} has no column for the joint '{lacking}'; it has {list(names)}. Give the "
            "config of the robot that recorded it, or none."
        )
    if len(names) != len(joints):
        raise ConfigError(
            f"{what} has {len(names)} columns with no joint names, but the config has "
            f"{len(joints)} joints ({', '.join(joints)}). Give the config of the robot that "
            "recorded it, or none."
        )
    places = [joints.index(gripper) for gripper in grippers]
    if table_grippers and list(table_grippers) != places:
        raise ConfigError(
            f"{what} has grippers in the columns {list(table_grippers)}, but the config has them "
            f"in {places}, counting from 0. Give the config of the robot that recorded it, or none."
        )
    return list(range(len(joints)))


def only_numbered(names: Sequence[str], grippers: Sequence[int]) -> bool:
    """Whether the names say no more than their order does, as j0, j1, gripper."""
    counts: dict[str, list[int]] = {}
    for name in (name for column, name in enumerate(names) if column not in grippers):
        if not (parts := _NUMBERED.fullmatch(plain(name))):
            return False
        counts.setdefault(parts[1], []).append(int(parts[2][:9]))
    # With two stems, such as right_joint and left_joint, the order of the arms is not known.
    return len(counts) <= 1 and all(numbers == sorted(numbers) for numbers in counts.values())


def _by_name(joint: str, names: Sequence[str]) -> int | None:
    if joint in names:
        return names.index(joint)
    alike = [column for column, name in enumerate(names) if plain(name) == plain(joint)]
    return alike[0] if len(alike) == 1 else None
