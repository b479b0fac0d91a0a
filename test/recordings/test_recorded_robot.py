"""A bag gives the same results in any namespace, and on simulated time at any pace."""

import json
import shutil
import struct
from dataclasses import replace

import numpy as np
import pytest
from conftest import shared
from hypothesis import given, strategies
from typer.testing import CliRunner

from vla_ros import FrameSkipDataset
from vla_ros.cli import app
from vla_ros.config import load_config, parse_config
from vla_ros.config.namespaces import likeliest_namespaces, moved_to
from vla_ros.errors import RecordingError
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.messages import standard
from vla_ros.messages.standard import Message
from vla_ros.parameter_file import shipped_configs
from vla_ros.recordings.bags import open_bag
from vla_ros.recordings.recorded_robot import open_recorded_robot
from vla_ros.recordings.simulated_time import CLOCK_TYPE, SimulatedClock
from vla_ros.schema import differences
from vla_ros.training.export import export

from support.recorded import OUTCOME, Oracle, ramp, write
from support.streams import MS, T0, make_config
from support.two_arms import config_file

ABSOLUTE = make_config().model_dump(mode="json", exclude_defaults=True)
WALL_NS = T0 + 10**17


def with_topics(tree, rename):
    if not isinstance(tree, dict):
        return tree
    return {
        k: rename(v) if k.endswith("topic") else with_topics(v, rename) for k, v in tree.items()
    }


RELATIVE = with_topics(ABSOLUTE, lambda topic: topic[1:])
CONFIG = parse_config(RELATIVE, "test")


def robot(namespace="", instruction="go"):
    topics = ramp(instruction=instruction)
    topics["outcome"] = [standard.string(OUTCOME, T0 + 3900 * MS, "success")]
    return {
        namespace + key: [replace(m, topic=namespace + m.topic) for m in messages]
        for key, messages in topics.items()
    }


def clock(log_ns, time_ns):
    return Message("/clock", CLOCK_TYPE, log_ns, struct.pack("<xBxxiI", 1, *divmod(time_ns, 10**9)))


def logged_by_the_wall(topics, pace, clock_period_ns=10 * MS):
    """Return the topics as plain `ros2 bag record` keeps a simulator's."""
    ticks = {"clock": [clock(now, now) for now in range(T0, T0 + 4001 * MS, clock_period_ns)]}
    return {
        key: [replace(m, time_ns=WALL_NS + round((m.time_ns - T0) / pace)) for m in messages]
        for key, messages in (ticks | topics).items()
    }


def scored(bag, config=CONFIG):
    result = evaluate_bag(bag, Oracle(), config, Conditions())
    decisions = result.decisions
    recorded = decisions.recorded[:-5].round(6).tolist()  # the last ones reach past the bag's end
    return result.instruction, decisions.stamp_ns.tolist(), recorded


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return scored(write(tmp_path_factory.mktemp("plain") / "bag", robot()))


@pytest.mark.parametrize("namespace", ["/left", "/cell/left"])
def test_eval_finds_the_namespace_that_a_bag_was_recorded_in(namespace, plain, tmp_path):
    bag = write(tmp_path / "bag", robot(namespace))
    assert scored(bag) == plain
    spelt_out = with_topics(ABSOLUTE, lambda topic: namespace + topic)
    assert scored(bag, parse_config(spelt_out, "test")) == plain


def test_of_two_robots_in_a_bag_one_must_be_named(plain, tmp_path):
    bag = write(tmp_path / "bag", robot("/left") | robot("/right", "other"))
    with pytest.raises(RecordingError, match=r"in each of /left and /right\. Give one"):
        scored(bag)
    assert scored(bag, parse_config(RELATIVE, "test", "left")) == plain
    assert scored(bag, parse_config(RELATIVE, "test", "right"))[0] == "other"
    right = parse_config(with_topics(ABSOLUTE, lambda topic: "/right" + topic), "test")
    assert scored(bag, right)[0] == "other"


def test_another_robots_episodes_are_not_taken_for_ones_own(tmp_path):
    own = {key: messages for key, messages in robot().items() if "/vla/" not in messages[0].topic}
    bag = write(tmp_path / "bag", own | robot("/right", "other"))
    for config in (CONFIG, make_config()):
        with open_recorded_robot(bag, config) as (_, found):
            assert found.namespace == "/"


