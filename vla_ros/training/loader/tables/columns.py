"""What a table's columns mean, and how they become a contract's state and actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from vla_ros.actions.arm_space import convert
from vla_ros.config import Config
from vla_ros.contract import Action, Gripper
from vla_ros.errors import ConfigError, RecordingError, suggest
from vla_ros.joint_names import match_columns, only_numbered
from vla_ros.recordings.datasets import Table
from vla_ros.recordings.datasets.table import Values, gripper_columns
from vla_ros.schema import explaining
from vla_ros.training.loader.settings import CLOSURE, Settings, arms_of

_SPACES = [s for s in get_args(Action.model_fields["space"].annotation) if s != "undeclared"]
_MAX_NAMES = 64
# By the width of a Cartesian action.
_CARTESIAN_GRIPPERS = {6: (), 7: (6,), 12: (), 14: (6, 13)}


@dataclass(frozen=True)
class Part:
    """The state or the actions. `grippers` and `angles` count among the chosen `columns`.

    `ranges` has each gripper's open and closed values: as stored, and as served. `angles` are
    stored in degrees.
    """

    names: tuple[str, ...]
    columns: tuple[int, ...]
    grippers: tuple[int, ...]
    ranges: tuple[tuple[Gripper, Gripper], ...] = ()
    angles: tuple[int, ...] = ()

    def served(self, stored: Values) -> Values:
        values = stored[:, self.columns]
        values[:, self.angles] = np.radians(values[:, self.angles])
        for column, (source, to) in zip(self.grippers, self.ranges, strict=False):
            if (source.open, source.closed) != (to.open, to.closed):
                values[:, column] = convert(values[:, column], source, to)
        return values


@dataclass(frozen=True)
class Columns:
    """`action` is the convention of one served row. It names joints if `robot_known`."""

    state: Part
    actions: Part
    action: Action
    robot_known: bool


def plan_columns(table: Table, config: Config | None, settings: Settings) -> Columns:
    if not table.action_names:
        raise RecordingError(f"{table.path} has no actions, so there is nothing to learn from it.")
    if table.contract and settings.degrees:
        raise ConfigError(f"{table.path} was exported in radians. Leave `degrees` out.")
    action, given = _convention(table, settings), None
    if settings.gripper_range:
        with explaining("Bad gripper_range"):
            given = Gripper(open=settings.gripper_range[0], closed=settings.gripper_range[1])
    if config:
        columns = _for_config(table, config, action, given)
    elif table.contract:
        columns = _of_export(table, action, given)
    else:
        columns = _as_stored(table, action, given)
    if not settings.degrees:
        return columns
    state, actions = _not_grippers(columns.state), _not_grippers(columns.actions)
    if action.cartesian:
        actions = tuple(column for n, column in enumerate(actions) if n % 6 >= 3)
    return replace(
        columns,
        state=replace(columns.state, angles=state),
        actions=replace(columns.actions, angles=actions),
    )


def _convention(table: Table, settings: Settings) -> Action:
    space: Any = settings.action_space
    if space and space not in _SPACES:
        raise ConfigError(f"There is no action_space {space!r}. {suggest(space, _SPACES)}")
    if table.action:
        if space not in (None, table.action.space):
            raise ConfigError(
                f"action_space is {space}, but {table.path} says that its actions are "
                f"{table.action.space}. Leave it out."
            )
        return table.action
    space = space or "joint_absolute"
    euler = space.startswith("cartesian") and any("yaw" in n.lower() for n in table.action_names)
    return Action(
        space=space,
        delta_from="measured" if space.endswith("delta") else "observation",
        rotation="euler" if euler else "rotation_vector",
        chunk_length=1,
    )


def _for_config(table: Table, config: Config, action: Action, given: Gripper | None) -> Columns:
    joints, fingers = config.joints, [gripper.joint for gripper in config.grippers]
    places = tuple(map(joints.index, fingers))
    of_state = f"The state of {table.path}"
    state = _columns_of(config, table.state_names, table.state_grippers, of_state)
    served = action.with_arms(arms_of(config))

    names, of_action = table.action_names, f"The action of {table.path}"
    if action.cartesian:
        if len(names) != served.dimensions:
            raise ConfigError(
                f"{of_action} has {len(names)} columns, but {action.space} has {served.dimensions} "
                "on this robot: six for each arm, then its gripper. Check action_space."
            )
        actions = list(range(len(names)))
    elif len(names) == len(table.state_names) and only_numbered(names, table.action_grippers):
        actions = state
    else:
        actions = _columns_of(config, names, table.action_grippers, of_action)

    # An export's ranges go for its state too. robomimic's are those of the command alone.
    stated = dict(zip(table.action_grippers, _grippers(action), strict=False))
    exported, moved = stated if table.contract else {}, gripper_columns(served)
    given_for_state = None if action.cartesian else given
    state_ranges, action_ranges = [], []
    for driver, held, commanded in zip(config.grippers, places, moved, strict=True):
        ours = Gripper(open=driver.open, closed=driver.closed)
        state_ranges.append((given_for_state or exported.get(state[held], ours), ours))
        action_ranges.append((given or stated.get(actions[commanded], ours), CLOSURE))
    return Columns(
        Part(joints, tuple(state), places, tuple(state_ranges)),
        Part(names if action.cartesian else joints, tuple(actions), moved, tuple(action_ranges)),
        served,
        robot_known=True,
    )


def _columns_of(
    config: Config, names: Sequence[str], grippers: Sequence[int], what: str
) -> list[int]:
    """Return the column of each of the robot's joints, or raise ConfigError about `what`."""
    joints, fingers = config.joints, [gripper.joint for gripper in config.grippers]
    found = match_columns(names, joints, column_grippers=grippers, joint_grippers=fingers)
    if len(found) == len(joints):
        return [found[joint] for joint in joints]
    lacking = next(joint for joint in joints if joint not in found)
    places = [joints.index(finger) for finger in fingers]
    problem = f"has no column for the joint '{lacking}'; it has {list(names)}"
    if only_numbered(names, grippers) and len(names) != len(joints):
        problem = (
            f"has {len(names)} columns with no joint names, but the config has {len(joints)} "
            f"joints ({', '.join(joints)})"
        )
    elif only_numbered(names, grippers) and grippers and list(grippers) != places:
        problem = (
            f"has grippers in the columns {list(grippers)}, but the config has them in {places}, "
            "counting from 0"
        )
    raise ConfigError(f"{what} {problem}. Give the config of the robot that recorded it, or none.")


