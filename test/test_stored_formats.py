"""Files that users have stored open whole in every later release, and later files are refused."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import yaml
from openpi_client import msgpack_numpy
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from vla_ros import Contract, FrameSkipDataset, VlaRosError, load_policy
from vla_ros.config import load_config
from vla_ros.planner.labelled import read_labelled
from vla_ros.schema import differences
from vla_ros.training.trainer import compact
from vla_ros.training.trainer.learner import Learner
from vla_ros.training.trainer.run_folder import RunFolder
from vla_ros.training.trainer.train import train

from support.kept import (
    BAG,
    FAULT_BAG,
    FIRST,
    KEPT,
    NARROW,
    ROBOT,
    RUN,
    SECOND,
    SENSED_BAG,
    SENSED_ROBOT,
    as_samples,
    bag_contents,
    fixed_observation,
    sensed_observation,
)
from support.peers import PATIENCE_S, greeted, remote, scripted, served

EXPECTED = json.loads((FIRST / "expected.json").read_text())
EXPECTED_SECOND = json.loads((SECOND / "expected.json").read_text())
EVERY_KEY = FIRST / "config/every_key.yaml"
NEWER = "has version 9, but this release reads only up to [1-8]. Upgrade vla_ros"


def labelled(path):
    return read_labelled(path, load_config(EVERY_KEY).planner, {"instruction": "sort"})


def short(path):
    return str(path.relative_to(KEPT))


@pytest.mark.parametrize("path", sorted(KEPT.rglob("contract.json")), ids=short)
def test_a_contract_keeps_every_value(path):
    stored, read = json.loads(path.read_text()), Contract.load(path).model_dump(mode="json")
    for document in (stored, read):  # so that a later release may add a key to each entry, too
        for key in ("cameras", "sensors"):
            document[key] = dict(enumerate(document.get(key, ())))
    assert not [change for change in differences(stored, read) if change[1] is not None]


def test_a_contract_keeps_its_meaning():
    contract = Contract.load(FIRST / "contract")
    assert (contract.history_span_ns, contract.decision_period_ns) == (160_000_000, 160_000_000)
    assert (contract.step_period_ns, contract.frame_tolerance_ns) == (200_000_000, 60_000_000)
    assert (contract.force_window_ns, contract.action.dimensions) == (300_000_000, 14)


def test_a_contract_without_sensors_is_still_written_as_version_1(tmp_path):
    Contract.load(FIRST / "checkpoint").save(tmp_path)
    written, stored = (
        json.loads((folder / "contract.json").read_text())
        for folder in (tmp_path, FIRST / "checkpoint")
    )
    assert (written["version"], written.keys()) == (1, stored.keys())


def by_dotted_key(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from by_dotted_key(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def test_a_config_keeps_every_value():
    document = yaml.safe_load(EVERY_KEY.read_text())
    config, stored = load_config(EVERY_KEY), dict(by_dotted_key(document["/**"]["ros__parameters"]))
    for key in ("arm.urdf", "arm.joint_limits", "motion.fault_dir"):
        stored[key] = str(EVERY_KEY.resolve().parent / stored[key])
    stored["cameras.wrist.topic"] = "/wrist/image_raw"  # stored as a relative name
    for key, value in stored.items():
        read = config.model_dump()
        for part in key.split("."):
            read = read[part]
        assert np.all(np.ravel(read) == np.ravel(value)), key
    assert config.arm.max_velocity == (1.0, 1.5), "half of the tighter of the two files' limits"
    assert config.arm.max_jerk == pytest.approx((125, 250))


def test_a_config_keeps_its_sensors_its_clock_and_its_relative_topics():
    config = load_config(SENSED_ROBOT, namespace="/cell")
    assert [(name, stream.topic) for name, stream in config.all_sensors.items()] == [
        ("force", "/cell/left/wrench"),
        ("second_force", "/cell/right/wrench"),
        ("efforts", "/cell/joint_states"),
        ("pad", "/pad"),
    ]
    efforts, pad = config.sensors.values()
    assert (efforts.field, efforts.joints) == ("effort", ("slide", "shoulder"))
    assert (pad.field, pad.stamp, pad.latency_s, pad.stale_s) == ("data", "arrival", 0.02, 0.5)
    assert (config.use_sim_time, config.simulation.real_time_factor) == (True, 0.5)


def test_a_checkpoint_gives_the_same_actions():
    policy = load_policy("compact", FIRST / "checkpoint", device="cpu")
    load_config(ROBOT).bind(policy.contract)
    actions = policy.predict(fixed_observation())
    np.testing.assert_allclose(actions, EXPECTED["prediction"], rtol=0, atol=1e-5)


def assert_sensed_actions(actions):
    # Reversing the columns of any one sensor moves an action by over 1.6e-5.
    np.testing.assert_allclose(actions, EXPECTED_SECOND["prediction"], rtol=0, atol=2e-6)


def test_a_checkpoint_with_sensors_gives_the_same_actions():
    policy = load_policy("compact", SECOND / "checkpoint", device="cpu")
    load_config(SENSED_ROBOT).bind(policy.contract)
    assert_sensed_actions(policy.predict(sensed_observation()))


def test_a_contract_of_version_3_keeps_its_flips_origin_and_clip():
    path = SECOND.with_name("version_3") / "contract.json"
    contract = Contract.load(path)
    assert [camera.flip for camera in contract.cameras] == ["left_right"] * 2
    assert (contract.base_position_m, contract.action.clip) == ((-0.66, 0, 0.912), 1)
    assert contract.model_dump(mode="json") == json.loads(path.read_text())


def test_a_contract_of_version_4_keeps_its_joint_centers():
    path = SECOND.with_name("version_4") / "contract.json"
    contract = Contract.load(path)
    assert (contract.version, contract.joint_centers) == (4, {"elbow": 3.14})
    assert contract.model_dump(mode="json") == json.loads(path.read_text())


def test_a_contract_without_the_fields_of_version_3_is_written_as_it_was():
    path = SECOND / "checkpoint/contract.json"
    assert Contract.load(path).model_dump(mode="json") == json.loads(path.read_text())


def test_our_server_answers_a_kept_request():
    policy = load_policy("compact", SECOND / "checkpoint", device="cpu")
    with served(policy) as server, greeted(server) as connection:
        connection.send((SECOND / "server/request.msgpack").read_bytes())
        assert_sensed_actions(msgpack_numpy.unpackb(connection.recv(PATIENCE_S))["actions"])


def kept_message(name):
    return msgpack_numpy.unpackb((SECOND / f"server/{name}.msgpack").read_bytes())


def test_our_client_asks_a_kept_server_as_it_expects():
    requests = []

    def answer(connection):
        for request in connection:
            requests.append(msgpack_numpy.unpackb(request))
            connection.send(msgpack_numpy.packb({"actions": np.zeros((3, 3))}))

    with scripted(answer, kept_message("metadata")) as address, remote(address) as policy:
        assert policy.contract == Contract.load(SECOND / "checkpoint")
        policy.predict(sensed_observation())
    kept = kept_message("request")
    np.testing.assert_equal({key: requests[0][key] for key in kept}, kept)


@pytest.mark.parametrize("bag", [BAG, FAULT_BAG, SENSED_BAG], ids=short)
def test_a_bag_gives_every_message(bag):
    expected = EXPECTED_SECOND if bag == SENSED_BAG else EXPECTED
    assert bag_contents(bag) == expected["bags"][bag.name]


@pytest.mark.parametrize("path", [BAG, FAULT_BAG, FIRST / "exported"], ids=lambda path: path.name)
def test_a_recording_gives_the_same_samples(path, tmp_path):
    dataset = FrameSkipDataset(path, ROBOT, image_size=16, outcomes="all", cache_dir=tmp_path)
    read = as_samples(dataset)
    kept = EXPECTED["samples"][path.name]
    assert (read["steps"], read["instructions"]) == (kept["steps"], kept["instructions"])
    # Video decoders differ in how they round colours.
    np.testing.assert_allclose(read["brightness"], kept["brightness"], rtol=0, atol=1)
    for key in ("state", "force", "actions"):
        np.testing.assert_allclose(read[key], kept[key], rtol=0, atol=1e-6, err_msg=key)


def window_of(columns, end_s):
    """Return the five features of the samples in (end - 0.5 s, end], which came at 50 Hz."""
    samples = np.array([columns(end_s - 0.02 * age) for age in range(25)])
    return [samples.mean(0), samples.std(0), samples.min(0), samples.max(0), samples[0]]


@pytest.mark.parametrize("path", [SENSED_BAG, SECOND / "exported"], ids=short)
def test_a_recording_gives_each_sensor_as_it_was_published(path, tmp_path):
    """test/kept/README.md has what was published."""
    dataset = FrameSkipDataset(path, SENSED_ROBOT, image_size=16, cache_dir=tmp_path)
    sample = dataset[6]  # at 2.8 s, with its older slot at 2.5 s
    expected = {
        "force": lambda t: [2 * t, 0, 0, 0, 0, 0],
        "second_force": lambda t: [0, 0, 3 * t, 0, 0, 0],  # negated, by its acts_on
        "efforts": lambda t: [3 - t, 12 + t],
        "pad": lambda t: [1, t + 0.02, 3],  # it is taken to be 0.02 s late
    }
    read = {"force": sample["force"], **sample["sensors"]}
    assert list(read) == list(expected)
    for name, columns in expected.items():
        slots = [window_of(columns, 2.5), window_of(columns, 2.8)]
        np.testing.assert_allclose(read[name], slots, rtol=0, atol=1e-5, err_msg=name)
    speeds = [0.1, -0.2, 0.05]
    np.testing.assert_allclose(sample["state"], np.outer([2.5, 2.8], speeds), atol=1e-6)
    np.testing.assert_allclose(sample["actions"], np.outer([0.2, 0.4, 0.6], speeds), atol=1e-6)


def resumed(kept, bag, robot, tmp_path, monkeypatch):
    """Finish a kept run, check its weights against the unbroken one's, and return its folder."""
    out = shutil.copytree(kept / "unfinished_run", tmp_path / "run")
    steps, learn = [], Learner.learn
    # Real widths would make a file of 5 MB. test_public_surface.py pins them.
    monkeypatch.setattr(compact, "Architecture", partial(compact.Architecture, **NARROW))
    monkeypatch.setattr(Learner, "learn", lambda self, one: steps.append(learn(self, one)))
    train(bag, out, robot, cache_dir=tmp_path / "cache", **RUN)
    assert len(steps) == 2
    unbroken = load_file(kept / "checkpoint/model.safetensors")
    finished = load_file(out / "model.safetensors")
    errors = np.concatenate([(finished[name] - unbroken[name]).ravel() for name in unbroken])
    # The two steps move a weight by about 6e-4. This takes the mean, because on another processor
    # a gradient near zero may change its sign, and Adam makes a whole step of that.
    assert np.abs(errors).mean() < 2e-5
    return out


