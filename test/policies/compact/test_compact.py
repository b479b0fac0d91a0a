"""The shipped checkpoint."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from vla_ros import VlaRosError, load_policy
from vla_ros.config import load_config
from vla_ros.evaluation.simulated.lockstep import LockStep, run_episode
from vla_ros.policies.checkpoints import find_checkpoint
from vla_ros.policies.compact.cameras import FilmEncoder
from vla_ros.policies.compact.network import Architecture, Batch, CompactNetwork
from vla_ros.policies.policy import blank_observation, flat_sensors
from vla_ros.sim.scene import evaluation_scene


@pytest.mark.parametrize(
    ("overrides", "delay_ms"),
    [
        ({}, 0),
        ({}, 250),
        ({"instruction": "fetch the {color} brick", "simulation.light": 0.5}, 0),
        ({"simulation.interpolate_from_desired_state": False}, 0),
    ],
)
def test_it_picks_the_named_block(shipped_policy, overrides, delay_ms):
    config = load_config(overrides=overrides)
    for episode in range(3):
        outcome = run_episode(shipped_policy, config, episode, delay_ms * 1_000_000)
        assert (outcome.result, outcome.rejected) == ("success", 0)
        # The controller is never left to blend in motion, so where it would start from is moot.
        assert outcome.peak_acceleration <= config.arm.max_acceleration[0]


def test_synchronous_mode_serves_a_model_slower_than_its_horizon(shipped_policy):
    motion = {"motion.mode": "synchronous", "motion.max_observation_age_s": 2.0}
    outcome = run_episode(shipped_policy, load_config(overrides=motion), 0, 1_200_000_000)
    assert outcome.result == "success"


def test_the_instruction_alone_decides_which_block(shipped_policy):
    other = evaluation_scene(0, 0).colors[1]
    outcome = run_episode(shipped_policy, load_config(overrides={"instruction": other}), 0)
    assert outcome.result == "wrong_object"
    assert outcome.detail.startswith(f"lifted {other}")


def test_every_input_reaches_the_actions(shipped_policy):
    loop = LockStep(shipped_policy, load_config(), evaluation_scene(0, 0))
    offered = []
    loop.scheduler.offer = offered.append
    for _ in range(250):
        loop.tick()
    seen = offered[-1].observation()
    assert shipped_policy.contract.history_skip > 1
    older_hidden = {name: frames * [[[[0]]], [[[1]]]] for name, frames in seen.images.items()}
    for change in (
        {"state": seen.state + 0.1},
        {"force": seen.force + 20},
        {"images": {name: frames.astype(np.uint8) for name, frames in older_hidden.items()}},
    ):
        moved = shipped_policy.predict(replace(seen, **change)) - shipped_policy.predict(seen)
        assert np.abs(moved).max() > 1e-3


@pytest.mark.parametrize("version", [1, 2])
def test_the_network_never_reads_a_value_back_to_the_host(shipped_policy, version):
    # Tensors on the meta device hold no values: a read, or a tensor left on the CPU, raises.
    network = CompactNetwork(
        shipped_policy.contract, Architecture(version=version, sentence_width=4)
    ).to("meta")
    shapes = [(2, 96, 96, 3), (2,), (1, 2), (1, 4), (1, 2, 7), (1, 2, 30), (1, 2)]
    images, owners, frames, *others = (torch.empty(shape, device="meta") for shape in shapes)
    batch = Batch([images.byte()] * 2, owners.long(), frames.long(), *others)
    assert network(batch)[0].shape == (1, 8, 7)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu(shipped_policy):
    observation = blank_observation(shipped_policy.contract)
    on_cpu = load_policy("compact", "pick", device="cpu").predict(observation)
    np.testing.assert_allclose(shipped_policy.predict(observation), on_cpu, atol=5e-3)


def test_it_is_small():
    assert sum(file.stat().st_size for file in find_checkpoint("pick").iterdir()) < 5_000_000


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("model.safetensors", lambda data: data[:1000]),
        ("network.json", lambda data: data.replace(b'"channels": 32', b'"channels": 16')),
        ("contract.json", lambda data: json.dumps(json.loads(data) | {"statistics": {}}).encode()),
        ("contract.json", lambda data: b""),
    ],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, file, damage):
    folder = shutil.copytree(find_checkpoint("pick"), tmp_path / "copy")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(VlaRosError, match=str(folder)):
        load_policy("compact", folder)


def test_the_camera_encoder_computes_what_released_checkpoints_were_trained_with():
    torch.manual_seed(0)
    encoder, task = FilmEncoder(8, 3), 3 * torch.randn(5, 3)
    images = torch.randint(256, (5, 26, 41, 3), dtype=torch.uint8)

    x = images.float()
    x = encoder.patches((2 * x / (x.mean(dim=(1, 2, 3), keepdim=True) + 1) - 2).permute(0, 3, 1, 2))
    film = encoder.film(task).view(5, 2, 2, 8, 1, 1)
    for index, convolution in enumerate(encoder.convolutions):
        x = convolution(x.relu()) * (1 + film[:, index, 0]) + film[:, index, 1]
    grid = torch.cartesian_prod(*(torch.linspace(-1, 1, size) for size in x.shape[2:]))
    places = (4 * x.flatten(2)).softmax(dim=2) @ grid
    plain = torch.cat([2 * places.flatten(1), x.amax(dim=(2, 3)).tanh()], dim=1)

    quick, weights = encoder(images, task), torch.randn(plain.shape)
    gradients = (torch.autograd.grad(y, [*encoder.parameters()], weights) for y in (quick, plain))
    torch.testing.assert_close(quick, plain)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_instructions_embed_together_as_they_do_alone(shipped_policy):
    texts = ["pick the red block", "", "lift it", "pick the blue block", "drop it"]
    alone = torch.cat([shipped_policy._encoder([text]) for text in texts])
    torch.testing.assert_close(shipped_policy._encoder(texts), alone, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def watched():
    """A policy of its own, and a list that grows by each frame that its first camera encodes."""
    policy, encoded = load_policy("compact", "pick", device="cpu"), []
    policy._network.cameras[0].register_forward_pre_hook(lambda _, given: encoded.extend(given[0]))
    return policy, encoded


def showing(policy, frames, instruction="pick the red block"):
    images = {camera.name: frames for camera in policy.contract.cameras}
    return replace(blank_observation(policy.contract), images=images, instruction=instruction)


def uncached(policy, seen):
    """Return the answer as training computes it."""
    slots = torch.arange(len(seen.mask))
    arrays = (seen.state, flat_sensors(seen, policy.contract), seen.mask)
    batch = Batch(
        [torch.tensor(seen.images[camera.name].copy()) for camera in policy.contract.cameras],
        torch.zeros_like(slots),
        slots[None],
        policy._encoder([seen.instruction]),
        *(torch.tensor(array).float()[None] for array in arrays),
    )
    return policy._network(batch)[0][0].detach()


def test_each_history_frame_is_encoded_once(watched):
    policy, encoded = watched
    film = np.random.default_rng(0).integers(256, size=(40, 96, 96, 3), dtype=np.uint8)
    skip = policy.contract.history_skip
    stream = [showing(policy, film[[max(t - skip, 0), t]]) for t in range(len(film))]
    encoded.clear()
    answers = [policy.predict(seen) for seen in stream]
    np.testing.assert_array_equal(torch.stack(encoded), film)
    np.testing.assert_allclose(policy.predict(stream[9]), answers[9], atol=1e-5)
    assert len(encoded) == len(film) + 2, "old frames are forgotten"


def test_a_remembered_frame_never_gives_a_stale_answer(watched):
    policy = watched[0]
    frames = np.random.default_rng(1).integers(256, size=(2, 96, 96, 3), dtype=np.uint8)
    answers = []

    def check(seen):
        answers.append(policy.predict(seen))
        np.testing.assert_allclose(answers[-1], uncached(policy, seen), atol=1e-4)

    def reweigh(factor):
        name = "cameras.1.film.weight"
        policy.update_weights([(name, policy._named_weights()[name] * factor)], partial=True)

    seen = showing(policy, frames)
    check(seen)
    check(showing(policy, frames, "pick the blue block"))
    frames[1, :48] = 0  # the same buffer and stamp
    check(seen)
    reweigh(-1)
    check(seen)
    policy.release()
    reweigh(0)
    policy.resume()
    check(seen)
    policy.update_from("pick")
    check(seen)
    check(showing(policy, frames[..., ::-1]))  # as callers turn BGR into RGB
    assert (np.abs(np.diff(answers, axis=0)).max(axis=(1, 2)) > 1e-3).all()
