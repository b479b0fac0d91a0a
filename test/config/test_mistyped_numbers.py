"""A shipped config with a number in degrees, in millimetres or left empty is refused or harmless.

What is harmless is judged by the makers' figures here, and by nothing of the product's.
"""

from dataclasses import dataclass
from functools import cache
from math import pi
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from vla_ros.config import load_platform
from vla_ros.config.keys import keys_of
from vla_ros.errors import ConfigError
from vla_ros.parameter_file import read_parameters, shipped_configs

FACTORS = (57.3, 1000)
EMPTIES = (None, {}, [], "")
ROUNDING = 0.001


@dataclass(frozen=True)
class Robot:
    """Radians, metres and newtons. `reach_m` is from the base to the tool, rounded up."""

    low: tuple
    high: tuple
    speed: tuple
    reach_m: float
    fingers: tuple
    grip_n: float = 0.0
    # The most that the arm's own safety system allows, and its strongest joint's torque.
    force_n: float = 0.0
    torque_nm: float = 0.0
    # Franka's. The other makers publish none, and are held to the same.
    acceleration: float = 10.0


UR_RANGE = (2 * pi, 2 * pi, pi, 2 * pi, 2 * pi, 2 * pi)
UR_ARM = {"low": tuple(-np.array(UR_RANGE)), "high": UR_RANGE, "speed": (pi,) * 6, "reach_m": 1.3}
SO101 = Robot(
    low=(-1.91986, -1.74533, -1.69, -1.65806, -2.74385),
    high=(1.91986, 1.74533, 1.69, 1.65806, 2.84121),
    speed=(10.0,) * 5,
    reach_m=0.6,
    fingers=(-0.174533, 1.74533),
)
ROBOTS = {
    "ur5e": Robot(**UR_ARM, fingers=(0, 0.8), grip_n=235, force_n=250, torque_nm=150),
    "ur5e_sim": Robot(**UR_ARM, fingers=(0, 0.0425), force_n=250, torque_nm=150),
    "fr3": Robot(
        low=(-2.7437, -1.7837, -2.9007, -3.0421, -2.8065, 0.5445, -3.0159),
        high=(2.7437, 1.7837, 2.9007, -0.1518, 2.8065, 4.5169, 3.0159),
        speed=(2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26),
        reach_m=1.4,
        fingers=(0, 0.04),
        grip_n=140,
        force_n=100,
        torque_nm=87,
    ),
    "so101": SO101,
    "so101_dual": SO101,
}


def is_numeric(value):
    return type(value[0] if isinstance(value, list) and value else value) in (int, float)


@cache
def shipped(name):
    """Return the file's parameters, as they are once its user has let the arm move."""
    parameters = read_parameters(shipped_configs()[name])
    return parameters | {"dry_run": False} if "dry_run" in parameters else parameters


@cache
def loaded(name):
    return load_platform(name, {"dry_run": False} if name in ROBOTS else {})


@cache
def every_number(name):
    """Return the file's numbers, and those that it leaves to defaults or to the robot's files."""
    defaults = {key.name: key.value for key in keys_of(loaded(name))}
    return {key: value for key, value in (defaults | shipped(name)).items() if is_numeric(value)}


def scaled(value, factor, only=None):
    if not isinstance(value, list):
        return value * factor
    return [x * factor if only in (None, index) else x for index, x in enumerate(value)]


def refused_or_harmless(name, changes, folder):
    """Load the changed file and judge it. Return whether it was refused."""
    document = {"/**": {"ros__parameters": shipped(name) | changes}}
    (folder / "robot.yaml").write_text(yaml.dump(document, sort_keys=False))
    refusal = None
    try:
        config = load_platform(folder / "robot.yaml")
    except ConfigError as error:
        refusal = str(error).replace(str(folder), "")
    if refusal:
        assert any(key.rpartition(".")[2] in refusal for key in changes), (changes, refusal)
    elif name in ROBOTS:
        assert not config.dry_run
        for setup, before in zip(config.robot, loaded(name).robot, strict=True):
            assert_arm_is_within(ROBOTS[name], setup.arm, before.arm)
            assert_tool_is_within(ROBOTS[name], setup, before)
    return bool(refusal)


