"""`vla-ros train`, on small bags of an arm whose motion is a formula."""

import itertools
import json
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from vla_ros import Contract, FrameSkipDataset, VlaRosError, load_policy
from vla_ros.cli import app
from vla_ros.config import Sampling
from vla_ros.policies.compact.instructions import ENGLISH_ENCODER
from vla_ros.policies.compact.vision import VisionEncoder
from vla_ros.policies.policy import blank_observation
from vla_ros.training.trainer.compact_batches import TrainingBatches
from vla_ros.training.trainer.losses import hold_still
from vla_ros.training.trainer.train import train

from support import tables
from support.streams import make_config
from support.training_runs import deployed_loss, flags, write_robot

SMALL = {"image_size": (12, 8), "frame_rate_hz": 25, "batch_size": 8}
RUN = {"steps": 110, "save_every": 35, "validation": 1, "sample_skip": 2, "jitter": 1.0, **SMALL}


@pytest.fixture(scope="module", autouse=True)
def one_thread_and_a_cache_of_its_own(tmp_path_factory):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # The hub's files stay where they are.
        patch.setenv("HF_HUB_CACHE", huggingface_hub.constants.HF_HUB_CACHE)
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return write_robot(tmp_path_factory.mktemp("robot"))


@pytest.fixture(scope="module")
def unbroken(robot, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return train(robot.bags, out, robot.config, device="cpu", **RUN), out


@pytest.fixture(scope="module")
def killed(robot, unbroken, tmp_path_factory):
    """A run that died with the save of step 105 written, but not yet in its place."""
    out, saves = tmp_path_factory.mktemp("killed"), itertools.count()

    def kill(event, arguments):
        saving = event == "os.rename" and str(arguments[1]).endswith("resume.safetensors")
        if saving and next(saves) == 3:
            os.kill(os.getpid(), signal.SIGKILL)

    def run():
        sys.addaudithook(kill)
        app(flags(robot, out, RUN | {"device": "cpu"}))

    # Forked after `unbroken`, since a new process would spend far longer on imports than steps.
    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join(300)
    process.kill()
    assert process.exitcode == -signal.SIGKILL
    return out


@pytest.fixture(scope="module")
def dataset(robot):
    return FrameSkipDataset(robot.bags, robot.config, image_size=(12, 8), frame_rate_hz=25)


def curve(out, name):
    return [(e.step, e.value) for e in EventAccumulator(str(out / "logs")).Reload().Scalars(name)]


def test_it_learns_and_validates_on_an_episode_that_it_never_saw(unbroken, dataset):
    result, out = unbroken
    training, validation = dataset.split(1)
    assert (result.episodes, result.validation_episodes, result.samples) == (3, 1, len(dataset))
    assert result.validation_loss < 0.4 * result.hold_still_loss
    assert deployed_loss(out, validation) == pytest.approx(result.validation_loss, rel=1e-4)
    assert Contract.load(out).statistics == training.contract.statistics
    assert curve(out, "validation_loss") == [(110, pytest.approx(result.validation_loss))]
    written = {"contract.json", "network.json", "model.safetensors", "logs"}
    assert {path.name for path in out.iterdir()} == written


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(robot, killed, unbroken, tmp_path):
    (result, whole), out = unbroken, shutil.copytree(killed, tmp_path / "out")
    with pytest.raises(VlaRosError, match="contract"):
        load_policy("compact", out)
    done = CliRunner().invoke(app, flags(robot, out, RUN | {"device": "cpu", "workers": 1}))
    assert done.exit_code == 0, done.exception
    assert "Resuming after step 70 of 110" in done.stderr
    assert f"frames stay in {os.environ['XDG_CACHE_HOME']}/vla_ros/frameskip " in done.stderr
    assert (out / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    figures = json.loads(done.stdout)
    assert (figures["loss"], figures["validation_loss"]) == (result.loss, result.validation_loss)
    assert figures["samples_per_s"] > 0
    assert curve(out, "loss") == curve(whole, "loss")


def test_a_run_is_not_resumed_with_other_settings_or_data(robot, killed):
    before = (killed / "resume.safetensors").read_bytes()
    with pytest.raises(VlaRosError, match=r"steps was 110, and is now 9\n.*history was not set"):
        train(robot.bags, killed, robot.config, **RUN | {"steps": 9, "history": 3})
    with pytest.raises(VlaRosError, match="episodes was 3, and is now 2"):
        train([robot.bags / "0", robot.bags / "1"], killed, robot.config, **RUN)
    assert (killed / "resume.safetensors").read_bytes() == before


def test_a_folder_that_another_run_is_training_into_is_refused(robot, killed):
    hold = "import fcntl, sys; fcntl.lockf(f := open(sys.argv[1], 'w'), 2); print(); input()"
    command = [sys.executable, "-uc", hold, killed / ".unfinished/lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(VlaRosError, match="Another run"):
            train(robot.bags, killed, robot.config, **RUN)
        other.communicate(b"\n")


def test_a_finished_foreign_or_damaged_folder_is_refused(robot, unbroken, tmp_path):
    def refused(out, cause):
        with pytest.raises(VlaRosError, match=cause):
            train(robot.bags, out, robot.config, **RUN)

    (tmp_path / ".notes").touch()
    for out in (unbroken[1], tmp_path, tmp_path / ".notes"):
        refused(out, "exists already")
    save_file({}, tmp_path / "resume.safetensors", {"record": '{"version": 2}'})
    refused(tmp_path, "has version 2, but this release reads only up to 1")
    (tmp_path / "resume.safetensors").write_text("cut short")
    refused(tmp_path, "Cannot resume")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"validation": 3}, "there are 3 episodes"),
        ({"validation": 1.5}, "validation is 1.5"),
        ({"image_size": (12, 3)}, "at least 4 pixels"),
        ({"batch_size": 10**6}, "batch_size"),
        ({"vision_encoder": f"{ENGLISH_ENCODER.name}@{ENGLISH_ENCODER.revision}"}, "type 'bert'"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_no_folder(robot, tmp_path, settings, cause):
    with pytest.raises(VlaRosError, match=cause):
        train(robot.bags, tmp_path / "out", robot.config, **SMALL | settings)
    assert not (tmp_path / "out").exists()


def test_two_processes_train_one_network(robot, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    command += ["--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    command += ["-m", "vla_ros.cli", *flags(robot, tmp_path, RUN | {"steps": 20, "device": "cpu"})]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    # Each process validated its own weights on its half, and only the first one's were saved.
    loss = deployed_loss(tmp_path, dataset.split(1)[1])
    assert json.loads(done.stdout)["validation_loss"] == pytest.approx(loss, rel=1e-4)
    assert len(curve(tmp_path, "loss")) == 1


def test_one_bag_of_a_robot_with_no_gripper_and_no_force_is_enough(robot, tmp_path):
    config = make_config().model_copy(update={"gripper": None, "force": None})
    settings = {"steps": 2, "cameras": ["side"], "history": 1, **SMALL}
    result = train(robot.bags / "0", tmp_path, config, **settings)
    assert (result.episodes, result.validation_loss) == (1, None)
    policy = load_policy("compact", tmp_path)
    assert policy.predict(blank_observation(policy.contract)).shape == (8, 2)


def test_what_deployment_will_refuse_is_said_before_training(robot, tmp_path, caplog):
    train(tables.aloha(tmp_path / "0.hdf5"), tmp_path / "table", steps=1, **SMALL)
    assert "cannot be deployed" in caplog.text
    assert "--instruction" in caplog.text
    caplog.clear()
    config = make_config().model_copy(update={"sampling": Sampling(history_skip=2)})
    train(robot.bags / "0", tmp_path / "bag", config, steps=1, history_skip=3, **SMALL)
    assert "sampling.history_skip is 2" in caplog.text
    assert "--instruction" not in caplog.text


def test_it_trains_on_a_frozen_vision_encoder_that_then_works_offline(robot, tmp_path, monkeypatch):
    encoded, encode = [], VisionEncoder.__call__
    monkeypatch.setattr(VisionEncoder, "__call__", lambda e, x: encoded.extend(x) or encode(e, x))
    settings = SMALL | {"image_size": (30, 20), "cameras": ["side"], "steps": 3, "device": "cpu"}
    train(robot.bags, tmp_path, robot.config, vision_encoder="facebook/dinov2-small", **settings)
    assert len(encoded) == 1, "that camera shows one picture throughout"

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    policy = load_policy("compact", tmp_path, device="cpu")
    vision = policy.contract.encoders["vision"]
    assert (vision.name, len(vision.revision)) == ("facebook/dinov2-small", 40)
    assert (tmp_path / "model.safetensors").stat().st_size < 5_000_000
    places = []
    policy._network.cameras[0].register_forward_hook(lambda _, __, out: places.append(out[:, :4]))
    frames = np.random.default_rng(0).integers(256, size=(2, 20, 30, 3), dtype="u1")
    seen = replace(blank_observation(policy.contract), images={"side": frames})
    for instruction in ("go", "go", "go on"):
        policy.predict(replace(seen, instruction=instruction))
    assert (len(encoded), len(places)) == (5, 2)
    assert (places[0] - places[1]).abs().max() > 0.01, "the words steer where it looks"


@given(seed=st.integers(0, 999), indices=st.lists(st.integers(0, 80), min_size=1, max_size=6))
def test_a_slot_shows_its_own_frame_or_with_history_hidden_the_newest(dataset, seed, indices):
    sentences = dict.fromkeys(dataset.instructions, np.zeros(1, np.float32))
    batch = TrainingBatches(dataset, sentences, 1.0)[(seed,), indices].batch
    assert batch.frame_of_slot.unique().tolist() == list(range(len(batch.images[0])))
    for row, (index, frames) in enumerate(zip(indices, batch.frame_of_slot, strict=True)):
        sample, hidden = dataset[index], bool(frames[0] == frames[1])
        slots = [1, 1] if hidden else [0, 1]
        np.testing.assert_array_equal(batch.images[0][frames], sample["images"]["lead"][slots])
        np.testing.assert_array_equal(batch.state[row], sample["state"][slots])
        assert batch.mask[row].tolist() == [sample["mask"][0] and not hidden, sample["mask"][1]]
        assert batch.observation_of_frame[frames].tolist() == [row, row]


@pytest.mark.parametrize("space", ["joint_delta", "joint_absolute", "undeclared"])
def test_holding_still_is_what_the_action_space_makes_of_it(dataset, space):
    sentences = dict.fromkeys(dataset.instructions, np.zeros(1, np.float32))
    action = dataset.contract.action.model_copy(update={"space": space})
    contract = dataset.contract.model_copy(update={"action": action})
    still = hold_still(TrainingBatches(dataset, sentences, 1.0)[None, [9]], contract)
    if space == "undeclared":
        assert still is None
    else:
        arm = dataset[9]["state"][-1, :2] * (space == "joint_absolute")
        assert still.tolist() == [[[*arm.tolist(), dataset[9]["actions"][0, 2].item()]]]
