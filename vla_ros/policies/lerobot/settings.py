"""Works out what a checkpoint does not say, from a contract, its dataset and the options."""

import logging
from dataclasses import dataclass

from vla_ros.contract import CONTRACT_FILE, FORCE_AXES, Action, Contract, Gripper
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot import plausibility
from vla_ros.policies.lerobot.cameras import choose_cameras
from vla_ros.policies.lerobot.columns import Columns
from vla_ros.policies.lerobot.dataset import Dataset, find_dataset
from vla_ros.policies.lerobot.documents import ACTION, STATE
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.force import choose_force
from vla_ros.policies.lerobot.inputs import Inputs, choose_inputs
from vla_ros.policies.lerobot.joints import action_joints
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.lerobot.sensors import choose_sensors, total_width
from vla_ros.policies.lerobot.timing import step_period_ns, with_timing
from vla_ros.policies.lerobot.vectors import Vector, map_vectors
from vla_ros.policies.libero import in_trained_scene
from vla_ros.policies.policy import state_width
from vla_ros.policies.presets import PRESETS, check_gives_state
from vla_ros.schema import explaining

_log = logging.getLogger(__name__)
# For a checkpoint whose rate is unknown, since a contract must have a period. Its actions are then
# undeclared, so no robot runs at this rate.
_PLACEHOLDER_PERIOD_NS = 1_000_000_000


@dataclass(frozen=True)
class Settings:
    """All that is needed to feed a checkpoint, and to read its actions.

    Attributes:
        inputs: The features that are fed. A sensor is appended to the state, unless it has one.
        state, action: The conversions between the contract's columns and the model's.
    """

    contract: Contract
    inputs: Inputs
    state: Columns
    action: Columns

    @property
    def joint_count(self) -> int:
        """How many values an observation's state has."""
        return state_width(self.contract) or len(self.state.indices)


def resolve_settings(
    files: CheckpointFiles, preset: Contract | None, options: LeRobotOptions
) -> Settings:
    """Work out a checkpoint's contract and conversions, and check them against its statistics.

    The contract starts from the first there is of: the preset, the checkpoint's own, its dataset's,
    and one made from the options. Sources that contradict each other raise ConfigError.
    """
    with explaining(f"{files.folder} makes no valid contract"):
        return _resolve(files, preset, options)


def _resolve(files: CheckpointFiles, preset: Contract | None, options: LeRobotOptions) -> Settings:
    dataset = find_dataset(files, options.dataset)
    own = Contract.load(files.folder) if (files.folder / CONTRACT_FILE).is_file() else None
    recorded = own or (dataset.contract if dataset else None)
    given = preset or recorded
    inputs = choose_inputs(files, dataset, options)
    state, action = _vectors(files, dataset, inputs)
    sensors = choose_sensors(given, inputs, state)
    state = state.without_last(total_width([s for s in sensors if s.name not in inputs.sensors]))
    force = choose_force(given, inputs, state, options)
    if force and not inputs.force_width:
        state = state.without_last(len(FORCE_AXES) * len(force.features))

    if recorded:
        step_period_ns(recorded, dataset, options)
    if preset and recorded:
        _check_preset(preset, recorded)
        if recorded.action.joints and recorded.state == "joints":  # the preset's order may differ
            state, action = (
                state.with_default_names(recorded.state_joints),
                action.with_default_names(action_joints(recorded)),
            )
    if preset and state.width:
        check_gives_state(preset)
    period_ns = step_period_ns(given, dataset, options)
    contract = given or _from_options(files, period_ns, state, action, options)
    if options.gripper:
        contract = _with_gripper(contract, options.gripper, preset is None and bool(recorded))
    if options.units not in (None, "radians") and contract.state == "joints":
        # Then the state's gripper cannot be in the driver's units either.
        scale = contract.state_gripper or contract.action.gripper
        contract = contract.model_copy(update={"state_gripper": scale})
    cameras = choose_cameras(given, inputs, files, dataset, options)
    update: dict[str, object] = {
        "cameras": cameras,
        "force": force,
        "sensors": sensors,
        "encoders": {},
    }
    contract = contract.model_copy(update=update)

    columns = Columns.unchanged(state.width), Columns.unchanged(action.width)
    if contract.action.space != "undeclared":
        contract, of_state, of_action = map_vectors(contract, state, action, options)
        columns = of_state, of_action
        plausibility.check_statistics(contract, files, *columns, options.units or "radians")
    if preset is PRESETS["libero"].contract and state.width:
        low, high = (files.inputs.get(STATE, end, inputs.state_width) for end in ("min", "max"))
        if low is not None and high is not None:
            contract = in_trained_scene(contract, low, high)
    statistics = plausibility.state_statistics(contract, files, columns[0])
    statistics |= plausibility.sensor_statistics(contract, files, inputs)
    contract = with_timing(contract, files, options).model_copy(update={"statistics": statistics})
    checked = Contract.model_validate(contract.model_dump())
    return Settings(checked, inputs, *columns)


