"""One policy for two arms: the contract, and which joint gets which action."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from vla_ros import Observation
from vla_ros.actions.action_space import ActionSpace
from vla_ros.config import load_config, parse_config
from vla_ros.config.robot_files import read_urdf
from vla_ros.contract import Action, Camera, Contract, SecondArm
from vla_ros.errors import ConfigError, UnreachableError
from vla_ros.policies.policy import state_width
from vla_ros.policies.presets import PRESETS

from support.arms import READY, tcp_pose
from support.streams import PERIOD, T0, make_config
from support.two_arms import ALOHA, CLOSURE, CONFIG, LEFT, RIGHT, SECOND, contract

approx = pytest.approx


def seen(state, stamp_ns=T0):
    return Observation(stamp_ns, "go", {}, np.array([state], float), np.ones(1, bool))


@given(st.permutations("ab"), st.permutations("xyz"), st.booleans(), st.booleans())
def test_each_joint_gets_its_own_column_and_back(first, second, relative, first_grips):
    kind, gripper = (
        "joint_delta" if relative else "joint_absolute",
        CLOSURE if first_grips else None,
    )
    space = ActionSpace(contract(kind, first, second, gripper=gripper, chunk_length=1), CONFIG)
    offsets = {"a": 0.1, "b": 0.2, "g": 0.25, "x": 0.3, "y": 0.4, "z": 0.5, "h": 0.75}
    state = {"a": 1, "b": 2, "g": 0, "x": 3, "y": 4, "z": 5, "h": 0}
    actions = [[offsets[name] for name in (*first, *"g" * first_grips, *second, "h")]]
    observation = seen([state[name] for name in CONFIG.joints[::-1]])
    chunk = space.to_chunk(actions, observation)

    expected = {name: offsets[name] + relative * state[name] for name in "abxyz"} | {"h": 1.5}
    expected |= {"g": 0.06} if first_grips else {}
    assert dict(zip(chunk.joints, chunk.positions[0], strict=True)) == approx(expected)
    np.testing.assert_allclose(space.to_actions(chunk.positions, observation), actions)


@pytest.mark.parametrize(
    ("config", "wanted", "message"),
    [
        (make_config(), contract(), "moves two arms, but the config has no second_arm"),
        (make_config(), PRESETS["aloha"].contract, "moves two arms"),
        (CONFIG, contract(second=None), "moves one arm, but the config has a second_arm"),
        (CONFIG, PRESETS["bridge"].contract, "moves one arm"),
        (CONFIG, contract(joints=("x", "y", "z"), second=("a", "b")), "second_arm.joints is x, y"),
        (make_config(**SECOND | {"second_gripper": None}), contract(), "no second_gripper"),
    ],
)
def test_a_contract_that_does_not_fit_the_arms_is_refused(config, wanted, message):
    with pytest.raises(ConfigError, match=message):
        config.bind(wanted)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"second": ()}, "both arms, or of neither"),
        ({"second": ("a",)}, "'a' is a joint of both arms"),
        ({"space": "joint_delta", "second": ("w",)}, "state_joints lacks w"),
    ],
)
def test_a_contract_must_keep_the_arms_apart(settings, message):
    with pytest.raises(ValidationError, match=message):
        contract(**settings)


def two_ur5e(folder):
    """The same arm twice, each in its own base frame and with a URDF of its own."""
    one = load_config()
    (folder / "right.urdf").write_text(read_urdf(one.arm.urdf).replace('_joint"', '_joint_r"'))
    arm = one.arm.model_dump() | {"command_topic": "/right", "urdf": str(folder / "right.urdf")}
    arm["joints"] = [f"{name}_r" for name in one.arm.joints]
    return load_config(overrides={"second_arm": arm, "second_gripper": SECOND["second_gripper"]})


def cartesian(config):
    action = Action(
        space="cartesian_delta",
        delta_from="previous_target",
        gripper=CLOSURE,
        second_arm=SecondArm(gripper=CLOSURE),
        chunk_length=1,
    )
    cameras = [Camera(name="scene")]
    return config.bind(
        Contract(cameras=cameras, frame_period_ns=PERIOD, state="tool_pose", action=action)
    )


def test_each_tool_has_its_own_pose_and_move(tmp_path):
    config, right = two_ur5e(tmp_path), READY + 0.2
    space, observation = ActionSpace(cartesian(config), config), seen([*READY, 0, *right, 2])
    state = space.observe(observation).state[0]
    assert len(state) == state_width(cartesian(config)) == 16
    assert state[[0, 1, 2, 6]] == approx([*tcp_pose(READY)[0], 0.04])
    assert state[[8, 9, 10, 14]] == approx([*tcp_pose(right)[0], 0])

    chunk = space.to_chunk([[0.01, 0, 0, 0, 0, 0, 1, 0, 0, -0.02, 0, 0, 0, 0]], observation)
    left_m, right_m = (tcp_pose(chunk.columns(arm.joints)[0])[0] for arm in config.arms)
    assert left_m - tcp_pose(READY)[0] == approx([0.01, 0, 0], abs=1e-4)
    assert right_m - tcp_pose(right)[0] == approx([0, 0, -0.02], abs=1e-4)
    assert chunk.columns(("finger_joint", "h")).tolist() == [[0.0425, 0]]


def test_a_step_that_one_arm_cannot_reach_moves_neither(tmp_path):
    config, state = two_ur5e(tmp_path), [*READY, 0, *READY, 0]
    space, actions = ActionSpace(cartesian(config), config), np.zeros((1, 14))
    actions[0, [0, 7]] = 0.02, 3.0
    with pytest.raises(UnreachableError, match=r"^second_arm: step 1 of 1"):
        space.to_chunk(actions, seen(state), T0)
    later = space.to_chunk(0 * actions, seen(state, T0 + PERIOD), T0)
    assert later.positions[0] == approx(state, abs=1e-6)


def test_aloha_is_fed_its_own_layout_with_grippers_from_closed_to_open():
    config = parse_config(ALOHA, "test")
    bound = config.bind(PRESETS["aloha"].contract)
    assert bound.state_joints == (*LEFT, "g", *RIGHT, "h")
    assert (bound.action.dimensions, state_width(bound)) == (14, 14)
    observation = seen([*range(6), 0.058, *range(6, 12), 0.6])
    given_state = ActionSpace(bound, config).observe(observation).state
    assert given_state[0] == approx([*range(6), 1, *range(6, 12), 0.25])
    assert observation.state[0, 6] == 0.058