def test_an_unfinished_run_goes_on_from_its_step(tmp_path, monkeypatch):
    out = resumed(FIRST, BAG, ROBOT, tmp_path, monkeypatch)
    stored = Contract.load(FIRST / "checkpoint")
    signed = stored.force.model_copy(update={"acts_on": "robot"})
    assert Contract.load(out) == stored.model_copy(update={"force": signed})


def test_an_unfinished_run_goes_on_with_its_sensors(tmp_path, monkeypatch):
    out = resumed(SECOND, SENSED_BAG, SENSED_ROBOT, tmp_path, monkeypatch)
    assert Contract.load(out) == Contract.load(SECOND / "checkpoint")


def test_a_labelled_set_gives_its_questions_and_answers():
    first, second = labelled(FIRST / "planner/labelled.json")
    assert (first.truth, second.truth) == ({"way": "clear"}, {"way": "blocked"})
    assert first.question.startswith("The task is to sort, and the belt runs at 0.5.")
    assert second.question.startswith("The task is to wait, and the belt runs at rest.")
    assert first.images == [FIRST / "planner/view.png"] * 2


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("contract/contract.json", Contract.load),
        ("checkpoint/contract.json", lambda path: load_policy("compact", path.parent)),
        ("checkpoint/network.json", lambda path: load_policy("compact", path.parent)),
        ("exported/meta/contract.json", lambda path: FrameSkipDataset(path.parents[1], ROBOT)),
        ("planner/labelled.json", labelled),
    ],
)
def test_a_later_json_file_is_refused_for_its_version_and_not_its_keys(name, read, tmp_path):
    folder = name.partition("/")[0]
    shutil.copytree(FIRST / folder, tmp_path / folder)
    document = json.loads((path := tmp_path / name).read_text())
    assert document["version"] in (1, 2)
    path.write_text(json.dumps({"novelty": 1, **document, "version": 9}))
    with pytest.raises(VlaRosError, match=NEWER):
        read(path)