def _of_export(table: Table, action: Action, given: Gripper | None) -> Columns:
    names, places, drivers = table.state_names, gripper_columns(action), _grippers(action)
    state = Part(names, tuple(range(len(names))), places, tuple((given or d, d) for d in drivers))
    served = action.with_arms((arm.joints, arm.gripper and CLOSURE) for arm in action.arms)
    actions = replace(state, ranges=tuple((given or driver, CLOSURE) for driver in drivers))
    return Columns(state, actions, served, robot_known=True)


def _as_stored(table: Table, action: Action, given: Gripper | None) -> Columns:
    for what, names in (("state", table.state_names), ("action", table.action_names)):
        if len(names) > _MAX_NAMES:
            raise RecordingError(
                f"The {what} of {table.path} has {len(names)} columns; a contract may have "
                f"{_MAX_NAMES}. Give a config, which chooses its joints by name."
            )
    width, moved, held = len(table.action_names), table.action_grippers, table.state_grippers
    if action.cartesian:
        if width not in _CARTESIAN_GRIPPERS:
            raise ConfigError(
                f"The action of {table.path} has {width} columns, but {action.space} has six for "
                "each arm, then its gripper if it has one. Check action_space."
            )
        moved = _CARTESIAN_GRIPPERS[width]
    elif given and not moved:
        moved = (width - 1,)
    if not held and not action.cartesian and len(table.state_names) == width:
        held = moved

    def part(names: tuple[str, ...], grippers: tuple[int, ...]) -> Part:
        ranges = ((given, CLOSURE),) * len(grippers) if given else ()
        return Part(names, tuple(range(len(names))), grippers, ranges)

    state, actions = part(table.state_names, held), part(table.action_names, moved)
    # A Cartesian gripper command is on a scale of its own.
    return Columns(replace(state, ranges=()) if action.cartesian else state, actions, action, False)


def _grippers(action: Action) -> list[Gripper]:
    return [arm.gripper for arm in action.arms if arm.gripper]


def _not_grippers(part: Part) -> tuple[int, ...]:
    return tuple(column for column in range(len(part.columns)) if column not in part.grippers)
