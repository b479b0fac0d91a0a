"""Configs that would let the arm do more than their author meant are refused by name."""

import os
import time

import pytest

from vla_ros.config import load_config
from vla_ros.config.published_urdfs import PublishedUrdfs
from vla_ros.config.robot_files import read_urdf
from vla_ros.diagnostics.findings import Finding
from vla_ros.doctor.examination import Examination
from vla_ros.doctor.report import Environment, diagnose
from vla_ros.errors import ConfigError
from vla_ros.motion.supervisor import RefusedError
from vla_ros.parameter_file import find_config

from support.bench import Bench
from support.stand_in_drivers import CELLS
from support.streams import make_config

LIMITS = ("min_position", "max_position", "max_velocity", "max_acceleration", "max_jerk")
FROM_FILES = {f"arm.{key}": None for key in LIMITS}
URDF = """<robot name="r">
  <joint name="a" type="revolute"><parent link="base"/><child link="upper"/>
    <origin xyz="0 0 0.3"/><limit lower="-2" upper="2" velocity="3"/></joint>
  <joint name="b" type="revolute"><parent link="upper"/><child link="tool"/>
    <origin xyz="0.4 0 0"/><limit lower="-1.5" upper="1.5" velocity="4"/></joint>
  <joint name="g" type="prismatic"><limit lower="0" upper="0.08" velocity="1"/></joint>
</robot>"""
MOVEIT = """default_velocity_scaling_factor: 0.1
speed: &speed 2.5
joint_limits:
  a: &joint
    has_position_limits: true
    min_position: -2
    max_position: 2
    has_velocity_limits: true
    max_velocity: *speed
    has_acceleration_limits: true
    max_acceleration: 15
    has_jerk_limits: false
    max_jerk: 0
    angle_wraparound: false
  b:
    <<: *joint
    max_velocity: 2.0
  wheel: {has_velocity_limits: true, max_velocity: 0, radius: 0.1}
"""
BOX = {"arm.tool_link": "tool", "arm.workspace_min_m": [0, -0.3, 0]}


@pytest.fixture
def beside(tmp_path):
    """Make a config that gives every limit itself, with these files beside it."""

    def make(urdf=None, moveit=None, **overrides):
        for key, text in (("urdf", urdf), ("joint_limits", moveit)):
            if text:
                (tmp_path / key).write_text(text)
                overrides[f"arm.{key}"] = str(tmp_path / key)
        return make_config(**overrides)

    return make


@pytest.mark.parametrize(
    "files", [{}, {"urdf": URDF}, {"moveit": MOVEIT}], ids=["no file", "urdf", "moveit"]
)
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("arm.max_velocity", 45),
        ("arm.max_velocity", [1, 15]),
        ("arm.min_position", -90),
        ("arm.max_position", 90),
        ("arm.max_acceleration", 180),
        ("arm.max_jerk", 20_000),
        ("arm.max_tracking_error", 10),
        ("arm.max_tracking_error", [0.1, 1]),
        ("arm.max_first_step", 30),
        ("arm.workspace_max_m", [750, 400, 700]),
        ("arm.workspace_max_m", [0.75, 0.4, 70]),
        ("arm.floor_m", -20),
        ("force.max_force_n", 40_000),
        ("force.max_torque_nm", 6000),
        ("gripper.max_effort", 40_000),
    ],
)
def test_a_value_in_the_wrong_unit_is_refused_whatever_files_there_are(beside, files, key, value):
    sound = BOX | {"arm.workspace_max_m": [0.5, 0.3, 0.6]}
    beside(**files, **sound)
    with pytest.raises(ConfigError, match=f"{key.partition('.')[2]} (is|has) "):
        beside(**files, **sound | {key: value})


@pytest.mark.parametrize(
    ("urdf", "overrides", "message"),
    [
        (URDF, {"arm.max_velocity": 3.5}, "max_velocity is 3.5 for a, beyond the 3 in"),
        (URDF.replace('lower="-2"', 'lower="0"'), {}, "min_position is -1 for a, beyond the 0"),
        (URDF.replace('upper="2"', 'upper="0"'), {}, "max_position is 1 for a, beyond the 0"),
        (URDF.replace('"3"', '"0"'), {}, "gives a a max_velocity of 0"),
        (URDF.replace('"3"', '"nan"'), {}, "gives a a max_velocity of nan"),
        (URDF.replace('"3"', '"30"'), FROM_FILES, "max_velocity of 30, which no arm has"),
        (URDF.replace('"2"', '"115"'), FROM_FILES, "max_position of 115, which no arm has"),
        (URDF.replace('"3"', '"1000"'), {"arm.max_velocity": [45, 1]}, "no more than 10 "),
        (URDF.replace('"g"', '"a"'), FROM_FILES, "has the joint 'a' twice"),
        (URDF, {"gripper.open": 80}, "gripper: open is 80, .* between 0 and 0.08"),
        (URDF, {"arm.tool_link": "tool", "arm.floor_m": -2}, "floor_m is -2, .* only 0.70 m"),
        (
            URDF,
            BOX | {"arm.workspace_min_m": [-3, -3, -1], "arm.workspace_max_m": [3, 3, 4]},
            "would stop nothing",
        ),
    ],
    ids=range(12),
)
def test_a_config_that_goes_beyond_its_urdf_is_refused(beside, urdf, overrides, message):
    with pytest.raises(ConfigError, match=message):
        beside(urdf, **overrides)


