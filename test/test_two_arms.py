"""One policy for two arms: the contract, the actions, the offline verbs and the live nodes."""

import json
import sys
import time

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from pydantic import ValidationError
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from vla_ros import Observation, Policy, load_policy, names
from vla_ros.config import load_config, parse_config
from vla_ros.config.robot_files import read_urdf
from vla_ros.contract import Action, Camera, Contract, Gripper, SecondArm
from vla_ros.errors import ConfigError, VlaRosError
from vla_ros.evaluation.batch import Evaluation
from vla_ros.evaluation.metrics import figures
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.evaluation.report.page import write_report
from vla_ros.launching.description import Description, node_command, node_environment
from vla_ros.launching.isolation import claim_domain, isolated
from vla_ros.launching.processes import any_finished, running
from vla_ros.launching.replay import describe_replay
from vla_ros.messages import standard
from vla_ros.motion.action_space import ActionSpace
from vla_ros.motion.waypoint import UnreachableError
from vla_ros.nodes.replay_check import playable_topics, refuse_drivers
from vla_ros.policies.policy import state_width
from vla_ros.policies.presets import PRESETS
from vla_ros.recordings.bags import open_bag
from vla_ros.recordings.recorder.cutter import Cutter
from vla_ros.training.export import export
from vla_ros.training.trainer.train import train

from support.arms import READY, tcp_pose
from support.probe import probing
from support.recorded import OPEN, arm_at, grip_at, ramp, write
from support.streams import MS, PERIOD, T0, make_config, make_contract, seconds
from support.vectors import Case

approx = pytest.approx
LIMITS = {"min_position": -3.0, "max_position": 3.0, "max_velocity": 1.0}
CLOSURE = Gripper(open=0, closed=1)

# The second arm differs from the first in its joint count, controller and gripper's polarity.
SECOND = {
    "joint_states.right.topic": "/right/joints",
    "second_arm": {"joints": ["x", "y", "z"], "command_topic": "/right/command", **LIMITS},
    "second_gripper": {"joint": "h", "command_topic": "/right/grip", "open": 0.0, "closed": 2.0},
    "second_force": {"topic": "/right/force", "max_force_n": 20, "max_torque_nm": 5},
}
CONFIG = make_config(**SECOND)


def contract(space="joint_absolute", joints=("b", "a"), second=("z", "x", "y"), **settings):
    settings = {"gripper": CLOSURE, "chunk_length": 8, **settings}
    other = None if second is None else SecondArm(joints=second, gripper=CLOSURE)
    action = Action(space=space, joints=joints, second_arm=other, **settings)
    return make_contract(action=action, state_joints=CONFIG.joints[::-1])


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


def right_at(time_ns):
    return np.array([0.05, -0.1, 0.3]) * seconds(time_ns)


def right_grip_at(time_ns):
    return 2.0 * (seconds(time_ns) > 1.21)


def both_arms(force=lambda s: 0.0):
    """The right arm has a forward controller, and lags it, so its commands are the only truth."""
    topics, frames = ramp(3.0), range(T0, T0 + 3000 * MS, PERIOD)
    samples = range(T0, T0 + 3000 * MS, 10 * MS)
    return topics | {
        "right joints": [
            standard.joint_state("/right/joints", t, "hzyx", [0, *0.98 * right_at(t)[::-1]])
            for t in samples
        ],
        "right force": [
            standard.wrench("/right/force", t, "", [30 + force(seconds(t)), 0, 0, 0, 0, 0])
            for t in samples
        ],
        "right": [standard.float_array("/right/command", t, right_at(t + PERIOD)) for t in frames],
        "right grip": [
            standard.float_array("/right/grip", t, [right_grip_at(t + PERIOD)]) for t in frames
        ],
    }


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write(tmp_path_factory.mktemp("bags") / "bag", both_arms())


class Oracle(Policy):
    """Knows both formulas. `error` is added to z, and the right gripper may never close."""

    contract = contract()

    def __init__(self, error=lambda seconds: 0.0, grips=True):
        self._error, self._grips = error, grips

    def predict(self, observation):
        rows = []
        for due in observation.stamp_ns + PERIOD * np.arange(1, 9):
            (a, b), (x, y, z) = arm_at(due), right_at(due)
            z += self._error(seconds(observation.stamp_ns))
            rows.append(
                [b, a, 1 - grip_at(due) / OPEN, z, x, y, self._grips * right_grip_at(due) / 2]
            )
        return np.array(rows)


def test_eval_scores_both_arms_and_both_grippers(bag):
    def score(policy):
        return figures([evaluate_bag(bag, policy, CONFIG, Conditions())], CONFIG)

    perfect = score(Oracle())
    assert tuple(perfect.joints) == CONFIG.joints
    assert [errors.mae for errors in perfect.joints.values()] == approx([0] * 7, abs=1e-9)
    assert (perfect.gripper_changes, perfect.gripper_missed, perfect.stops) == (2, 0, 0)
    assert perfect.command_mae < 0.01

    faulty = score(Oracle(lambda _: -0.01, grips=False))
    assert (faulty.joints["z"].mae, faulty.mae) == approx((0.01, 0.01 / 5))
    assert (faulty.gripper_changes, faulty.gripper_missed) == (2, 1)


