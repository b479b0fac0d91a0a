import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.linalg import expm

from vla_ros.actions.action_space import ActionSpace, needs_urdf
from vla_ros.config import load_config
from vla_ros.config.robot_files import read_urdf
from vla_ros.contract import Action, Camera, Contract, Gripper
from vla_ros.errors import CheckpointError, ConfigError, UnreachableError
from vla_ros.policies.policy import blank_observation
from vla_ros.timeline import Observation

from support.arms import READY, tcp_pose, vectors
from support.streams import MS, PERIOD, make_config, make_contract

UR5E = load_config()


def prepare(space):
    gripper = Gripper(open=-1, closed=1)
    action = Action(space=space, joints=("b", "a"), gripper=gripper, chunk_length=2)
    contract = make_contract(action=action, action_skip=3)
    observation = replace(blank_observation(contract), state=np.array([[0, 0]] * 3 + [[10.0, 20]]))
    return ActionSpace(contract, make_config()), observation


@pytest.mark.parametrize(
    ("space", "arm"), [("joint_absolute", [[2, 1], [4, 3]]), ("joint_delta", [[12, 21], [14, 23]])]
)
def test_actions_become_targets_by_name_with_the_robots_gripper_polarity(space, arm):
    space, observation = prepare(space)
    actions = np.array([[1.0, 2, -1], [3, 4, 1]])
    chunk = space.to_chunk(actions, observation)
    assert chunk.columns(("a", "b")).tolist() == arm
    assert chunk.columns(("g",)).tolist() == [[0.08], [0.0]]
    assert chunk.times_ns.tolist() == [3 * PERIOD, 6 * PERIOD]
    np.testing.assert_allclose(space.to_actions(chunk.positions, observation), actions)


def test_actions_of_the_wrong_shape_are_refused():
    space, observation = prepare("joint_delta")
    with pytest.raises(CheckpointError, match=r"shape \(1, 3\).*\(2, 3\).*action.gripper"):
        space.to_chunk(np.zeros((1, 3)), observation)


def ur5e_contract(space, state="joints", chunk_length=2, **action):
    action = Action(space=space, chunk_length=chunk_length, **action)
    cameras = [Camera(name="scene")]
    return UR5E.bind(
        Contract(cameras=cameras, frame_period_ns=100 * MS, action=action, state=state)
    )


def ur5e(space, **settings):
    return ActionSpace(ur5e_contract(space, **settings), UR5E)


def seen(joints=READY, stamp_ms=1000, finger_m=0.0):
    return Observation(stamp_ms * MS, "go", {}, np.array([[*joints, finger_m]]), np.ones(1, bool))


def from_vector(vector):
    return expm(np.cross(np.eye(3), vector))


def from_euler(angles):
    roll, pitch, yaw = map(from_vector, np.diag(angles))
    return yaw @ pitch @ roll


@pytest.mark.parametrize(
    ("space", "delta_from", "expected"),
    [
        ("joint_absolute", "observation", [0.5, 1.0]),
        ("joint_delta", "observation", [1.5, 2.0]),
        ("joint_delta", "measured", [1.5, 2.5]),
        ("joint_delta", "previous_target", [1.5, 2.5]),
        ("joint_velocity", "observation", [1.05, 1.15]),
    ],
)
def test_joint_actions_are_scaled_and_added_up(space, delta_from, expected):
    space = ur5e(space, delta_from=delta_from, scale=0.5)
    chunk = space.to_chunk(np.outer([1, 2], np.ones(6)), seen(np.ones(6)))
    np.testing.assert_allclose(chunk.positions, np.outer(expected, np.ones(6)))


@pytest.mark.parametrize(("space", "origin"), [("joint_absolute", 0), ("joint_delta", READY)])
def test_scaled_actions_are_recovered_from_their_targets(space, origin):
    space, actions = ur5e(space, scale=0.1), np.arange(12.0).reshape(2, 6)
    targets = origin + 0.1 * actions
    np.testing.assert_allclose(space.to_actions(targets, seen()), actions, atol=1e-12)


def test_targets_are_not_turned_into_actions_of_other_spaces():
    with pytest.raises(ConfigError, match="cannot be turned into joint_velocity"):
        ur5e("joint_velocity").to_actions(np.zeros((2, 6)), seen())