def test_a_urdf_can_vouch_for_a_rail_an_endless_joint_and_a_fast_one(beside):
    urdf = URDF.replace("revolute", "prismatic", 1).replace('upper="2"', 'upper="20"')
    urdf = urdf.replace("revolute", "continuous").replace('"4"', '"17"')
    wide = {"arm.max_position": [20, 100], "arm.max_velocity": [1, 15]}
    assert beside(urdf, **BOX, **wide, **{"arm.workspace_max_m": [18, 1, 1]}).arm.has_workspace


def test_a_placeholder_in_a_urdf_gives_way_to_a_real_limit(beside):
    urdf = URDF.replace('"3"', '"1000"')
    assert beside(urdf).arm.max_velocity == (1, 2)
    assert beside(urdf, MOVEIT, **FROM_FILES).arm.max_velocity == (2.5 / 4, 2 / 4)


def test_a_config_with_every_limit_opens_where_its_urdf_is_not_installed():
    arm = make_config(**{"arm.urdf": "package://absent/robot.urdf"}).arm
    with pytest.raises(ConfigError, match="no sourced workspace"):
        arm.own_urdf()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "max_velocity: 2.0",
            "max_velocity: 0.2\n    max_velocity: 2",
            "'max_velocity' is given twice",
        ),
        ("  wheel:", "  a:", "'a' is given twice"),
        ("has_velocity_limits", "has_velocity_limit", "Did you mean 'has_velocity_limits'"),
        ("max_velocity: 2.0", "max_velocty: 0.2", "Did you mean 'max_velocity'"),
        ("max_velocity: 2.0", "max_velocity:", "there is no max_velocity"),
        ("max_velocity: 2.0", "max_velocity: 0", "gives b a max_velocity of 0"),
        ("max_velocity: 2.0", "max_velocity: 010", "'010'"),
        ("max_velocity: 2.0", "max_velocity: 30", "max_velocity of 30, which no arm has"),
        ("max_position: 2", "max_position: 115", "max_position of 115, which no arm has"),
        ("max_acceleration: 15", "max_acceleration: 0", "gives a a max_acceleration of 0"),
        ("\n    <<: *joint\n    max_velocity: 2.0", " {}", "it has no keys"),
        ("  wheel:", "joint_limit:\n  wheel:", "'joint_limit' at its top"),
        ("  wheel:", "b:", "'b' at its top"),
    ],
    ids=range(13),
)
def test_a_mistake_in_a_limits_file_is_named(beside, old, new, message):
    with pytest.raises(ConfigError, match=message):
        beside(URDF, MOVEIT.replace(old, new, 1), **FROM_FILES)


def test_a_limit_without_its_switch_and_a_deceleration_both_count(beside):
    moveit = MOVEIT.replace("    has_velocity_limits: true\n", "    max_deceleration: -8\n")
    arm = beside(URDF, moveit, **FROM_FILES).arm
    assert (arm.max_velocity, arm.max_acceleration) == ((2.5 / 4, 2 / 4), (2, 2))


def test_an_acceleration_beyond_the_limits_file_is_refused():
    with pytest.raises(ConfigError, match="max_acceleration is 12 for fr3_joint1, beyond the 10"):
        load_config("fr3", {"arm.max_acceleration": 12})


@pytest.mark.parametrize(
    ("key", "seconds"),
    [
        ("force.stale_s", 3),
        ("joint_states.arm.stale_s", 3),
        ("joint_states.arm.slow_lag_s", 3),
        ("joint_states.hand.stale_s", 30),
        ("cameras.wrist.stale_s", 30),
        ("arm.latency_s", 3),
        ("gripper.latency_s", 3),
        ("motion.max_observation_age_s", 57.3),
        ("motion.max_hold_s", 5000),
    ],
)
def test_a_time_that_switches_a_guard_off_is_refused_where_the_arm_would_move(key, seconds):
    assert load_config("fr3", {key: seconds}).dry_run
    with pytest.raises(ConfigError, match=f"{key} is {seconds} s"):
        load_config("fr3", {key: seconds, "dry_run": False})


@pytest.mark.parametrize("empty", ["", "null", "{}", "[]", '""'])
@pytest.mark.parametrize(
    "key",
    [
        "dry_run",
        "sim",
        "force",
        "force.stale_s",
        "gripper",
        "gripper.max_effort",
        "second_arm",
        "second_force",
        "planner",
        "cameras.extra",
        "sensors.pad",
        "joint_states.arm.stale_s",
        "motion.max_episode_s",
        "arm.floor_m",
        "arm.workspace",
        "arm.workspace_min_m",
        "arm.max_velocity",
        "arm.max_tracking_error",
        "arm.speed_scaling_topic",
    ],
)
def test_an_empty_guard_does_not_read_as_absent(tmp_path, key, empty):
    (tmp_path / "robot.yaml").write_text(f"{LEAST}    {key}: {empty}\n")
    with pytest.raises(ConfigError, match=key):
        load_config(tmp_path / "robot.yaml")


