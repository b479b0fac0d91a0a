"""A second force and `sensors.NAME`, from bags to a policy, a server and an export."""

import json
import re
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from mcap.writer import Writer
from pyarrow import parquet
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from typer.testing import CliRunner

from vla_ros import Contract, FrameSkipDataset, load_policy
from vla_ros.cli import app
from vla_ros.config import parse_config
from vla_ros.doctor import report
from vla_ros.doctor.examination import Examination
from vla_ros.errors import ConfigError, InputError, RecordingError
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.inference.scheduler import Scheduler
from vla_ros.messages.inputs import timeline_inputs
from vla_ros.nodes.replay.checks import playable_topics
from vla_ros.policies.remote.requests import read_request, write_request
from vla_ros.recordings.bags import open_bag
from vla_ros.timeline import Timeline
from vla_ros.training.export import export
from vla_ros.training.loader.samples import read_samples
from vla_ros.training.trainer.learner import Learner
from vla_ros.training.trainer.train import train

from support import sensed
from support.recorded import write
from support.streams import MS, T0, assert_same

approx = pytest.approx
MEAN, LAST = 0, 4


def robot(**sensors):
    return parse_config(sensed.ROBOT | {"sensors": sensors}, "test")


EFFORTS = sensed.ROBOT["sensors"]["efforts"]
CONFIG = robot(efforts=EFFORTS, **sensed.PAD)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write(tmp_path_factory.mktemp("bags") / "bag", sensed.demonstration())


@pytest.fixture(scope="module")
def dataset(bag):
    return FrameSkipDataset(bag, CONFIG, image_size=8, cache_dir=bag.parent / "cache")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return sensed.trained(tmp_path_factory.mktemp("run"), robot(efforts=EFFORTS), steps=150)


def at(dataset, time_ns):
    return next(sample for sample in dataset if sample["stamp_ns"] == time_ns)


def test_a_sample_has_each_force_tared_efforts_by_name_and_a_pad_by_arrival(dataset):
    sample, (left, right, effort) = at(dataset, T0 + 2400 * MS), sensed.loads(T0 + 2400 * MS)
    sensors = {name: slots[-1].numpy() for name, slots in sample["sensors"].items()}
    assert (sample["force"][-1, MEAN, 0], sensors["second_force"][MEAN, 0]) == approx((left, right))
    assert sensors["efforts"][MEAN] == approx([sensed.EFFORT_BIAS_NM + effort, 2, 3], abs=0.05)
    # The window is five frames: the twenty samples from 2.21 s to 2.4 s.
    assert sensors["pad"][:, 1] == approx([2.305, np.arange(20).std() / 100, 2.21, 2.4, 2.4])
    assert [sensor.columns for sensor in dataset.contract.sensors[1:]] == [
        ("a", "b", "x"),
        ("data.0", "data.1", "data.2"),
    ]
    assert min(dataset.contract.statistics["sensors.pad"].scale) > 0


def test_each_stream_moves_the_joint_that_followed_it_in_training(checkpoint, bag):
    policy, config = load_policy("compact", checkpoint, device="cpu"), robot(efforts=EFFORTS)
    seen = list(read_samples(bag, policy.contract, config))[20].observation
    for name, joint in {"force": 0, "efforts": 1, "second_force": 2}.items():
        pushed = [seen.all_sensors[name].copy() for _ in range(2)]
        for summary, load in zip(pushed, (-2, 2), strict=True):
            summary[:, [0, 2, 3, 4], 0] = load + sensed.EFFORT_BIAS_NM * (name == "efforts")
        low, high = (policy.predict(seen.with_sensors({name: each}))[0] for each in pushed)
        share = (high - low) / (4 * sensed.RAD_PER_UNIT)
        assert share[joint] > 0.5, name
        assert np.abs(np.delete(share, joint)).max() < 0.3, name
    with pytest.raises(InputError, match=r"trained on second_force.*has none"):
        policy.predict(replace(seen, sensors={}))
    influence = evaluate_bag(bag, policy, config, Conditions()).decisions.influence
    assert {"force", "second_force", "sensor efforts"} <= influence.keys()


def test_predict_wants_a_reading_of_each_sensor(checkpoint, tmp_path):
    PIL.Image.new("RGB", (8, 8)).save(tmp_path / "view.png")
    words = ["predict", "--image", tmp_path / "view.png", "--instruction", "follow", "--json"]
    words += ["--state=0,0,0", "--checkpoint", checkpoint, "--device", "cpu"]

    def run(*more):
        return CliRunner().invoke(app, [*map(str, words), *more])

    refused = run()
    assert "--sensor efforts=" in refused.output + str(refused.exception)
    low, high = (json.loads(run("--sensor", f"efforts={e},2,3").stdout) for e in (10, 14))
    assert high["actions"][0][1] > low["actions"][0][1]