def test_one_topic_under_a_drivers_name_is_no_namespace():
    assert likeliest_namespaces(load_config("fr3"), ["/franka_gripper/joint_states"]) == ["/"]


@pytest.mark.parametrize("name", sorted(shipped_configs().keys() - {"senna_vehicle"}))
def test_a_config_that_is_moved_is_the_one_that_is_loaded_there(name):
    moved, loaded = moved_to(load_config(name), "/a/b"), load_config(name, namespace="a/b")
    assert not list(differences(moved.model_dump(), loaded.model_dump()))
    assert moved.full_name("vla/state") == "/a/b/vla/state"


def test_bags_of_several_namespaces_train_and_export_together(tmp_path):
    bags = [write(tmp_path / n, robot(f"/{n}", f"go {n}")) for n in ("left", "right")]
    dataset = FrameSkipDataset(bags, CONFIG, image_size=8, cache_dir=tmp_path / "cache")
    half = len(dataset) // 2
    assert (dataset[0]["instruction"], dataset[half]["instruction"]) == ("go left", "go right")
    np.testing.assert_array_equal(dataset[5]["actions"], dataset[half + 5]["actions"])
    result = export(bags, CONFIG, tmp_path / "out")
    assert (result.fps, result.outcomes) == (25, {"success": 2})


def test_each_verb_takes_a_namespace(tmp_path):
    bag = write(tmp_path / "bag", robot("/left") | robot("/right"))
    common = [str(bag), "--config", str(config_file(tmp_path, RELATIVE)), "--json"]
    for verb in (["export", "--out", str(tmp_path / "out")], ["advise"], ["doctor"]):
        refused = CliRunner().invoke(app, [*verb, *common])
        assert "Give one as --namespace" in refused.output + str(refused.exception)
        figures = json.loads(CliRunner().invoke(app, [*verb, *common, "--namespace=left"]).stdout)
        assert figures.get("episodes") == 1 or figures["streams"][0]["topic"] == "/left/lead"


@pytest.mark.parametrize(("pace", "clock_period_ns"), [(0.5, 10 * MS), (4, 100 * MS)])
def test_a_simulators_bag_is_read_by_its_clock(pace, clock_period_ns, plain, tmp_path):
    bag = write(tmp_path / "bag", logged_by_the_wall(robot("/left"), pace, clock_period_ns))
    assert scored(bag) == plain


def test_a_real_robot_beside_a_simulator_keeps_the_walls_time(plain, tmp_path):
    ticks = [clock(now, (now - T0) // 2) for now in range(T0, T0 + 4000 * MS, 10 * MS)]
    assert scored(write(tmp_path / "bag", robot() | {"clock": ticks})) == plain


def test_a_bag_in_which_the_simulator_was_reset_is_refused_but_can_be_inspected(tmp_path):
    topics = logged_by_the_wall(robot(), 0.5)
    topics["clock"].append(clock(WALL_NS + 9000 * MS, T0))
    bag = write(tmp_path / "bag", topics)
    with pytest.raises(RecordingError, match=r"goes back 9\.0 s after its start"):
        scored(bag)
    with open_bag(bag) as opened:
        assert "read by its log times" in opened.warnings[0]


def test_the_field_bag_exports_at_its_cameras_rate(tmp_path):
    bag = shutil.copy(shared("field") / "sim-time-bag/episode.mcap", tmp_path)
    draft = str(tmp_path / "robot.yaml")
    CliRunner().invoke(app, ["inspect", bag, "--draft-config", draft])
    words = ["export", bag, "--config", draft, "--out", str(tmp_path / "out"), "--json"]
    figures = json.loads(CliRunner().invoke(app, words).stdout)
    assert (figures["frames"], figures["fps"]) == (59, 15)


steps = strategies.tuples(strategies.integers(0, 50 * MS), strategies.integers(0, 50 * MS))


@given(strategies.lists(steps, min_size=1, max_size=30))
def test_simulated_time_never_goes_back_nor_beyond_the_clocks_readings(steps):
    readings = np.cumsum(steps, axis=0).tolist()
    simulated = SimulatedClock(clock(WALL_NS + log_ns, time_ns) for log_ns, time_ns in readings)
    times_ns = [simulated.at(WALL_NS + log_ns) for log_ns in range(-MS, 1600 * MS, 7 * MS)]
    assert times_ns == sorted(times_ns)
    assert readings[0][1] == times_ns[0] <= times_ns[-1] <= readings[-1][1]
