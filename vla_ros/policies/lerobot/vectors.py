"""The contract's state and actions, and their columns in the model's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vla_ros.contract import Contract, Gripper, Statistics
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot import units
from vla_ros.policies.lerobot.columns import Columns
from vla_ros.policies.lerobot.documents import ACTION, STATE
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.joints import lay_out, moved_by, name_columns
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.policy import state_width

_LEAST_DEVIATION = 1e-3


@dataclass(frozen=True)
class Vector:
    """The model's actions, or its state less any force. `names` are the dataset's, if known."""

    width: int
    names: tuple[str, ...] | None


def map_vectors(
    contract: Contract, state: Vector, action: Vector, options: LeRobotOptions
) -> tuple[Contract, Columns, Columns]:
    """Return the contract with its joints named, and the columns of the state and the actions."""
    named = contract.action.joints or options.joints or action.names
    if contract.action.cartesian or contract.state != "joints" or not named:
        return _in_order(contract, state, action, options)

    joints = options.joints
    if contract.action.joints:
        order, read = moved_by(contract), contract.state_joints
        for name in (name for name in joints.values() if name not in (*order, *read)):
            raise ConfigError(
                f"The option joints has '{name}', but the contract {', '.join(order)}."
            )
        known = {ours: theirs for theirs, ours in joints.items()}
        joints = {known.get(name, name): name for name in order}
        of_state = {known.get(name, name): name for name in read}
    else:
        of_state = joints
    moved = name_columns(ACTION, action.names, action.width, joints)
    seen = name_columns(STATE, state.names, state.width, of_state) if state.width else []
    columns = {ours: theirs for theirs, ours in joints.items()}
    columns |= dict(zip(moved, action.names or (), strict=False))
    if not contract.action.joints:
        listed = [name for name in joints.values() or moved if name in moved]
        layout, order = lay_out(contract.action, listed, columns, contract.action.gripper)
        read = tuple(dict.fromkeys([*seen, *order]))
        contract = contract.model_copy(update={"action": layout, "state_joints": read})
    if sorted(moved) != sorted(order) or len(set(moved)) < len(moved):
        raise ConfigError(
            f"The contract moves {', '.join(order)}, but the checkpoint {', '.join(moved)}."
        )
    converted = options.units not in (None, "radians") or options.signs or options.offsets
    if converted and (others := [name for name in seen if name not in moved]):
        raise ConfigError(f"Only joints that the policy moves can be converted, not {others[0]}.")
    if options.offsets and contract.action.space != "joint_absolute":
        raise ConfigError(f"offsets is for joint_absolute actions, not {contract.action.space}.")
    arms = [arm.joints for arm in contract.action.each_arm()]
    conversions = units.conversions(options, arms, columns)
    return contract, _columns(seen, read, conversions), _columns(moved, order, conversions)


def _columns(
    names: Sequence[str], order: Sequence[str], conversions: Mapping[str, tuple[float, float]]
) -> Columns:
    pairs = [conversions.get(name, (1.0, 0.0)) for name in names]
    scale, offset = tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)
    return Columns(tuple(map(order.index, names)), scale, offset)


def _in_order(
    contract: Contract, state: Vector, action: Vector, options: LeRobotOptions
) -> tuple[Contract, Columns, Columns]:
    """For a tool's pose, and for a contract that leaves the joints to the robot's file."""
    converted = options.units not in (None, "radians") or options.calibration
    if converted or options.joints or options.signs or options.offsets:
        raise ConfigError(
            "The options units, calibration, signs and offsets need joints that have names, and "
            "a contract whose state and actions are joints. Give the option joints, or remove them."
        )
    counted = contract.action.cartesian or contract.action.joints
    widths = [
        (STATE, state.width, state_width(contract) if state.width else 0),
        (ACTION, action.width, contract.action.dimensions if counted else 0),
    ]
    for key, ours, theirs in widths:
        if theirs not in (0, ours):
            raise ConfigError(f"The contract's {key} has {theirs} values, the checkpoint's {ours}.")
    return contract, Columns.unchanged(state.width), Columns.unchanged(action.width)


def check_statistics(
    contract: Contract, files: CheckpointFiles, state: Columns, action: Columns, unit: units.Units
) -> None:
    """Refuse units, a gripper's range or an action space that the training data contradict."""
    seen = files.inputs.span(STATE, files.inputs.width(STATE) or 0)
    moved = None if files.relative else files.outputs.span(ACTION, files.action_width)
    arms = contract.action.each_arm()
    grippers: dict[int, Gripper] = {}
    for count, arm in enumerate(reversed(arms)):
        if arm.gripper:
            after = arms[-1].dimensions if arm.joints or arm.cartesian else files.action_width // 2
            grippers[files.action_width - 1 - count * after] = arm.gripper
    for place, gripper in grippers.items():
        if moved is not None:
            units.check_gripper(gripper, moved[:, action.places.index(place)])
    if contract.action.cartesian or contract.state != "joints":
        return

    order = moved_by(contract) if contract.action.joints else []
    order = order or [f"joint {place + 1}" for place in range(files.action_width)]
    joints = [name for place, name in enumerate(order) if place not in grippers]
    absolute = contract.action.space == "joint_absolute" and contract.action.scale == 1
    spans = {}
    for key, span, columns, names in (
        (STATE, seen, state, contract.state_joints),
        (ACTION, moved if absolute else None, action, order),
    ):
        own = {names[p]: i for i, p in enumerate(columns.places) if names and names[p] in joints}
        if span is not None and own:
            units.check_units(unit, key, list(own), span[:, list(own.values())])
            spans[key] = {name: span[:, index] for name, index in own.items()}
    for name, (low, high) in spans.get(STATE, {}).items():
        least, most = spans.get(ACTION, {}).get(name, (low, high))
        if max(least - high, low - most) > high - low + (0.2 if unit == "radians" else 12):
            raise ConfigError(
                f"The actions are taken to be absolute joint positions, but in training {name} "
                f"was at {low:.3g} to {high:.3g} and its actions at {least:.3g} to {most:.3g}. "
                "Give a contract with their action space as the preset (docs/actions.md)."
            )


def state_statistics(
    contract: Contract, files: CheckpointFiles, state: Columns
) -> dict[str, Statistics]:
    """Return the training state in the contract's units, for `doctor` to compare the robot's."""
    width, whole = len(state.places), files.inputs.width(STATE)
    mean, deviation = (files.inputs.get(STATE, figure, whole) for figure in ("mean", "std"))
    if mean is None or deviation is None or not 0 < width == state_width(contract) <= len(mean):
        return {}
    scale = np.abs(state.from_model(deviation[:width]) - state.from_model(np.zeros(width)))
    mean, scale = state.from_model(mean[:width]), np.maximum(scale, _LEAST_DEVIATION)
    return {"state": Statistics(mean=tuple(mean.tolist()), scale=tuple(scale.tolist()))}
