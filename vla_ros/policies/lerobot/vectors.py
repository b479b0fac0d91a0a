"""The contract's state and actions, and their columns in the model's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vla_ros.contract import Contract
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot import units
from vla_ros.policies.lerobot.columns import Columns
from vla_ros.policies.lerobot.documents import ACTION, STATE
from vla_ros.policies.lerobot.joints import action_joints, name_columns, split_into_arms
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.policy import state_width


@dataclass(frozen=True)
class Vector:
    """The model's actions, or its state or a part of that. `names` are the dataset's, if known."""

    width: int
    names: tuple[str, ...] | None

    def without_last(self, count: int) -> "Vector":
        return Vector(self.width - count, self.names and self.names[: self.width - count])

    def with_default_names(self, names: Sequence[str]) -> "Vector":
        return self if self.names or len(names) != self.width else Vector(self.width, tuple(names))


def map_vectors(
    contract: Contract, state: Vector, action: Vector, options: LeRobotOptions
) -> tuple[Contract, Columns, Columns]:
    """Return the contract with its joints named, and the columns of the state and the actions."""
    named = contract.action.joints or options.joints or action.names
    if contract.action.cartesian or contract.state != "joints" or not named:
        return _in_order(contract, state, action, options)

    joints = options.joints
    if contract.action.joints:
        order, state_joints = action_joints(contract), contract.state_joints
        if state.width and not state_joints:
            raise ConfigError("The policy takes a state, but the contract has no state_joints.")
        for name in (name for name in joints.values() if name not in (*order, *state_joints)):
            raise ConfigError(
                f"The option joints has '{name}', but the contract {', '.join(order)}."
            )
        known = {joint: column for column, joint in joints.items()}
        joints = {known.get(name, name): name for name in order}
        of_state = {known.get(name, name): name for name in state_joints}
    else:
        of_state = joints
    action_names = name_columns(ACTION, action.names, action.width, joints)
    state_names = name_columns(STATE, state.names, state.width, of_state) if state.width else []
    columns = {joint: column for column, joint in joints.items()}
    columns |= dict(zip(action_names, action.names or (), strict=False))
    if not contract.action.joints:
        listed = [name for name in joints.values() or action_names if name in action_names]
        layout, order = split_into_arms(contract.action, listed, columns, contract.action.gripper)
        state_joints = tuple(dict.fromkeys([*state_names, *order]))
        contract = contract.model_copy(update={"action": layout, "state_joints": state_joints})
    if sorted(action_names) != sorted(order) or len(set(action_names)) < len(action_names):
        raise ConfigError(
            f"The contract moves {', '.join(order)}, but the checkpoint {', '.join(action_names)}."
        )
    converted = options.units not in (None, "radians") or options.signs or options.offsets
    if converted and (others := [name for name in state_names if name not in action_names]):
        raise ConfigError(f"Only joints that the policy moves can be converted, not {others[0]}.")
    if options.offsets and contract.action.space != "joint_absolute":
        raise ConfigError(f"offsets is for joint_absolute actions, not {contract.action.space}.")
    arms = [arm.joints for arm in contract.action.arms]
    conversions = units.conversions(options, arms, columns)
    return (
        contract,
        _columns(state_names, state_joints, conversions),
        _columns(action_names, order, conversions),
    )


def _columns(
    names: Sequence[str], order: Sequence[str], conversions: Mapping[str, tuple[float, float]]
) -> Columns:
    pairs = [conversions.get(name, (1.0, 0.0)) for name in names]
    scale, offset = tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)
    return Columns(tuple(map(order.index, names)), scale, offset)


def _in_order(
    contract: Contract, state: Vector, action: Vector, options: LeRobotOptions
) -> tuple[Contract, Columns, Columns]:
    """Map the columns one to one, where the contract has a tool's pose or names no joints."""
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
    for key, in_checkpoint, in_contract in widths:
        if in_contract not in (0, in_checkpoint):
            raise ConfigError(
                f"The contract's {key} has {in_contract} values, the checkpoint's {in_checkpoint}."
            )
    return contract, Columns.unchanged(state.width), Columns.unchanged(action.width)
