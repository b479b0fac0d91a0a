"""A bag of two arms, through eval, export, training, recording and replay."""

import json

import numpy as np
import pytest
from pyarrow import parquet

from vla_ros import Policy, load_policy
from vla_ros.contract import Contract, SecondArm
from vla_ros.evaluation.batch import Evaluation
from vla_ros.evaluation.metrics import figures
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.evaluation.report.page import write_report
from vla_ros.launching.replay import describe_replay
from vla_ros.messages import standard
from vla_ros.nodes.replay.checks import playable_topics
from vla_ros.recordings.bags import open_bag
from vla_ros.recordings.recorder.episode_splitter import EpisodeSplitter
from vla_ros.training.export import export
from vla_ros.training.trainer.train import train

from support.recorded import OPEN, arm_at, grip_at, ramp, write
from support.streams import MS, PERIOD, T0, make_config, seconds
from support.two_arms import (
    CLOSURE,
    CONFIG,
    SECOND,
    config_file,
    contract,
)

approx = pytest.approx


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

    splitter = EpisodeSplitter(CONFIG, spool := Spool(), print, manual=True)
    splitter.add(grip := standard.float_array("/right/grip", T0, [2.0]))
    inputs = ["/lead", "/side", "/joints", "/right/joints", "/force"]
    for topics, start_ns in ((inputs, T0), ([*inputs, "/right/force"], T0 + 5000 * MS)):
        assert not splitter.ready
        for now_ns in range(start_ns, start_ns + 5000 * MS, 100 * MS):
            for topic in topics:
                splitter.add(standard.wrench(topic, now_ns, "", [0] * 6))
    assert splitter.ready
    splitter.add(standard.string("/vla/state", now_ns, "running"))
    assert grip.data in [m.data for m in spool.opening if m.topic == grip.topic]


def test_a_replay_plays_the_inputs_of_both_arms_and_no_command(bag, tmp_path):
    inputs = {"/lead", "/side", "/joints", "/force", "/right/joints", "/right/force"}
    with open_bag(bag) as opened:
        assert set(playable_topics(CONFIG, opened)) == {*inputs, "/vla/instruction"}
    path = config_file(tmp_path, CONFIG.model_dump(mode="json", exclude_defaults=True))
    commands = describe_replay(path, {}, bag, rosbag2=True).nodes.commands
    play = commands["rosbag2_player"]
    assert set(play[play.index("--topics") + 1 :]) == {*inputs, "/vla/instruction"}
    assert "dry_run:=true" in commands["motion_node"]