@pytest.mark.parametrize("rotation", ["euler", "rotation_vector"])
@pytest.mark.parametrize("frame", ["base", "tool"])
@pytest.mark.parametrize("delta_from", ["observation", "measured"])
@settings(max_examples=10)
@given(vectors(6, 0.3), vectors(12, 1))
def test_cartesian_deltas_compose_as_documented(rotation, frame, delta_from, offset, values):
    conventions = {"rotation": rotation, "frame": frame, "delta_from": delta_from}
    space = ur5e("cartesian_delta", scale=0.03, rotation_scale=0.15, **conventions)
    actions = values.reshape(2, 6)
    chunk = space.to_chunk(actions, seen(READY + offset))
    for step, (action, joints) in enumerate(zip(actions, chunk.positions, strict=True)):
        if step == 0 or delta_from == "observation":
            position, axes = tcp_pose(READY + offset)
        turn = (from_euler if rotation == "euler" else from_vector)(0.15 * action[3:])
        position = position + 0.03 * (axes @ action[:3] if frame == "tool" else action[:3])
        axes = axes @ turn if frame == "tool" else turn @ axes
        np.testing.assert_allclose(tcp_pose(joints)[0], position, atol=1e-5)
        np.testing.assert_allclose(tcp_pose(joints)[1], axes, atol=1e-5)


@given(vectors(3, 0.15), vectors(3, 0.4))
def test_absolute_poses_are_reached_from_afar(shift, tilt):
    position, angles = np.add(shift, [0.45, 0, 0.25]), np.add(tilt, [np.pi, 0, 0])
    space = ur5e("cartesian_absolute", rotation="euler", scale=0.001, chunk_length=1)
    (joints,) = space.to_chunk(np.array([[*position * 1000, *angles]]), seen()).positions
    np.testing.assert_allclose(tcp_pose(joints)[0], position, atol=1e-5)
    np.testing.assert_allclose(tcp_pose(joints)[1], from_euler(angles), atol=1e-5)


def test_the_contract_may_order_the_joints_otherwise():
    contract = ur5e_contract("cartesian_delta")
    action = contract.action.model_copy(update={"joints": UR5E.arm.joints[::-1]})
    space = ActionSpace(contract.model_copy(update={"action": action}), UR5E)
    actions = np.full((2, 6), 0.02)
    np.testing.assert_allclose(
        space.to_chunk(actions, seen()).columns(UR5E.arm.joints),
        ur5e("cartesian_delta").to_chunk(actions, seen()).positions,
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("space", "moved"),
    [("cartesian_delta", lambda joints: tcp_pose(joints)[0][0]), ("joint_delta", lambda q: q[0])],
)
@pytest.mark.parametrize(
    ("since_ms", "stamp_ms", "wrist_rad", "steps"),
    [
        (1000, 1100, 0, 2),  # the first step was due
        (1000, 1900, 0, 3),  # the chunk was over
        (None, 1900, 0, 1),  # the arm is not running
        (1001, 1900, 0, 1),  # nor was it then
        (0, 900, 0, 1),  # the clock went backwards
        (1000, 1900, 0.2, 1),  # the arm is elsewhere
    ],
)
def test_deltas_go_on_from_the_previous_target_only_while_it_was_followed(
    space, moved, since_ms, stamp_ms, wrist_rad, steps
):
    space, actions = ur5e(space, delta_from="previous_target"), np.eye(6)[[0, 0]] * 0.01
    space.to_chunk(actions, seen(), 0)
    observation = seen(READY + np.eye(6)[5] * wrist_rad, stamp_ms)
    chunk = space.to_chunk(actions, observation, since_ms and since_ms * MS)
    assert moved(chunk.positions[0]) - moved(READY) == pytest.approx(0.01 * steps, abs=1e-5)


def test_a_refused_chunk_leaves_no_previous_target():
    space = ur5e("cartesian_delta", delta_from="previous_target")
    space.to_chunk(np.full((2, 6), 0.01), seen(), 0)
    with pytest.raises(UnreachableError):
        space.to_chunk(np.full((2, 6), 2.0), seen(stamp_ms=1200), 0)
    chunk = space.to_chunk(np.zeros((2, 6)), seen(stamp_ms=1400), 0)
    np.testing.assert_allclose(chunk.positions[0], READY)