def test_eval_places_the_second_arms_limits_and_force_stops(tmp_path):
    bag = write(tmp_path / "bag", both_arms(lambda s: 25.0 * (abs(s - 1.5) < 0.005)))
    result = evaluate_bag(bag, Oracle(lambda s: 0.1 * (2.3 < s < 2.35)), CONFIG, Conditions())
    run = figures([result], CONFIG)
    stop, limited = run.bags[0].events
    assert (stop.time_s, run.force_stops, np.nanmax(result.trace.force_n)) == (1.5, 1, 25)
    assert limited.text.startswith("limited: velocity")
    assert limited.text.endswith("of z")
    report = tmp_path / "report.html"
    write_report(report, [Evaluation("oracle", [result], [])], [run], CONFIG, Conditions(), [])
    assert limited.text in report.read_text()


def test_eval_goes_on_without_the_second_force(tmp_path):
    topics = both_arms()
    del topics["right force"]
    result = evaluate_bag(write(tmp_path / "bag", topics), Oracle(), CONFIG, Conditions())
    assert result.warnings == ["no message on /right/force, so second_force is not checked"]


def test_export_gives_each_joint_in_its_drivers_units(bag, tmp_path):
    export([bag], CONFIG, tmp_path / "out")
    rows = parquet.read_table(sorted((tmp_path / "out/data").glob("*/*.parquet"))).to_pydict()
    due_ns = T0 + 600 * MS + PERIOD * np.arange(1, len(rows["action"]) + 1)
    expected = [[*arm_at(t), grip_at(t), *right_at(t), right_grip_at(t)] for t in due_ns]
    np.testing.assert_allclose(rows["action"], expected, atol=1e-6)
    features = json.loads((tmp_path / "out/meta/info.json").read_text())["features"]
    assert features["action"]["names"] == list("abgxyzh")
    CONFIG.bind(Contract.load(tmp_path / "out/meta"))


def test_a_checkpoint_trained_on_two_arms_moves_both(bag, tmp_path):
    config = make_config(**SECOND, **{"sampling.frame_rate_hz": 25})
    train(bag, tmp_path / "out", config, steps=30, image_size=(12, 8), cache_dir=tmp_path / "cache")
    policy = load_policy("compact", tmp_path / "out")
    assert policy.contract.action.second_arm == SecondArm(joints=("x", "y", "z"), gripper=CLOSURE)
    run = figures([evaluate_bag(bag, policy, config, Conditions())], config)
    assert all(run.joints[name].mae < run.joints[name].hold_still_mae / 2 for name in "abyz")


def test_a_recording_waits_for_the_second_force_and_keeps_the_second_grip():
    class Spool:
        def begin(self, take, opening):
            self.opening = opening

        def write(self, take, message):
            pass

    cutter = Cutter(CONFIG, spool := Spool(), print, manual=True)
    cutter.add(grip := standard.float_array("/right/grip", T0, [2.0]))
    inputs = ["/lead", "/side", "/joints", "/right/joints", "/force"]
    for topics, start_ns in ((inputs, T0), ([*inputs, "/right/force"], T0 + 5000 * MS)):
        assert not cutter.ready
        for now_ns in range(start_ns, start_ns + 5000 * MS, 100 * MS):
            for topic in topics:
                cutter.add(standard.wrench(topic, now_ns, "", [0] * 6))
    assert cutter.ready
    cutter.add(standard.string("/vla/state", now_ns, "running"))
    assert grip.data in [m.data for m in spool.opening if m.topic == grip.topic]


