"""The shipped robots' files, without ROS."""

import shutil

import numpy as np
import pytest
import yaml

from vla_ros.config import load_config
from vla_ros.config.moveit_limits import moveit_limits
from vla_ros.config.robot_files import read_urdf
from vla_ros.config.urdf import Urdf
from vla_ros.errors import ConfigError
from vla_ros.kinematics.chain import Chain
from vla_ros.kinematics.workspace import Workspace
from vla_ros.launching.replay import describe_replay
from vla_ros.parameter_file import find_config

from support.stand_in_drivers import CELLS


@pytest.mark.parametrize("name", CELLS)
def test_a_copy_elsewhere_loads_the_same_and_is_a_dry_run(name, tmp_path):
    config = load_config(shutil.copy(find_config(name), tmp_path))
    assert config == load_config(name)
    assert config.dry_run
    assert not config.sim


@pytest.mark.parametrize("name", CELLS)
def test_it_names_the_drivers_gripper_and_home_is_inside_the_workspace(name):
    for one, driver in zip(load_config(name).robot, CELLS[name][0], strict=True):
        assert (one.gripper.action, one.gripper.joint) == (
            driver.hand.action,
            driver.hand.joints[0],
        )
        assert not Workspace(one.arm, driver.descriptions[-1]).outside(np.array(one.arm.home))


@pytest.mark.parametrize("name", CELLS)
def test_neither_a_simulation_nor_a_replay_can_have_a_client_of_the_action(name, tmp_path):
    with pytest.raises(ConfigError, match="could only be a real gripper"):
        load_config(name, {"sim": True})
    replay = describe_replay(name, {"dry_run": False}, tmp_path, domain_id=99)
    assert "dry_run:=true" in replay.nodes.commands["motion_node"]


def test_the_ur5es_limits_are_a_quarter_of_the_makers(recordings):
    arm = load_config("ur5e").arm
    makers = moveit_limits(str(recordings / "robots/ur5e_joint_limits.yaml"), arm.joints).limits
    for key, scale in {"min_position": 1, "max_position": 1, "max_velocity": 0.25}.items():
        expected = [scale * makers[joint][key] for joint in arm.joints]
        np.testing.assert_allclose(arm.limit(key), expected, atol=1e-4)


def test_the_robotiq_launch_serves_the_ur5es_config_under_names_of_its_own():
    file = find_config("ur5e").parent / "controllers/robotiq_2f_85.yaml"
    settings = {k: v["ros__parameters"] for k, v in yaml.safe_load(file.read_text()).items()}
    gripper = load_config("ur5e").gripper
    assert not {"controller_manager", "joint_state_broadcaster"} & {
        *settings,
        *settings["robotiq_controller_manager"],
    }
    controller = settings[gripper.action.split("/")[1]]
    assert controller["joint"] == gripper.joint
    assert controller["max_effort_interface"] == f"{gripper.joint}/set_gripper_max_effort"


def test_two_so101s_have_the_limits_of_one():
    one = load_config("so101").arm
    for arm in load_config("so101_dual").arms:
        for key in ("min_position", "max_position", "max_velocity"):
            assert arm.limit(key) == one.limit(key)


def test_the_so101s_urdf_agrees_with_the_makers(recordings):
    path = str(recordings / "robots/so101_new_calib.urdf")
    joints = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")
    single = load_config("so101").arm.model_copy(update={"joints": joints})
    makers, limits = (
        Chain(read_urdf(path), single, joints),
        Urdf(read_urdf(path), path).joints.limits,
    )
    for arm in load_config("so101_dual").arms:
        ours = Chain(read_urdf(arm.urdf), arm, arm.joints)
        assert (ours.low >= [limits[joint]["min_position"] for joint in joints]).all()
        assert (ours.high <= [limits[joint]["max_position"] for joint in joints]).all()
        for pose in np.random.default_rng(0).uniform(ours.low, ours.high, (20, 5)):
            np.testing.assert_allclose(
                ours.origins(pose[None]), makers.origins(pose[None]), atol=1e-3
            )