def test_an_unreachable_target_is_named_with_its_miss():
    actions = np.array([np.zeros(6), np.eye(6)[0]])
    message = r"step 2 of 2, with the tool at \(1\.\d+, .*missed by \d{3} mm.*out of reach"
    with pytest.raises(UnreachableError, match=message):
        ur5e("cartesian_delta").to_chunk(actions, seen())


@pytest.mark.parametrize(
    ("highest", "message"),
    [(2.0, "elbow_joint at its limit"), (1.5, "elbow_joint is at 1.90, outside")],
)
def test_a_limit_that_is_in_the_way_is_named(highest, message):
    config = load_config(overrides={"arm.max_position": highest, "arm.home": []})
    space = ActionSpace(ur5e_contract("cartesian_delta"), config)
    with pytest.raises(UnreachableError, match=message):
        space.to_chunk(np.eye(6)[[0, 0]] * -0.15, seen())


@pytest.mark.parametrize("space", ["joint_absolute", "cartesian_delta"])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
@pytest.mark.parametrize("column", [3, 6])
def test_a_value_that_is_no_real_number_is_refused(space, value, column):
    actions = np.zeros((2, 7))
    actions[1, column] = value
    space = ur5e(space, gripper=Gripper(open=1, closed=0), binary_gripper=True)
    with pytest.raises(UnreachableError, match=rf"step 2 of 2.*value {column + 1}"):
        space.to_chunk(actions, seen())


@pytest.mark.parametrize(("binary", "closure"), [(True, [0, 1]), (False, [0.45, 0.55])])
def test_a_binary_gripper_switches_halfway(binary, closure):
    space = ur5e("joint_delta", gripper=Gripper(open=1, closed=-1), binary_gripper=binary, scale=9)
    chunk = space.to_chunk(np.outer([0.1, -0.1], np.eye(7)[6]), seen())
    np.testing.assert_allclose(chunk.positions[:, 6] / UR5E.gripper.closed, closure)


@given(vectors(6, 0.4))
def test_the_tool_pose_is_as_libero_has_it(offset):
    joints = READY + offset
    history = np.array([[*READY, 0], [*joints, UR5E.gripper.closed]])
    state = ur5e("joint_delta", state="tool_pose").observe(replace(seen(), state=history)).state
    np.testing.assert_allclose(state[1, :3], tcp_pose(joints)[0], atol=1e-9)
    np.testing.assert_allclose(from_vector(state[1, 3:6]), tcp_pose(joints)[1], atol=1e-9)
    assert state[:, 3].min() > 1
    assert state[:, 6:].tolist() == [[0.04, -0.04], [0, 0]]


@pytest.mark.parametrize("yaw", np.linspace(-np.pi, np.pi, 9))
def test_the_rotation_vector_of_a_wobbling_downward_tool_does_not_flip(yaw):
    space = ur5e("cartesian_delta", state="tool_pose")
    wobbles = np.random.default_rng(0).uniform(-0.03, 0.03, (30, 6)) + np.eye(6)[5] * yaw
    turns = [space.observe(seen(READY + wobble)).state[0, 3:6] for wobble in wobbles]
    assert np.ptp(turns, axis=0).max() < 0.5


def test_a_state_of_joints_is_passed_on():
    observation = seen()
    assert ur5e("cartesian_delta").observe(observation) is observation


def test_the_tool_pose_needs_a_gripper_to_read():
    config = UR5E.model_copy(update={"gripper": None})
    with pytest.raises(ConfigError, match="has no gripper"):
        ActionSpace(ur5e_contract("joint_delta", state="tool_pose"), config)


def test_a_urdf_is_asked_for_only_where_it_is_needed():
    config = load_config(overrides={"arm.urdf": ""})
    assert not needs_urdf(ur5e_contract("joint_velocity"))
    ActionSpace(ur5e_contract("joint_velocity"), config)
    for contract in (ur5e_contract("cartesian_delta"), ur5e_contract("joint_delta", "tool_pose")):
        assert needs_urdf(contract)
        ActionSpace(contract, config, read_urdf(UR5E.arm.urdf))
        with pytest.raises(ConfigError, match="robot_description"):
            ActionSpace(contract, config)


def test_joint_spaces_load_neither_pinocchio_nor_scipy():
    code = (
        "import sys, vla_ros.actions.action_space, vla_ros.motion.supervisor;"
        "assert not {'pinocchio', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
