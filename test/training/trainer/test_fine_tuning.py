"""`vla-ros train --policy openvla-oft`, from a tiny base with untrained weights."""

import json
import multiprocessing
import os
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

from vla_ros import Contract, FrameSkipDataset, VlaRosError, load_policy
from vla_ros.cli import app
from vla_ros.config import load_config
from vla_ros.policies.openvla.finetuned.network import FineTunedNetwork
from vla_ros.policies.policy import blank_observation
from vla_ros.training.trainer import openvla
from vla_ros.training.trainer.distributed import TrainingGroup
from vla_ros.training.trainer.learner import Learner
from vla_ros.training.trainer.run_folder import RESUME_FILE, RunFolder
from vla_ros.training.trainer.train import train

from support.kept import SENSED_BAG, SENSED_ROBOT
from support.peers import free_port, remote, served
from support.training_runs import deployed_loss, flags, observation, write_robot
from support.vectors import Case

SAMPLING = {"image_size": (12, 8), "frame_rate_hz": 25, "chunk_length": 2}
RUN = {"steps": 6, "save_every": 2, "batch_size": 2, "validation": 1, "jitter": 1.0, **SAMPLING}
FILES = ["adapter_model.safetensors", "head.safetensors", "contract.json", "finetune.json"]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return write_robot(tmp_path_factory.mktemp("robot"))


@pytest.fixture(scope="module")
def run(robot, tiny_openvla):
    """The settings of a short run."""
    kind = {"policy": "openvla-oft", "init": tiny_openvla, "lora_rank": 2, "learning_rate": 0.02}
    return {**RUN, **kind, "device": "cpu", "cache_dir": robot.bags.parent / "cache"}