LEAST = """/**:
  ros__parameters:
    cameras.scene.topic: image
    joint_states.arm.topic: joint_states
    arm.joints: [elbow_joint]
    arm.command_topic: command
    arm.joint_limits: package://vla_ros/robots/ur5e_joint_limits.yaml
"""


@pytest.mark.parametrize("empty", [None, {}])
def test_an_empty_override_does_not_remove_a_guard(empty):
    with pytest.raises(ConfigError, match=r"'arm\.floor_m' no value"):
        load_config("ur5e", {"arm.floor_m": empty})


def multiplied(form):
    """Twenty lines that stand for 9 ** 20 values."""
    lines = [f"k{n + 1}: &k{n + 1} " + form % ", ".join([f"*k{n}"] * 9) for n in range(20)]
    return "\n".join(["k0: &k0 {x: 1}", *lines, ""])


@pytest.mark.parametrize(
    "text",
    [
        multiplied("[%s]") + "*k20 : 1",
        multiplied("[%s]") + "sim: *k20",
        multiplied("{<<: [%s]}"),
        "a: &a {*a : 1}",
        "a: &a [*a, *a]",
        "a: &a {<<: *a}",
        "a: " + "[" * 100_000,
        "a: 0x" + "f" * 100_000,
        "a: 1:30.5",
        "a: !!bool maybe",
        "a: !!int [1]",
        "a: !!timestamp now",
    ],
    ids=range(12),
)
def test_no_yaml_hangs_or_crashes_either_reader(tmp_path, beside, text):
    (tmp_path / "robot.yaml").write_text(text)
    start_s = time.process_time()
    for read in (lambda: load_config(tmp_path / "robot.yaml"), lambda: beside(moveit=text)):
        with pytest.raises(ConfigError, match=r"Cannot read .* as YAML"):
            read()
    assert time.process_time() - start_s < 2


@pytest.mark.parametrize("key", ["arm.urdf", "arm.joint_limits"])
def test_a_pipe_is_not_waited_for(tmp_path, key):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ConfigError, match="it is not a file"):
        make_config(**FROM_FILES, **{key: str(tmp_path / "pipe")})


def test_an_alias_for_a_shared_section_still_loads(tmp_path):
    text = find_config("ur5e_sim").read_text().replace("scene:\n", "scene: &camera\n")
    (tmp_path / "robot.yaml").write_text(text.replace("wrist:\n", "wrist:\n        <<: *camera\n"))
    assert load_config(tmp_path / "robot.yaml") == load_config()


SLOWER = URDF.replace('"3"', '"0.5"')


def test_a_published_urdf_that_allows_less_stops_the_arm_and_refuses_a_start():
    bench = Bench()
    bench.start_moving()
    published = bench.supervisor.arms[0].published_urdfs
    published.add(SLOWER)
    published.add('<robot name="hand"><joint name="g" type="fixed"/></robot>')
    bench.run(0.6)
    assert bench.state.startswith("holding: arm: max_velocity is 1 for a, beyond the 0.5 in robot")
    assert bench.speed == 0
    bench.supervisor.stop(bench.now)
    for move in (bench.supervisor.start, bench.supervisor.back_off):
        with pytest.raises(RefusedError, match="max_velocity is 1 for a"):
            move(bench.now)
    published.add(URDF)
    bench.supervisor.start(bench.now)


@pytest.mark.parametrize(
    ("urdf", "overrides", "words"),
    [
        (SLOWER, {}, "arm: max_velocity is 1 for a"),
        (URDF, {"gripper.open": 80}, "gripper: open is 80"),
        (URDF, {"arm.tool_link": "tool", "arm.floor_m": -2}, "arm: floor_m is -2"),
    ],
    ids=range(3),
)
def test_doctor_holds_the_config_against_a_published_urdf(urdf, overrides, words):
    exam = Examination(make_config(**overrides), None)
    report = diagnose(exam, Finding("model", "None."), Environment(urdfs=[urdf, "not XML"]))
    assert [each.note for each in report.findings if words in each.cure] == [False]


@pytest.mark.parametrize("name", CELLS)
def test_the_shipped_configs_suit_their_drivers_urdfs(name):
    for setup, driver in zip(load_config(name).robot, CELLS[name][0], strict=True):
        published = PublishedUrdfs(setup)
        for text in driver.descriptions:
            published.add(text)
        assert published.contradiction is None


def test_the_ur5es_config_suits_the_makers_urdf_and_not_at_a_greater_speed(recordings):
    text = read_urdf(str(recordings / "robots/ur5e.urdf"))
    alone = {"arm.joint_limits": "", "arm.min_position": -3.14, "arm.max_position": 3.14}
    for overrides, sound in (({}, True), (alone | {"arm.max_velocity": 5}, False)):
        published = PublishedUrdfs(*load_config("ur5e", overrides).robot)
        published.add(text)
        assert (published.contradiction is None) == sound
