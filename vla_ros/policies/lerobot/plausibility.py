"""Checks what is declared about a checkpoint against the statistics of its training data."""

import math
from collections.abc import Sequence

import numpy as np

from vla_ros.contract import Contract, Gripper, Statistics
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.columns import Columns
from vla_ros.policies.lerobot.documents import ACTION, STATE
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.inputs import Inputs
from vla_ros.policies.lerobot.joints import action_joints
from vla_ros.policies.lerobot.options import Units
from vla_ros.policies.lerobot.statistics import Array
from vla_ros.policies.policy import state_width
from vla_ros.step_sizes import check_step_sizes

# One and a half turns. A joint value beyond this is taken not to be in radians.
_MAX_RADIANS = 3 * math.pi
# LeRobot's normalized joints run from -100 to 100, and this leaves a margin of 1.
_MAX_NORMALIZED = 101
# A floor in the contract's units, so that a joint that never moved still has a positive scale.
_MIN_DEVIATION = 1e-3


def check_statistics(
    contract: Contract, files: CheckpointFiles, state: Columns, action: Columns, unit: Units
) -> None:
    """Refuse units, a gripper's range or an action space that the training data contradict."""
    state_span = files.inputs.span(STATE, files.inputs.width(STATE) or 0)
    action_span = None if files.relative else files.outputs.span(ACTION, files.action_width)
    arms = contract.action.arms
    grippers: dict[int, Gripper] = {}
    for count, arm in enumerate(reversed(arms)):
        if arm.gripper:
            after = arms[-1].dimensions if arm.joints or arm.cartesian else files.action_width // 2
            grippers[files.action_width - 1 - count * after] = arm.gripper
    for column, gripper in grippers.items():
        if action_span is not None:
            _check_gripper(gripper, action_span[:, action.indices.index(column)])
    for ends in (("q01", "q99"), ("min", "max")):
        lows, highs = (files.outputs.get(ACTION, end, files.action_width) for end in ends)
        if lows is not None and highs is not None and not files.relative:
            check_step_sizes(contract, lows, highs)
            break
    if contract.action.cartesian or contract.state != "joints":
        return

    order = action_joints(contract) if contract.action.joints else []
    order = order or [f"joint {column + 1}" for column in range(files.action_width)]
    joints = [name for column, name in enumerate(order) if column not in grippers]
    absolute = contract.action.space == "joint_absolute" and contract.action.scale == 1
    spans = {}
    for key, span, columns, names in (
        (STATE, state_span, state, contract.state_joints),
        (ACTION, action_span if absolute else None, action, order),
    ):
        own = {names[p]: i for i, p in enumerate(columns.indices) if names and names[p] in joints}
        if span is not None and own:
            _check_units(unit, key, list(own), span[:, list(own.values())])
            spans[key] = {name: span[:, index] for name, index in own.items()}
    for name, (low, high) in spans.get(STATE, {}).items():
        least, most = spans.get(ACTION, {}).get(name, (low, high))
        if max(least - high, low - most) > high - low + (0.2 if unit == "radians" else 12):
            raise ConfigError(
                f"The actions are taken to be absolute joint positions, but in training {name} "
                f"was at {low:.3g} to {high:.3g} and its actions at {least:.3g} to {most:.3g}. "
                "Give a contract with their action space as the preset (docs/reference/formats.md)."
            )


def state_statistics(
    contract: Contract, files: CheckpointFiles, state: Columns
) -> dict[str, Statistics]:
    """Return the training state in the contract's units, for `doctor` to compare the robot's."""
    width, whole = len(state.indices), files.inputs.width(STATE)
    mean, deviation = (files.inputs.get(STATE, figure, whole) for figure in ("mean", "std"))
    if mean is None or deviation is None or not 0 < width == state_width(contract) <= len(mean):
        return {}
    scale = np.abs(state.from_model(deviation[:width]) - state.from_model(np.zeros(width)))
    mean, scale = state.from_model(mean[:width]), np.maximum(scale, _MIN_DEVIATION)
    return {"state": Statistics(mean=tuple(mean.tolist()), scale=tuple(scale.tolist()))}


def sensor_statistics(
    contract: Contract, files: CheckpointFiles, inputs: Inputs
) -> dict[str, Statistics]:
    """Return each untared sensor's values in training, which `eval` gives it to withhold it."""
    ends, found = dict(inputs.widths), {}
    for sensor in reversed(contract.sensors):  # they end their features
        key = inputs.sensors.get(sensor.name, STATE)
        own = slice(ends[key] - math.prod(sensor.shape), ends[key])
        ends[key] = own.start
        mean, std = (files.inputs.get(key, name, inputs.widths[key]) for name in ("mean", "std"))
        if not sensor.tared and mean is not None and std is not None:
            scale = np.maximum(std[own], _MIN_DEVIATION)
            found[sensor.key] = Statistics(mean=tuple(mean[own]), scale=tuple(scale))
    return found


def _check_units(units: Units, key: str, names: Sequence[str], span: Array) -> None:
    """`span` is (2, joints): how far the arm joints `names` went in training."""
    reach = np.abs(span).max(axis=0)
    most = float(reach.max())
    if units == "radians" and most > _MAX_RADIANS:
        remedy = "degrees, or normalized for LeRobot's -100 to 100"
    elif units != "radians" and most <= math.tau:
        remedy = "radians"
    elif units == "normalized" and most > _MAX_NORMALIZED:
        remedy = "degrees"
    else:
        return
    raise ConfigError(
        f"The checkpoint's joints are taken to be in the unit '{units}', but the largest value of "
        f"its {key} in training was {most:.4g}, for {names[int(reach.argmax())]}. Set the option "
        f"units to {remedy}."
    )


def _check_gripper(gripper: Gripper, span: Array) -> None:
    """`span` is the lowest and the highest action of a gripper in training."""
    low, high = sorted((gripper.open, gripper.closed))
    margin = 0.75 * (high - low)
    # Too narrow a span proves nothing: some tasks never use the gripper.
    if span[0] < low - margin or span[1] > high + margin:
        raise ConfigError(
            f"The gripper is taken to be open at {gripper.open:g} and closed at "
            f"{gripper.closed:g}, but its actions in training went from {span[0]:.4g} to "
            f"{span[1]:.4g}. Give the checkpoint's values as the option gripper=OPEN,CLOSED."
        )