def test_a_request_carries_every_sensor_and_none_is_taken_for_zero(dataset, bag):
    contract = dataset.contract
    seen = next(read_samples(bag, contract, CONFIG)).observation
    request = write_request(seen, seen.images)
    assert_same(read_request(request, contract, 1 << 20), seen)
    for change, words in (
        ({"sensors": None}, "no 'sensors.second_force'"),
        ({"force": None}, "no 'force'"),
        ({"sensors": seen.sensors | {"pad": np.zeros((5, 2))}}, "'sensors.pad' has the shape"),
        ({"sensors": seen.sensors | {"pad": np.full((5, 3), np.nan)}}, "sensors.pad"),
    ):
        with pytest.raises(InputError, match=words):
            read_request(request | change, contract, 1 << 20)


def spoilt(topic, make):
    """Return the messages in order, with those of one topic replaced from 1.5 s on."""
    topics = sensed.demonstration()
    made = (m if m.time_ns < T0 + 1500 * MS else make(m.time_ns) for m in topics[topic])
    return topics | {topic: list(filter(None, made))}


FAULTS = {
    "stale pad": ("/pad", lambda t: None, r"sensors.pad on /pad (is stale|stopped)"),
    "stale force": ("/right_force", lambda t: None, "/right_force (is stale|stopped)"),
    "nan": ("/pad", lambda t: sensed.pad(t, [1, np.nan, 3]), "sensors.pad on /pad.*not finite"),
    "width": ("/pad", lambda t: sensed.pad(t, [1, 2]), "sensors.pad on /pad.*2 values, and 3"),
    "no efforts": (
        "/joints",
        lambda t: sensed.joint_efforts(t, {}, "abx"),
        "sensors.efforts on /joints.*3 joint names, but 0 in 'effort'",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_stream_is_named_to_motion_and_by_doctor_and_gives_no_observation(
    fault, dataset, tmp_path
):
    *spoiling, words = FAULTS[fault]
    timeline, exam = Timeline(dataset.contract, CONFIG), Examination(CONFIG, dataset.contract)
    scheduler, inputs, stamps_ns = Scheduler(timeline, CONFIG), timeline_inputs(timeline), []
    with open_bag(write(tmp_path / "bag", spoilt(*spoiling))) as bag:
        for message in bag.messages(inputs):
            inputs[message.topic][message.type](message.data, message.time_ns)
            stamps_ns += [snapshot.stamp_ns for snapshot in timeline.advance(message.time_ns)]
        around = report.read_bag(bag, exam)
    assert T0 + 1400 * MS < max(stamps_ns) < T0 + 1750 * MS
    findings = report.diagnose(exam, report.Finding("checkpoint", "None."), around).findings
    for text in (scheduler.heartbeat(bag.end_ns).problem, " ".join(f.text for f in findings)):
        assert re.search(words, text)


def test_doctor_finds_nothing_wrong_with_sound_sensors(bag):
    exam = Examination(CONFIG, None)
    with open_bag(bag) as opened:
        around = report.read_bag(opened, exam)
    found = report.diagnose(exam, none := report.Finding("checkpoint", "None."), around)
    assert [finding for finding in found.findings if not finding.note] == [none]
    assert {"sensors.pad", "sensors.efforts"} <= {stream["key"] for stream in found.streams}


def test_an_export_has_every_sensor_and_trains_as_its_bag_does(bag, dataset, tmp_path):
    export([bag], CONFIG, out := tmp_path / "out")
    rows = parquet.read_table(next((out / "data").glob("*/*.parquet"))).to_pydict()
    names = json.loads((out / "meta/info.json").read_text())["features"]["observation.sensors.pad"]
    assert rows["observation.sensors.pad"][45][names["names"].index("pad.last.data.1")] == approx(
        2.4
    )
    for config in (CONFIG, None):
        read = FrameSkipDataset(out, config, image_size=8, decision_skip=1, cache_dir=tmp_path)
        assert read.contract.sensors == dataset.contract.sensors
        for name, slots in at(dataset, T0 + 2400 * MS)["sensors"].items():
            np.testing.assert_array_equal(read[45]["sensors"][name], slots)
    both = FrameSkipDataset([bag, out], CONFIG, image_size=8, cache_dir=tmp_path)
    assert len(both.episodes) == 2


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"sensors": ["pad"]}, ["force", "pad"]),
        ({"sensors": ["force"]}, ["force"]),
        ({"force": "none"}, ["efforts", "pad"]),
    ],
)
def test_sensors_can_be_chosen_and_only_they_make_a_contract_newer(bag, options, names, tmp_path):
    chosen = FrameSkipDataset(bag, CONFIG, image_size=8, jitter=1, cache_dir=tmp_path, **options)
    assert [sensor.name for sensor in chosen.contract.all_sensors] == names
    assert list(chosen[10]["sensors"]) == [name for name in names if name != "force"]
    chosen.contract.save(tmp_path)
    stored = json.loads((tmp_path / "contract.json").read_text())
    assert (stored["version"], "sensors" in stored) == ((1, False) if len(names) < 2 else (2, True))
    assert Contract.load(tmp_path) == chosen.contract