def config_file(folder, parameters):
    (folder / "robot.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
    return str(folder / "robot.yaml")


def test_a_replay_plays_the_inputs_of_both_arms_and_no_command(bag, tmp_path):
    inputs = {"/lead", "/side", "/joints", "/force", "/right/joints", "/right/force"}
    with open_bag(bag) as opened:
        assert set(playable_topics(CONFIG, opened)) == {*inputs, "/vla/instruction"}
    path = config_file(tmp_path, CONFIG.model_dump(mode="json", exclude_defaults=True))
    commands = describe_replay(path, {}, bag, rosbag2=True).nodes.commands
    play = commands["rosbag2_player"]
    assert set(play[play.index("--topics") + 1 :]) == {*inputs, "/vla/instruction"}
    assert "dry_run:=true" in commands["motion_node"]


@pytest.mark.live
def test_a_replay_refuses_any_sign_of_the_second_arm():
    with probing(claim_domain()) as probe:
        for topic in ("/right/command", "/right/grip", "/right/force"):
            refuse_drivers(probe.node, CONFIG, players=0)
            publisher = probe.node.create_publisher(Float64MultiArray, topic, 1)
            probe.wait_for(lambda topic=topic: probe.node.count_publishers(topic))
            with pytest.raises(VlaRosError, match=f"publishes {topic}"):
                refuse_drivers(probe.node, CONFIG, players=0)
            probe.node.destroy_publisher(publisher)
            probe.wait_for(lambda topic=topic: not probe.node.count_publishers(topic))

        hand = {"joint": "h", "action": "/right/hand", "open": 0.0, "closed": 2.0}
        feedback = "/right/hand/_action/feedback"  # which only an action's server publishes
        probe.node.create_publisher(Float64MultiArray, feedback, 1)
        probe.wait_for(lambda: probe.node.count_publishers(feedback))
        with pytest.raises(VlaRosError, match="serves /right/hand"):
            refuse_drivers(probe.node, make_config(**SECOND | {"second_gripper": hand}), players=0)


LEFT, RIGHT = ([f"{side}_{n}" for n in range(6)] for side in ("left", "right"))
ALOHA_CAMERAS = ("scene", "left_wrist", "right_wrist")
ALOHA = {
    "cameras": {name: {"topic": f"/{name}", "stale_s": 10.0} for name in ALOHA_CAMERAS},
    "joint_states": {"both": {"topic": "/joints", "stale_s": 10.0}},
    "arm": {"joints": LEFT, "command_topic": "/left", **LIMITS},
    "gripper": {"joint": "g", "command_topic": "/left_grip", "open": 0.058, "closed": 0.018},
    "second_arm": {"joints": RIGHT, "command_topic": "/right", **LIMITS},
    "second_gripper": {"joint": "h", "command_topic": "/right_grip", "open": 0.0, "closed": 0.8},
    "motion": {"max_observation_age_s": 30.0, "heartbeat_timeout_s": 5.0, "max_hold_s": 100.0},
    "policy": "openvla-oft",
    "preset": "aloha",
    "instruction": "fold the shirt",
}


def test_aloha_is_fed_its_own_layout_with_grippers_from_closed_to_open():
    config = parse_config(ALOHA, "test")
    bound = config.bind(PRESETS["aloha"].contract)
    assert bound.state_joints == (*LEFT, "g", *RIGHT, "h")
    assert (bound.action.dimensions, state_width(bound)) == (14, 14)
    observation = seen([*range(6), 0.058, *range(6, 12), 0.6])
    given_state = ActionSpace(bound, config).observe(observation).state
    assert given_state[0] == approx([*range(6), 1, *range(6, 12), 0.25])
    assert observation.state[0, 6] == 0.058


@pytest.mark.live
def test_the_aloha_checkpoint_drives_two_arms_through_the_nodes(vectors, tmp_path):
    # Whatever the random weights say, these statistics give each column a value of its own.
    left, right = np.linspace(0.02, 0.12, 6), np.linspace(-0.02, -0.12, 6)
    columns = np.array([*left, 0.25, *right, 0.875])
    checkpoint = Case(vectors, "oft_film_aloha").copy(tmp_path / "checkpoint")
    statistics = json.loads((checkpoint / "dataset_statistics.json").read_text())
    bounds = {"min": (columns - 1e-5).tolist(), "max": (columns + 1e-5).tolist()}
    statistics["aloha_synthetic"]["action"] |= bounds
    (checkpoint / "dataset_statistics.json").write_text(json.dumps(statistics))
    expected = dict(zip([*LEFT, *RIGHT], [*left, *right], strict=True)) | {"g": 0.028, "h": 0.1}

    settings = {"config": config_file(tmp_path, ALOHA), "checkpoint": str(checkpoint)}
    nodes = {
        n: node_command(sys.executable, n, [], settings) for n in ("policy_node", "motion_node")
    }
    domain = claim_domain()
    description = Description(nodes, isolated(node_environment(), domain), domain)
    with running(description) as processes, probing(domain) as probe:
        node, commanded = probe.node, {}
        positions = dict.fromkeys(np.random.default_rng(0).permutation([*expected]).tolist(), 0.0)
        joints = node.create_publisher(JointState, "/joints", 10)
        cameras = [node.create_publisher(Image, f"/{name}", 10) for name in ALOHA_CAMERAS]

        def publish():
            now_ns, pixels = time.time_ns(), np.zeros((8, 8, 3), np.uint8)
            joints.publish(standard.joint_state("", now_ns, positions, [*positions.values()]).data)
            for camera in cameras:
                camera.publish(standard.rgb_image("", now_ns, "", pixels).data)

        def follow(topic, moved, values):
            commanded[topic] = list(moved)
            positions.update(zip(moved, values, strict=True))

        node.create_timer(0.04, publish)
        for side, finger in (("/left", "g"), ("/right", "h")):
            node.create_subscription(
                JointTrajectory,
                side,
                lambda m, t=side: follow(t, m.joint_names, m.points[-1].positions),
                10,
            )
            node.create_subscription(
                Float64MultiArray, f"{side}_grip", lambda m, j=finger: follow(j, [j], m.data), 10
            )
        probe.wait_for(lambda: any_finished(processes) or probe.call(names.START).success)
        probe.wait_for(lambda: positions == approx(expected, abs=0.004) or "fault" in probe.state)
        assert positions == approx(expected, abs=0.004), probe.state
        assert (commanded["/left"], commanded["/right"]) == (LEFT, RIGHT)