def test_a_server_with_a_later_contract_is_refused():
    metadata = kept_message("metadata")
    metadata["vla_ros"]["contract"] |= {"novelty": 1, "version": 9}
    with scripted(list, metadata) as address, pytest.raises(VlaRosError, match=NEWER):
        remote(address)


def test_a_later_config_is_refused(tmp_path):
    text = ROBOT.read_text().replace("version: 1", "novelty: 1\n    version: 9")
    (path := tmp_path / "robot.yaml").write_text(text)
    with pytest.raises(VlaRosError, match=NEWER):
        load_config(path)


def test_a_later_unfinished_run_is_refused(tmp_path):
    with safe_open(FIRST / "unfinished_run/resume.safetensors", "pt") as file:
        record = json.loads(file.metadata()["record"])
    assert record["version"] == 1
    save_file({}, tmp_path / "resume.safetensors", {"record": json.dumps(record | {"version": 9})})
    with pytest.raises(VlaRosError, match=NEWER):
        RunFolder(tmp_path).read()


@pytest.mark.parametrize("bag", [BAG, FAULT_BAG], ids=["recorded", "fault"])
def test_a_later_bag_is_refused(bag, tmp_path):
    (file,) = shutil.copytree(bag, tmp_path / bag.name).glob("*.mcap")
    mark = b"vla_ros_format\x01\0\0\0"
    file.write_bytes(file.read_bytes().replace(mark + b"1", mark + b"9"))
    for path in (file, file.parent):
        with pytest.raises(VlaRosError, match=NEWER):
            bag_contents(path)
