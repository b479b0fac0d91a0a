"""Files that users have stored open whole in every later release, and later files are refused."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from vla_ros import Contract, FrameSkipDataset, VlaRosError, load_policy
from vla_ros.config import load_config
from vla_ros.parameter_file import read_parameters
from vla_ros.planner.labelled import read_labelled
from vla_ros.schema import differences
from vla_ros.training.trainer import fitting
from vla_ros.training.trainer.learner import Learner
from vla_ros.training.trainer.run_folder import RunFolder
from vla_ros.training.trainer.train import train

from support.kept import (
    BAG,
    FAULT_BAG,
    FIRST,
    NARROW,
    ROBOT,
    RUN,
    as_samples,
    bag_contents,
    fixed_observation,
)

EXPECTED = json.loads((FIRST / "expected.json").read_text())
EVERY_KEY = FIRST / "config/every_key.yaml"
NEWER = "has version 9, but this release reads only up to [1-8]. Upgrade vla_ros"


def labelled(path):
    return read_labelled(path, load_config(EVERY_KEY).planner, {"instruction": "sort"})


@pytest.mark.parametrize("folder", ["contract", "checkpoint", "exported/meta"])
def test_a_contract_keeps_every_value(folder):
    stored = json.loads((FIRST / folder / "contract.json").read_text())
    read = Contract.load(FIRST / folder).model_dump(mode="json")
    for document in (stored, read):  # so that a later release may add a key to a camera, too
        document["cameras"] = dict(enumerate(document["cameras"]))
    assert not [change for change in differences(stored, read) if change[1] is not None]


def test_a_contract_keeps_its_meaning():
    contract = Contract.load(FIRST / "contract")
    assert (contract.history_span_ns, contract.decision_period_ns) == (160_000_000, 160_000_000)
    assert (contract.step_period_ns, contract.frame_tolerance_ns) == (200_000_000, 60_000_000)
    assert (contract.force_window_ns, contract.action.dimensions) == (300_000_000, 14)


def test_a_config_keeps_every_value():
    config, stored = load_config(EVERY_KEY), read_parameters(EVERY_KEY)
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


def test_a_checkpoint_gives_the_same_actions():
    policy = load_policy("compact", FIRST / "checkpoint", device="cpu")
    load_config(ROBOT).bind(policy.contract)
    actions = policy.predict(fixed_observation())
    np.testing.assert_allclose(actions, EXPECTED["prediction"], rtol=0, atol=1e-5)


@pytest.mark.parametrize("bag", [BAG, FAULT_BAG], ids=["recorded", "fault"])
def test_a_bag_gives_every_message(bag):
    assert bag_contents(bag) == EXPECTED["bags"][bag.name]


@pytest.mark.parametrize("path", [BAG, FAULT_BAG, FIRST / "exported"], ids=lambda path: path.name)
def test_a_recording_gives_the_same_samples(path, tmp_path):
    read = as_samples(FrameSkipDataset(path, ROBOT, image_size=16, cache_dir=tmp_path))
    kept = EXPECTED["samples"][path.name]
    assert (read["steps"], read["instructions"]) == (kept["steps"], kept["instructions"])
    # Video decoders differ in how they round colours.
    np.testing.assert_allclose(read["brightness"], kept["brightness"], rtol=0, atol=1)
    for key in ("state", "force", "actions"):
        np.testing.assert_allclose(read[key], kept[key], rtol=0, atol=1e-6, err_msg=key)


def test_an_unfinished_run_goes_on_from_its_step(tmp_path, monkeypatch):
    out, lessons, learn = (
        shutil.copytree(FIRST / "unfinished_run", tmp_path / "run"),
        [],
        Learner.learn,
    )
    # Real widths would make a file of 5 MB. test_public_surface.py pins them.
    monkeypatch.setattr(fitting, "Architecture", partial(fitting.Architecture, **NARROW))
    monkeypatch.setattr(Learner, "learn", lambda self, one: lessons.append(learn(self, one)))
    train(BAG, out, ROBOT, cache_dir=tmp_path / "cache", **RUN)
    assert len(lessons) == 2
    stored = Contract.load(FIRST / "checkpoint")
    signed = stored.force.model_copy(update={"acts_on": "robot"})
    assert Contract.load(out) == stored.model_copy(update={"force": signed})
    unbroken = load_file(FIRST / "checkpoint/model.safetensors")
    for name, tensor in load_file(out / "model.safetensors").items():
        np.testing.assert_allclose(tensor, unbroken[name], rtol=0, atol=0.01, err_msg=name)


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
