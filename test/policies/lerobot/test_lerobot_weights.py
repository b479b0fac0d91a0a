"""A real LeRobot policy runs with the weights of its files, or not at all."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("lerobot", reason="lerobot needs an environment of its own (docs/policies.md)")

import torch
from safetensors.torch import load_file, save_file

from vla_ros.errors import CheckpointError, VlaRosError
from vla_ros.timeline.observation import Underway

from support.lerobot_files import DEGREES, edit_json, statistics
from support.lerobot_models import Reference, save_policy, shrink_pi
from support.lerobot_scenes import TASK, assert_same, guided, load, predict, scene

pytest_plugins = ["support.lerobot_scenes"]


def test_imagenet_weights_are_not_downloaded(copied, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    # A name that torchvision would refuse, so that this test cannot start a download either.
    edit_json(copied / "config.json", pretrained_backbone_weights="ResNet18_Weights.ABSENT")
    policy = load(copied)
    assert policy.predict(scene(policy)[0]).shape == (12, 6)


BIAS = "model.action_head.bias"
DAMAGE = {
    "lacks 1 of the model's": lambda weights: weights.pop(BIAS),
    "has no place for": lambda weights: weights.update(extra=torch.ones(1)),
    "size mismatch": lambda weights: weights.update({BIAS: torch.ones(7)}),
    "NaN or infinity": lambda weights: weights[BIAS].fill_(torch.nan),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damaged_weights_are_refused(copied, message):
    weights = {k: v.clone() for k, v in load_file(copied / "model.safetensors").items()}
    DAMAGE[message](weights)
    save_file(weights, copied / "model.safetensors")
    with pytest.raises(CheckpointError, match=message):
        load(copied)


@pytest.mark.parametrize("kind", ["pi0", "pi05"])
def test_the_pi_family_and_the_errors_that_its_loader_swallows(tmp_path, monkeypatch, vlm, kind):
    shrink_pi(monkeypatch, kind, vlm, tmp_path)
    folder = save_policy(tmp_path / "policy", kind)
    policy = load(folder)
    observation, frames = scene(policy)
    chunk = predict(policy, observation)
    assert_same(chunk, Reference(folder).select(frames, TASK, 20, seed=1))

    def left(reference):
        torch.manual_seed(1)
        return reference.policy.predict_action_chunk(reference.batch(frames[0], TASK))[0, 4:]

    ours = predict(policy, replace(observation, underway=Underway(chunk[4:], 3)), seed=2)
    assert_same(ours, guided(folder, frames[0], left, 3, 13))

    def fail(*_):
        raise RuntimeError("as after an upgrade of transformers")

    with monkeypatch.context() as patch:
        patch.setattr(type(Reference(folder).policy), "_fix_pytorch_state_dict_keys", fail)
        Reference(folder)  # LeRobot gives an untrained model
        with pytest.raises(CheckpointError, match="LeRobot did not load"):
            load(folder)

    path, name = folder / "model.safetensors", "model.action_out_proj.bias"
    weights = {key: value.clone() for key, value in load_file(path).items() if key != name}
    for message, more in (("lacks 1 of", {}), (r"has the shape \[5\]", {name: torch.ones(5)})):
        save_file(weights | more, path)
        Reference(folder)
        with pytest.raises(CheckpointError, match=message):
            load(folder)


def test_a_truncated_file_and_a_foreign_config_are_refused(copied):
    edit_json(copied / "config.json", from_the_future=1)
    with pytest.raises(CheckpointError, match=r"(?s)cannot load.*from_the_future"):
        load(copied)
    with (copied / "model.safetensors").open("r+b") as file:
        file.truncate(1 << 20)
    with pytest.raises(CheckpointError, match="cut short"):
        load(copied)


@pytest.mark.parametrize("kind", ["act", "diffusion"])
def test_swapping_takes_weights_and_statistics_or_nothing(request, tmp_path, kind):
    policy = load(request.getfixturevalue(kind))
    observation, _ = scene(policy)
    new = save_policy(tmp_path, kind, stats=statistics(DEGREES + 5), seed=7)
    expected = load(new)
    policy.update_from(new)
    np.testing.assert_array_equal(predict(policy, observation), predict(expected, observation))
    assert policy.contract == expected.contract
    edit_json(new / "config.json", vision_backbone="resnet34")
    with pytest.raises(CheckpointError, match="vision_backbone resnet34, and the running"):
        policy.update_from(new)
    np.testing.assert_array_equal(predict(policy, observation), predict(expected, observation))


def test_new_weights_release_resume_and_close(act):
    policy = load(act)
    observation, _ = scene(policy)
    before = predict(policy, observation)
    policy.release()
    with pytest.raises(VlaRosError, match="released"):
        policy.predict(observation)
    policy.resume()
    bias = load_file(act / "model.safetensors")[BIAS]
    policy.update_weights([(BIAS, bias + 1)], partial=True)
    assert_same(predict(policy, observation) - before, np.full((12, 6), 13.2))  # one deviation
    policy.close()
    with pytest.raises(VlaRosError, match="closed"):
        policy.predict(observation)