def assert_arm_is_within(robot, arm, before):
    low, high = np.array(robot.low) - ROUNDING, np.array(robot.high) + ROUNDING
    for pose in (arm.min_position, arm.max_position, arm.home or arm.min_position):
        assert ((low <= pose) & (pose <= high)).all()
    assert (np.array(arm.max_velocity) <= np.array(robot.speed) + ROUNDING).all()
    assert max(arm.max_acceleration) <= robot.acceleration
    assert max(arm.max_jerk) <= 5000
    # These could never act if they were as wide as a joint's travel.
    assert max(*arm.max_tracking_error, *arm.max_first_step) < (high - low).min() / 2
    assert arm.latency_s * max(arm.max_velocity) < (high - low).min() / 2
    assert np.abs([*arm.workspace_min_m, *arm.workspace_max_m]).max() <= robot.reach_m
    assert arm.floor_m >= before.floor_m


def assert_tool_is_within(robot, setup, before):
    gripper, (least, most) = setup.gripper, robot.fingers
    assert least <= min(gripper.open, gripper.closed) < max(gripper.open, gripper.closed) <= most
    assert gripper.max_effort <= robot.grip_n
    assert bool(gripper.max_effort) == bool(before.gripper.max_effort)
    if before.force:
        assert setup.force.max_force_n <= robot.force_n
        assert setup.force.max_torque_nm <= robot.torque_nm


@pytest.mark.parametrize("name", sorted(shipped_configs()))
def test_each_number_in_a_file_scaled_or_emptied(name, tmp_path):
    assert name in ROBOTS or "arm.joints" not in shipped(name), "add this robot's figures"
    assert not refused_or_harmless(name, {}, tmp_path)
    for key, value in shipped(name).items():
        if is_numeric(value):
            for wrong in (*(scaled(value, factor) for factor in FACTORS), *EMPTIES):
                refused_or_harmless(name, {key: wrong}, tmp_path)


@st.composite
def mistakes(draw):
    name = draw(st.sampled_from(sorted(ROBOTS)))
    numbers, changes = every_number(name), {}
    for key in draw(st.sets(st.sampled_from(sorted(numbers)), min_size=1, max_size=2).map(sorted)):
        value = numbers[key]
        places = [None, *range(len(value))] if isinstance(value, list) else [None]
        wrong = [scaled(value, factor, place) for factor in FACTORS for place in places]
        changes[key] = draw(st.sampled_from([*wrong, *wrong, *EMPTIES]))
    return name, changes


@settings(max_examples=150)
@given(mistake=mistakes())
def test_any_two_numbers_or_one_joints_including_those_left_to_defaults(mistake, tmp_path_factory):
    refused_or_harmless(*mistake, tmp_path_factory.getbasetemp())


@pytest.mark.parametrize(
    ("name", "file", "joints"),
    [
        ("ur5e", "ur5e.urdf", "shoulder_pan shoulder_lift elbow wrist_1 wrist_2 wrist_3"),
        (
            "so101",
            "so101_new_calib.urdf",
            "shoulder_pan shoulder_lift elbow_flex wrist_flex wrist_roll",
        ),
    ],
)
def test_the_figures_are_those_of_the_makers_urdfs(recordings, name, file, joints):
    root, robot = ElementTree.parse(recordings / "robots" / file), ROBOTS[name]
    limits = {j.get("name").removesuffix("_joint"): j.find("limit") for j in root.findall("joint")}
    for attribute, ours in (("lower", robot.low), ("upper", robot.high), ("velocity", robot.speed)):
        assert [float(limits[j].get(attribute)) for j in joints.split()] == pytest.approx(ours)