@pytest.fixture(scope="module")
def unbroken(robot, run, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return train(robot.bags, out, robot.config, **run), out


@pytest.fixture(scope="module")
def dataset(robot, run):
    return FrameSkipDataset(robot.bags, robot.config, cache_dir=run["cache_dir"], **SAMPLING)


@pytest.fixture
def encoded(monkeypatch):
    """Collects each frame that goes through the frozen blocks."""
    frames, encode = [], FineTunedNetwork.encode

    def counting(network, given, **blocks):
        frames.extend(each.numpy().tobytes() for each in given)
        return encode(network, given, **blocks)

    monkeypatch.setattr(FineTunedNetwork, "encode", counting)
    return frames


def load(folder, **options):
    return load_policy("openvla-oft", folder, device="cpu", options=options)


def varied(contract, seed=0):
    rng, blank = np.random.default_rng(seed), blank_observation(contract)
    images = {n: rng.integers(256, size=a.shape, dtype="u1") for n, a in blank.images.items()}
    sensors = {n: np.float32(rng.normal(size=a.shape)) for n, a in blank.all_sensors.items()}
    return replace(blank, images=images, state=rng.normal(size=blank.state.shape)).with_sensors(
        sensors
    )


def with_each_new_input_changed(seen, other):
    older = {n: np.concatenate([other.images[n][:-1], a[-1:]]) for n, a in seen.images.items()}
    yield replace(seen, images=older)
    yield replace(seen, state=other.state)
    yield replace(seen, mask=np.arange(len(seen.mask)) > 0)
    yield from (seen.with_sensors({name: summary}) for name, summary in other.all_sensors.items())


def in_two_processes(work):
    def one_of_two(rank):
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
        place |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
        os.environ.update({name: str(value) for name, value in place.items()}, OMP_NUM_THREADS="1")
        work()

    port = free_port()
    both = [
        multiprocessing.get_context("fork").Process(target=one_of_two, args=[r]) for r in (0, 1)
    ]
    for process in both:
        process.start()
    for process in both:
        process.join(300)
        process.kill()
    assert [process.exitcode for process in both] == [0, 0]


def test_the_deployed_policy_is_the_one_that_was_validated(unbroken, dataset):
    result, out = unbroken
    training, validation = dataset.split(1)
    loss = deployed_loss(out, validation, "openvla-oft")
    assert loss == pytest.approx(result.validation_loss, rel=1e-4)
    assert Contract.load(out) == training.contract
    assert {path.name for path in out.iterdir()} == {*FILES, "adapter_config.json", "logs"}
    assert all(tensor.any() for tensor in load_file(out / FILES[0]).values())


def test_with_no_steps_the_backbone_gives_upstreams_outputs(vectors, robot, run, tmp_path):
    # Upstream's case has one camera and 56 values, as this has with 28 steps of two joints.
    case, config = Case(vectors, "verl_discrete"), load_config(robot.config)
    settings = run | {"init": case.checkpoint, "steps": 0, "validation": 0, "chunk_length": 28}
    settings |= {"cameras": ["side"]}
    result = train(robot.bags, tmp_path, config.model_copy(update={"gripper": None}), **settings)
    assert result.loss is None
    policy, outputs = load(tmp_path), []
    step, policy._step = policy._step, lambda given: outputs.append(step(given)) or outputs[-1]
    for row, text in enumerate(case.instructions):
        seen = replace(varied(policy.contract, row), instruction=text)
        newest = case.image(f"stage_crop_simplevla_{row}.png")
        policy.predict(replace(seen, images={"side": np.stack([255 - newest, newest])}))
    expected = case.expected("_simplevla_bidirectional")["hidden"]
    np.testing.assert_allclose(torch.cat([each.hidden for each in outputs]), expected, atol=5e-5)


@pytest.mark.parametrize("steps", [0, 4])
def test_history_joints_and_every_sensor_count_but_not_at_first(run, tmp_path, steps):
    settings = {k: v for k, v in run.items() if k not in (*SAMPLING, "validation")}
    train(SENSED_BAG, tmp_path, SENSED_ROBOT, **settings | {"steps": steps, "image_size": 16})
    policy = load(tmp_path)
    seen, other = varied(policy.contract), varied(policy.contract, 1)
    actions = policy.predict(seen)
    changed = [policy.predict(each) for each in with_each_new_input_changed(seen, other)]
    assert [bool((each != actions).any()) for each in changed] == [steps > 0] * 7
    if not steps:
        base = load(run["init"])._named_weights()
        assert all(policy._named_weights()[name].equal(tensor) for name, tensor in base.items())


def test_a_resumed_run_ends_as_an_unbroken_one(robot, run, unbroken, tmp_path, monkeypatch):
    (result, whole), steps, learn = unbroken, [], Learner.learn

    def learn_five_times(self, batch):
        if len(steps) == 5:
            raise KeyboardInterrupt
        steps.append(learn(self, batch))

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn", learn_five_times)
        with pytest.raises(KeyboardInterrupt):
            train(robot.bags, tmp_path, robot.config, **run)
    with pytest.raises(VlaRosError, match="lora_rank was 2, and is now 3"):
        train(robot.bags, tmp_path, robot.config, **run | {"lora_rank": 3})
    done = CliRunner().invoke(app, flags(robot, tmp_path, run | {"workers": 1}))
    assert "Resuming after step 4 of 6" in done.stderr, done.exception
    for name in FILES:
        assert (tmp_path / name).read_bytes() == (whole / name).read_bytes()
    assert json.loads(done.stdout)["validation_loss"] == result.validation_loss


def test_two_processes_give_the_gradients_of_one(robot, run, unbroken, tmp_path, monkeypatch):
    backward = openvla.OftTrainee.backward

    def save_gradients(self, example):
        # At first most are zero, behind a layer that is.
        random = torch.Generator().manual_seed(0)
        for parameter in self.network.parameters():
            parameter.data += 0.05 * torch.randn(parameter.shape, generator=random)
        self.network.recomputes = self._group.size > 1  # as on a GPU
        tensors = {"loss": backward(self, example)}
        tensors |= {name: each.grad for name, each in self.network.named_parameters()}
        save_file(tensors, tmp_path / f"{self._group.rank} of {self._group.size}")
        return tensors["loss"]

    monkeypatch.setattr(openvla.OftTrainee, "backward", save_gradients)
    monkeypatch.setattr(openvla, "SAMPLES_AT_A_TIME", 2)
    # Long chunks, so that the samples differ in how many of their steps are valid.
    settings = run | {"steps": 1, "batch_size": 6, "validation": 0, "chunk_length": 12}
    train(robot.bags, tmp_path / "one", robot.config, **settings)
    in_two_processes(lambda: train(robot.bags, tmp_path / "two", robot.config, **settings))
    alone = load_file(tmp_path / "0 of 1")
    for shared in (load_file(tmp_path / f"{rank} of 2") for rank in (0, 1)):
        for name, gradient in alone.items():
            assert (shared[name] - gradient).norm() < 1e-4 * gradient.norm(), name


def test_two_processes_resume_without_gathering_the_runs_tensors(robot, run, tmp_path, monkeypatch):
    # With NCCL a gather puts a copy for each process on every GPU: 3 GB each in the 7B model.
    gather, restore, restored = TrainingGroup.gather, Learner.restore, []

    def small_gather(self, own):
        assert len(pickle.dumps(own)) < 30_000
        return gather(self, own)

    def checked_restore(self, tensors, step):
        torch.testing.assert_close(tensors, load_file(tmp_path / RESUME_FILE), rtol=0, atol=0)
        restored.append(step)
        restore(self, tensors, step)

    def twice():
        settings = run | {"steps": 2, "save_every": 1, "validation": 0}
        for _ in range(2):
            train(robot.bags / "0", tmp_path, robot.config, **settings)
        assert restored == [1]

    monkeypatch.setattr(RunFolder, "finish", lambda *_: None)
    monkeypatch.setattr(Learner, "restore", checked_restore)
    monkeypatch.setattr(TrainingGroup, "gather", small_gather)
    in_two_processes(twice)


def test_a_full_gpu_takes_fewer_samples_at_a_time(robot, run, tmp_path, monkeypatch):
    error, gradients = openvla.summed_error, []

    def train_with_room_for(samples):
        def run_out(actions, part, scale):
            loss = error(actions, part, scale)
            if len(actions) > samples:
                loss.backward()  # what is left of these gradients must not count
                raise torch.OutOfMemoryError
            return loss

        monkeypatch.setattr(openvla, "summed_error", run_out)
        settings = run | {"steps": 1, "validation": 0}
        train(robot.bags / "0", tmp_path / str(samples), robot.config, **settings)

    def keep(parameters, _):
        gradients.append(torch.cat([each.grad.flatten() for each in parameters]))

    monkeypatch.setattr(openvla, "SAMPLES_AT_A_TIME", 2)
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", keep)
    train_with_room_for(2)
    train_with_room_for(1)
    whole, in_parts = gradients
    assert (in_parts - whole).norm() < 1e-4 * whole.norm()
    with pytest.raises(VlaRosError, match="too little memory for even one sample"):
        train_with_room_for(0)


def test_training_encodes_each_frame_once(robot, run, tmp_path, encoded):
    settings = run | {"history": 3, "history_skip": 1, "batch_size": 8, "steps": 2, "validation": 0}
    train(robot.bags / "0", tmp_path, robot.config, **settings)
    assert 8 < len(encoded) == len(set(encoded)) < 2 * 8 * 3


def test_the_robot_encodes_each_frame_once(unbroken, encoded):
    policy, fresh = load(unbroken[1]), load(unbroken[1])
    films = [varied(policy.contract, seed).images for seed in range(12)]
    skip, seen = policy.contract.history_skip, varied(policy.contract)
    for now in range(skip, 12):
        shown = {n: np.stack([films[now - skip][n][0], films[now][n][0]]) for n in seen.images}
        actions = policy.predict(seen := replace(seen, images=shown))
    assert len(encoded) == len(set(encoded)) == 12 * 2
    np.testing.assert_array_equal(actions, fresh.predict(seen))


def test_the_fast_path_follows_inputs_and_weights(robot, run, unbroken, tmp_path, graphs):
    train(robot.bags, tmp_path, robot.config, **run | {"steps": 2, "seed": 1, "validation": 0})
    quick = load(unbroken[1], fast_path="always")
    quick.warm_up()
    assert len(graphs) == 3
    quick._plain_step, seen = None, varied(quick.contract)
    for folder in (unbroken[1], tmp_path):
        quick.update_from(folder)
        plain = load(folder)
        assert quick.contract == plain.contract
        for each in (seen, *with_each_new_input_changed(seen, varied(quick.contract, 1))):
            np.testing.assert_allclose(quick.predict(each), plain.predict(each), atol=1e-5)
        quick.release()
        quick.resume()
    assert len(graphs) == 3


def test_its_step_reads_nothing_back_to_the_host(unbroken):
    # Tensors on the meta device hold no values: a read, or a tensor left on the CPU, raises.
    policy = load(unbroken[1], dtype="bfloat16", quantize="int8")
    given, frames = policy._examples()[0], policy._example_frames(0)
    policy._move(torch.device("meta"))
    output = policy._network.step(type(given)(*(t.to("meta") for t in given)), policy._decoding)
    assert output.choices.shape == (1, policy._decoding.values)
    assert policy._network.encode(frames.to("meta")).shape == given.images.shape[1:]


def test_eval_serve_and_predict_take_it_with_no_preset(robot, unbroken, dataset, tmp_path):
    def vla_ros(*words):
        chosen = ["--policy", "openvla-oft", "--checkpoint", unbroken[1], "--config", robot.config]
        words = list(map(str, [*words, *chosen, "--json"]))
        return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)

    assert vla_ros("eval", robot.bags / "0")["decisions"] > 5
    Image.new("RGB", (30, 20)).save(picture := tmp_path / "a.png")
    figures = vla_ros("predict", *["--image", picture] * 2, "--state=0,0,0", "--instruction=go")
    assert np.shape(figures["actions"]) == (2, 3)
    policy, seen = load(unbroken[1]), observation(dataset[9])
    with served(policy) as server, remote(server.address) as client:
        np.testing.assert_allclose(client.predict(seen), policy.predict(seen), atol=1e-6)


