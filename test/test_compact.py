"""The shipped checkpoint."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from vla_ros import VlaRosError, load_policy
from vla_ros.config import load_config
from vla_ros.evaluation.lockstep import LockStep, run_episode
from vla_ros.policies.checkpoints import find_checkpoint
from vla_ros.policies.compact.network import Architecture, Batch, CompactNetwork
from vla_ros.policies.policy import blank_observation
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
        # A controller that restarts from the lagging arm jerks its reference back at each seam.
        smooth = outcome.peak_acceleration <= config.arm.max_acceleration[0]
        assert smooth == config.simulation.interpolate_from_desired_state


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


def test_the_network_never_reads_a_value_back_to_the_host(shipped_policy):
    # Tensors on the meta device hold no values: a read, or a tensor left on the CPU, raises.
    network = CompactNetwork(shipped_policy.contract, Architecture(sentence_width=4)).to("meta")
    shapes = [(2, 96, 96, 3), (2,), (1, 2), (1, 4), (1, 2, 7), (1, 2, 30), (1, 2)]
    images, owners, frames, *others = (torch.empty(shape, device="meta") for shape in shapes)
    batch = Batch([images.byte()] * 2, owners.long(), frames.long(), *others)
    assert network(batch).shape == (1, 8, 7)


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