def _vectors(
    files: CheckpointFiles, dataset: Dataset | None, inputs: Inputs
) -> tuple[Vector, Vector]:
    state = action = None
    if dataset and inputs.state_width:
        state = dataset.names(files.sources.get(STATE, STATE), inputs.state_width)
    if dataset:
        action = dataset.names(files.sources.get(ACTION, ACTION), files.action_width)
    if len(saved := tuple(map(str, files.config.action_feature_names or ()))) == files.action_width:
        if action not in (None, saved):
            raise ConfigError(
                f"The checkpoint's actions are {', '.join(saved)}, but the dataset's are "
                f"{', '.join(action or ())}. Name the right one in the option dataset."
            )
        action = saved
    if dataset is None and action and inputs.state_width == len(action):
        state = action  # LeRobot's robots record both in one order
    return Vector(inputs.state_width, state), Vector(files.action_width, action)


def _from_options(
    files: CheckpointFiles,
    period_ns: int | None,
    state: Vector,
    action: Vector,
    options: LeRobotOptions,
) -> Contract:
    """Return a contract of absolute joint targets, or one that serves only for `predict`."""
    needed = {
        "fps (the dataset's rate)": period_ns,
        "joints (the robot's names, in the dataset's order)": options.joints or action.names,
        "units (radians, degrees or normalized)": options.units,
        "gripper (the checkpoint's OPEN,CLOSED, or none)": options.gripper,
    }
    contract = Contract(
        cameras=(),
        frame_period_ns=period_ns or _PLACEHOLDER_PERIOD_NS,
        action=Action(space="joint_absolute", chunk_length=1),
    )
    if not (lacking := [what for what, known in needed.items() if not known]):
        return contract
    problem = (
        f"{files.folder} does not say how to run it on a robot. If it was trained on a `vla-ros "
        "export`, copy that dataset's meta/contract.json into it. Otherwise give the options "
        f"{', '.join(lacking)}. docs/policies.md has examples."
    )
    if options.describes_a_robot:
        raise ConfigError(problem)
    _log.warning(problem)
    names = state.names or tuple(f"state_{index}" for index in range(state.width))
    undeclared = Action(space="undeclared", chunk_length=1)
    return contract.model_copy(update={"action": undeclared, "state_joints": names})


def _with_gripper(contract: Contract, option: Gripper | str, recorded: bool) -> Contract:
    gripper, action = option if isinstance(option, Gripper) else None, contract.action
    if recorded and gripper != action.gripper:
        raise ConfigError(
            f"The option gripper is {option}, but the checkpoint's contract has "
            f"{action.gripper}. Remove the option."
        )
    if recorded:
        return contract
    action = action.with_arms((arm.joints, gripper) for arm in action.arms)
    of_state = gripper if contract.state == "joints" else None
    return contract.model_copy(update={"action": action, "state_gripper": of_state})


def _check_preset(preset: Contract, recorded: Contract) -> None:
    facts: dict[str, list[object]] = {
        "step_period_ns": [round(c.step_period_ns, -4) for c in (preset, recorded)],
        "state": [c.state for c in (preset, recorded)],
        "action.space": [c.action.space for c in (preset, recorded)],
    }
    for key in ("gripper", "scale", "rotation_scale", "rotation", "frame", "delta_from"):
        facts[f"action.{key}"] = [getattr(c.action, key) for c in (preset, recorded)]
    for key, (in_preset, in_checkpoint) in facts.items():
        if in_preset != in_checkpoint:
            raise ConfigError(
                f"The preset has {key} {in_preset}, but the checkpoint's own contract has "
                f"{in_checkpoint}. Leave the preset out."
            )