def test_a_base_that_has_moved_is_recognised_and_another_refused(unbroken, tiny_openvla, tmp_path):
    moved = shutil.copytree(tiny_openvla, tmp_path / "moved")
    seen = varied(Contract.load(unbroken[1]))
    expected = load(unbroken[1]).predict(seen)
    np.testing.assert_array_equal(load(unbroken[1], base=str(moved)).predict(seen), expected)
    for shard in moved.glob("*.safetensors"):
        save_file({name: 1.01 * tensor for name, tensor in load_file(shard).items()}, shard)
    with pytest.raises(VlaRosError, match="fine-tuned from other weights"):
        load(unbroken[1], base=str(moved))


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [
        ("compact", {}, "use the policy openvla-oft"),
        ("openvla", {}, "use the policy openvla-oft"),
        ("openvla-oft", {"preset": "libero"}, "give no preset"),
        ("openvla-oft", {"options": {"chunk": 2}}, "the option chunk does not apply"),
        ("openvla-oft", {"options": {"images": 1}}, "an image from each of: lead, side"),
    ],
)
def test_what_would_change_its_meaning_is_refused(unbroken, kind, given, cause):
    with pytest.raises(VlaRosError, match=cause):
        load_policy(kind, unbroken[1], **given)


@pytest.mark.parametrize("name", [*FILES, "adapter_config.json"])
def test_a_file_that_is_cut_short_is_named(unbroken, tmp_path, name):
    file = shutil.copytree(unbroken[1], tmp_path / "copy") / name
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(VlaRosError, match=name):
        load(file.parent)