@pytest.mark.parametrize(
    ("sensor", "words"),
    [
        ({"topic": "/pads"}, "no message on it. Did you mean '/pad'"),
        ({"topic": "/joints", "field": "efort"}, "no numbers at 'efort'. Did you mean 'effort'"),
        ({"topic": "/joints", "field": "name"}, "no numbers at 'name'"),
        ({"topic": "/joints", "field": "velocity"}, "'velocity' is empty"),
        ({"topic": "/pad", "joints": ["a"]}, "'joints' is for a JointState"),
        (EFFORTS | {"joints": ["a", "elbow"]}, "has no joint 'elbow'"),
    ],
)
def test_a_sensor_that_the_bags_cannot_give_is_refused(bag, sensor, words, tmp_path):
    with pytest.raises(RecordingError, match=words):
        FrameSkipDataset(bag, robot(touch=sensor), cache_dir=tmp_path)


def test_a_config_must_have_the_sensors_that_a_checkpoint_reads(dataset):
    with pytest.raises(ConfigError, match=r"has no sensors\.pad section"):
        robot(efforts=EFFORTS).bind(dataset.contract)
    with pytest.raises(ConfigError, match="joints is a, but the checkpoint reads a, b, x"):
        robot(efforts=EFFORTS | {"joints": ["a"]}, **sensed.PAD).bind(dataset.contract)
    with pytest.raises(ConfigError, match="name of an arm's force sensor"):
        robot(second_force=EFFORTS)


def test_a_part_of_a_wrench_is_a_sensor_on_the_forces_own_topic(bag, tmp_path):
    config = robot(raw={"topic": "/left_force", "field": "wrench.force"})
    sample = at(FrameSkipDataset(bag, config, image_size=8, cache_dir=tmp_path), T0 + 2400 * MS)
    load = sensed.loads(T0 + 2400 * MS)[0]
    assert sample["sensors"]["raw"][-1, LAST, 0] == approx(sensed.LEFT_BIAS_N + load)
    assert sample["force"][-1, LAST, 0] == approx(load)


def test_a_type_that_is_not_installed_is_read_by_the_bags_own_definition(bag, tmp_path):
    kind = "skin_msgs/msg/Patch"
    text = "string label\nskin_msgs/Taxel[] taxels\n" + "=" * 80
    text += "\nMSG: skin_msgs/Taxel\nuint8 id\nint16 pressure\n"
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(text, kind))
    taxels = [store.types["skin_msgs/msg/Taxel"](n, -100 * n) for n in (1, 2)]
    data = bytes(store.serialize_cdr(store.types[kind]("palm", taxels), kind))
    with open_bag(bag) as opened, (tmp_path / "skin.mcap").open("wb") as file:
        (writer := Writer(file)).start("ros2")
        channels = {}
        for topic, type_name, definition in [
            *((each.name, each.type, "") for each in opened.topics),
            ("/skin", kind, text),
        ]:
            schema = writer.register_schema(type_name, "ros2msg", definition.encode())
            channels[topic] = writer.register_channel(topic, "cdr", schema)
        for m in opened.messages():
            topic, payload = ("/skin", data) if m.topic == "/pad" else (m.topic, m.data)
            writer.add_message(channels[topic], m.time_ns, payload, m.time_ns)
        writer.finish()
    config = robot(skin={"topic": "/skin", "field": "taxels.pressure"})
    read = FrameSkipDataset(tmp_path / "skin.mcap", config, image_size=8, cache_dir=tmp_path / "c")
    assert read[9]["sensors"]["skin"][-1, LAST].tolist() == [-100, -200]


def test_a_replay_plays_the_sensors(bag):
    with open_bag(bag) as opened:
        assert playable_topics(CONFIG, opened)["/pad"] == sensed.FLOAT32_ARRAY


def test_a_run_that_began_without_sensors_goes_on_without(bag, tmp_path, monkeypatch, caplog):
    run = {"steps": 4, "batch_size": 4, "image_size": 8, "save_every": 2, "cache_dir": tmp_path}
    unaware = parse_config(
        {k: v for k, v in sensed.ROBOT.items() if k not in ("second_force", "sensors")}, "test"
    )
    learn, steps = Learner.learn, []

    def learn_thrice(self, batch):
        if len(steps) == 3:
            raise KeyboardInterrupt
        steps.append(learn(self, batch))

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn", learn_thrice)
        with pytest.raises(KeyboardInterrupt):
            train(bag, tmp_path / "run", unaware, **run)
    train(bag, tmp_path / "run", CONFIG, **run)
    assert Contract.load(tmp_path / "run").sensors == ()
    assert "began without second_force, efforts, pad" in caplog.text
