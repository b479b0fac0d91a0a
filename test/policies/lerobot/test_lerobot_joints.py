"""How a LeRobot checkpoint's columns become a robot's joints, in its units."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.config import load_config
from vla_ros.contract import Gripper
from vla_ros.errors import ConfigError
from vla_ros.policies.lerobot.joints import name_columns

from support.lerobot_files import (
    COLUMNS,
    DEGREES,
    JOINTS,
    RADIANS,
    STOCK,
    exported_contract,
    figures,
    statistics,
    write_dataset,
    write_description,
)
from support.lerobot_settings import EXPORTED, calibration, from_export, settled


def test_a_stock_so101_runs_with_its_config_and_four_options(tmp_path):
    folder = write_description(tmp_path)
    options = {f"options.{key}": value for key, value in (STOCK | {"rtc": False}).items()}
    config = load_config("so101", options)
    settings = settled(folder, **config.options)
    contract = config.bind(settings.contract)
    assert contract.action.gripper == contract.state_gripper == Gripper(open=100, closed=0)
    robot = np.array([*np.radians(DEGREES[:5]), 30])
    np.testing.assert_allclose(settings.state.to_model(robot), DEGREES)
    np.testing.assert_allclose(settings.action.from_model(DEGREES), robot)
    np.testing.assert_allclose(contract.statistics["state"].mean, robot)


def test_normalized_joints_follow_the_calibration(tmp_path):
    flipped = {"range_min": 0, "range_max": 4095, "drive_mode": 1}
    options = STOCK | {
        "units": "normalized",
        "calibration": calibration(tmp_path, wrist_roll=flipped),
    }
    actions = settled(write_description(tmp_path), **options).action
    targets = actions.from_model(np.array([100, -100, 0, 50, 50, 70]))
    np.testing.assert_allclose(targets[:5], np.radians([90, -90, 0, 45, -90]), atol=1e-3)
    assert targets[5] == 70


@given(
    st.permutations(range(6)),
    st.permutations(range(6)),
    st.permutations(JOINTS),
    st.lists(st.sampled_from([1, -1]), min_size=5, max_size=5),
    st.lists(st.floats(-3, 3), min_size=5, max_size=5),
)
def test_joints_go_by_name_in_any_order(tmp_path_factory, seen, moved, listed, signs, offsets):
    root = tmp_path_factory.getbasetemp() / "shuffled"
    stats = statistics(DEGREES[seen]) | {"action": figures(DEGREES[moved], 12)}
    names = [[COLUMNS[column] for column in order] for order in (seen, moved)]
    write_dataset(write_description(root, stats=stats), stats, state=names[0], action=names[1])
    lists = {"joints": listed, "signs": signs, "offsets": offsets}
    settings = settled(root, **STOCK | {k: ",".join(map(str, v)) for k, v in lists.items()})
    contract = load_config("so101").bind(settings.contract)

    arm = [name for name in listed if name != "gripper_joint"]
    robot = {"gripper_joint": 30.0}
    for name, sign, offset in zip(arm, signs, offsets, strict=True):
        robot[name] = sign * np.radians(DEGREES[JOINTS.index(name)]) + offset
    state = np.array([robot[name] for name in contract.state_joints])
    np.testing.assert_allclose(settings.state.to_model(state), DEGREES[seen])
    targets = np.array([robot[name] for name in (*contract.action.joints, "gripper_joint")])
    np.testing.assert_allclose(settings.action.from_model(DEGREES[moved]), targets, atol=1e-12)
    np.testing.assert_allclose(settings.action.to_model(targets), DEGREES[moved])


@pytest.mark.parametrize("name", ["pan", "pan.pos", "main_pan", "Pan_joint", "pan_joint.pos"])
def test_a_column_finds_its_joint_whatever_its_affixes(name):
    joints = ["lift_joint", "pan_joint"]
    assert name_columns("state", [name, "lift"], 2, {j: j for j in joints}) == joints[::-1]


def test_two_arms_are_told_apart_by_their_grippers(tmp_path):
    names = [f"{side}_{column}" for side in ("right", "left") for column in COLUMNS]
    stats = statistics(np.tile(DEGREES, 2))
    write_dataset(write_description(tmp_path, stats=stats), stats, state=names, action=names)
    config = load_config("so101_dual")
    options = {"joints": ",".join(config.joints), "calibration": f"{calibration(tmp_path)}," * 2}
    settings = settled(
        tmp_path, **STOCK | options | {"units": "normalized"}, cameras="wrist:left_wrist"
    )
    assert config.bind(settings.contract).action.dimensions == 12
    assert settings.action.indices == (*range(6, 12), *range(6))
    assert settings.action.from_model(np.arange(12.0))[[5, 11]].tolist() == [11, 5]


def test_unlike_names_are_paired_and_numbered_ones_taken_in_order(tmp_path):
    folder = write_description(tmp_path)
    names = ["base", *COLUMNS[1:5], "jaw"]
    write_dataset(folder, statistics(), state={"motors": names}, action={"motors": names})
    with pytest.raises(ConfigError, match="as base:JOINT"):
        settled(folder, **STOCK)
    assert (
        settled(folder, **STOCK | {"joints": "base:" + STOCK["joints"]}).contract.state_joints
        == JOINTS
    )
    write_dataset(folder, statistics(), state=None, action=[f"motor_{n}" for n in range(6)])
    assert settled(folder, **STOCK).action.indices == tuple(range(6))


def test_the_statistics_show_radians_degrees_and_deltas(tmp_path):
    with pytest.raises(ConfigError, match="units to radians"):
        settled(from_export(tmp_path), units="degrees")
    normalized = STOCK | {"units": "normalized", "calibration": calibration(tmp_path)}
    with pytest.raises(ConfigError, match="units to degrees"):
        settled(write_description(tmp_path, stats=statistics(DEGREES * 2)), **normalized)
    deltas = statistics(RADIANS, 0.05) | {"action": figures([0, 0, 0, 0, 0, 0.5], 0.01)}
    with pytest.raises(ConfigError, match="taken to be absolute joint positions"):
        settled(
            write_description(tmp_path, stats=deltas),
            **STOCK | {"units": "radians", "gripper": "1,0"},
        )


def test_a_gripper_that_hardly_moved_is_accepted(tmp_path):
    stats = statistics([*RADIANS[:5], 0], np.array([0.2] * 5 + [1e-4]))
    assert settled(from_export(tmp_path, stats=stats)).contract.action.gripper.open == 1


def test_a_preset_in_another_order_is_mapped_by_the_checkpoints_contract(tmp_path):
    folder, contract = write_description(tmp_path, stats=EXPORTED), exported_contract()
    contract.save(folder)
    action = contract.action.model_copy(update={"joints": JOINTS[4::-1], "chunk_length": 10})
    settings = settled(folder, contract.model_copy(update={"action": action}))
    assert settings.action.indices == (4, 3, 2, 1, 0, 5)
    assert settings.contract.action.chunk_length == 10