def test_a_reading_that_is_not_finite_gives_no_action(unbroken):
    policy = load(unbroken[1])
    seen = varied(policy.contract)
    for bad in (replace(seen, state=seen.state * np.nan), replace(seen, force=seen.force + np.inf)):
        with pytest.raises(VlaRosError, match="NaN or infinity"):
            policy.predict(bad)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frames: np.concatenate([frames, frames]), "2 frames of 'side', but gets 4"),
        (lambda frames: frames[:1], "2 frames of 'side', but gets 1"),
        (lambda _: np.ones((2, 224, 224, 3), np.float32), "is float32"),
    ],
)
def test_frames_that_are_not_the_contracts_give_no_action(unbroken, change, cause):
    policy = load(unbroken[1])
    seen = varied(policy.contract)
    with pytest.raises(VlaRosError, match=cause):
        policy.predict(replace(seen, images=seen.images | {"side": change(seen.images["side"])}))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"init": None}, "Give one as --init"),
        ({"init": "pick"}, "not a whole OpenVLA checkpoint"),
        ({"policy": "compact"}, "are for --policy openvla-oft"),
        ({"policy": "openvla"}, "Did you mean 'openvla-oft'"),
        ({"policy": "lerobot"}, "vla-ros export"),
        ({"vision_encoder": "facebook/dinov2-small"}, "its own encoders"),
        ({"lora_rank": 0}, "lora_rank is 0"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"instruction": "go " * 400}, "the limit is 1000"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_no_folder(robot, run, tmp_path, settings, cause):
    with pytest.raises(VlaRosError, match=cause):
        train(robot.bags, tmp_path / "out", robot.config, **run | settings)
    assert not (tmp_path / "out").exists()


def test_of_ofts_own_checkpoints_one_with_a_head_serves_as_a_base(vectors, robot, run, tmp_path):
    def from_vector(name):
        base = Case(vectors, name).checkpoint
        train(
            robot.bags, tmp_path, robot.config, **run | {"init": base, "validation": 0, "steps": 1}
        )

    with pytest.raises(VlaRosError, match="has FiLM"):
        from_vector("oft_film_aloha")
    from_vector("oft_l1")
    policy = load(tmp_path)
    assert policy.predict(varied(policy.contract)).shape == (2, 3)
