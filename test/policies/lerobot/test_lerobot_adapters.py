"""PEFT adapters run as in LeRobot, and a swap serves just what a fresh load would."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("lerobot", reason="lerobot needs an environment of its own (docs/policies.md)")

pytest.importorskip("peft")

import torch
from safetensors.torch import load_file, save_file

from vla_ros.errors import CheckpointError, ConfigError
from vla_ros.timeline.observation import Underway

from support.lerobot_files import DEGREES, edit_json, statistics
from support.lerobot_models import Reference, save_adapter, save_policy, shrink_pi
from support.lerobot_scenes import TASK, TO_RADIANS, assert_same, load, predict, scene

pytest_plugins = ["support.lerobot_scenes"]

UNDERWAY = Underway(np.linspace(DEGREES - 9, DEGREES + 9, 12) * TO_RADIANS, 3)


@pytest.fixture(scope="module")
def adapter(tmp_path_factory, smolvla):
    return save_adapter(tmp_path_factory.mktemp("lora") / "adapter", smolvla)


def answers(policy):
    observation, _ = scene(policy)
    return [predict(policy, replace(observation, underway=rest)) for rest in (None, UNDERWAY)]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("smolvla", {}),
        (
            "smolvla",
            {
                "method_type": "MISS",
                "r": 4,
                "full_training_modules": ["state_proj"],
                "target_modules": ["q_proj"],
            },
        ),
        ("act", {"target_modules": ["linear1"], "full_training_modules": ["action_head"]}),
    ],
)
def test_an_adapter_gives_lerobots_actions(request, tmp_path, kind, settings):
    base = request.getfixturevalue(kind)
    folder = save_adapter(tmp_path / "adapter", base, **settings)
    policy = load(folder)
    observation, frames = scene(policy)
    ours = predict(policy, observation)
    assert_same(ours, Reference(folder).select(frames, TASK, len(ours), seed=1))
    assert np.abs(ours - predict(load(base), observation)).max() > 1e-3


def test_a_base_is_found_above_the_adapter_or_by_the_option(tmp_path, adapter, smolvla, act):
    expected = answers(load(adapter))
    folder = shutil.copytree(adapter, tmp_path / "outputs/tuned")
    edit_json(folder / "adapter_config.json", base_model_name_or_path="outputs/first/model")
    with pytest.raises(CheckpointError, match=r"'outputs/first/model', which cannot.*option base"):
        load(folder)
    np.testing.assert_array_equal(answers(load(folder, base=str(smolvla))), expected)
    with pytest.raises(CheckpointError, match="has no place for"):
        load(folder, base=str(act))
    with pytest.raises(ConfigError, match="base is for a PEFT adapter"):
        load(smolvla, base=str(smolvla))
    shutil.copytree(smolvla, tmp_path / "outputs/first/model")
    np.testing.assert_array_equal(answers(load(folder)), expected)


@pytest.mark.filterwarnings("ignore:Found missing adapter keys")
@pytest.mark.parametrize(
    ("message", "damage"),
    [
        ("lacks 1 of", lambda weights: weights.popitem()),
        (
            "did not load 'extra",
            lambda weights: weights.update({"extra.lora_A.weight": torch.ones(1)}),
        ),
        ("NaN or infinity", lambda weights: next(iter(weights.values())).fill_(torch.nan)),
    ],
)
def test_a_damaged_adapter_is_refused_and_the_old_weights_serve_on(
    tmp_path, adapter, message, damage
):
    path = shutil.copytree(adapter, tmp_path / "copy") / "adapter_model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    damage(weights)
    save_file(weights, path)
    policy = load(adapter)
    before = answers(policy)
    with pytest.raises(CheckpointError, match=message):
        policy.update_from(path.parent)
    np.testing.assert_array_equal(answers(policy), before)


def test_a_swap_changes_nothing_that_the_serving_thread_reads(smolvla, adapter, monkeypatch):
    """transformers builds a backbone under another default dtype, which is one for all threads."""
    policy, changes = load(smolvla), []
    before, set_dtype = answers(policy), torch.set_default_dtype
    set_dtype(torch.bfloat16)
    try:
        assert np.abs(answers(policy)[1] - before[1]).max() > 1e-4
    finally:
        set_dtype(torch.float32)
    monkeypatch.setattr(torch, "set_default_dtype", changes.append)
    random_state = torch.get_rng_state()
    policy.update_from(smolvla)
    assert torch.equal(torch.get_rng_state(), random_state)
    policy.update_from(adapter)
    assert not changes


@pytest.mark.parametrize("fast_path", ["never", "always"])
def test_every_swap_serves_what_a_fresh_load_does(tmp_path, vlm, smolvla, adapter, fast_path):
    more = {"vlm_model_name": vlm, "load_vlm_weights": True}
    in_16_bits = save_policy(
        tmp_path / "a", "smolvla", seed=1, stats=statistics(DEGREES + 5), **more
    )
    in_32_bits = shutil.copytree(in_16_bits, tmp_path / "b")
    weights = load_file(in_16_bits / "model.safetensors")
    save_file({k: v.float() * 1.001 for k, v in weights.items()}, in_32_bits / "model.safetensors")
    stronger = shutil.copytree(adapter, tmp_path / "c")
    edit_json(stronger / "adapter_config.json", lora_alpha=32)
    other = save_adapter(tmp_path / "d", in_16_bits, r=4, full_training_modules=["lm_expert.norm"])
    again = save_adapter(tmp_path / "e", smolvla, seed=1)
    policy = load(smolvla, fast_path=fast_path)
    for folder in (in_16_bits, in_32_bits, adapter, again, stronger, other, smolvla):
        before, graph = answers(policy), policy.fast_path
        policy.update_from(folder)
        np.testing.assert_array_equal(answers(policy), answers(load(folder, fast_path=fast_path)))
        assert not np.array_equal(answers(policy), before)
        assert (policy.fast_path is not None) == (fast_path == "always")
        if folder == again:  # the same tensors with other values, so nothing is captured anew
            assert policy.fast_path is graph


def test_a_released_policy_takes_an_adapter_and_stays_released(smolvla, adapter):
    policy = load(smolvla)
    policy.release()
    policy.update_from(adapter)
    with pytest.raises(Exception, match="released"):
        answers(policy)
    policy.resume()
    np.testing.assert_array_equal(answers(policy), answers(load(adapter)))


def test_pi0_swaps_to_other_weights_and_to_an_adapter(tmp_path, monkeypatch, vlm):
    shrink_pi(monkeypatch, "pi0", vlm, tmp_path)
    first, second = (save_policy(tmp_path / f"seed{seed}", "pi0", seed=seed) for seed in (0, 1))
    policy = load(first)
    for folder in (second, save_adapter(tmp_path / "adapter", first)):
        policy.update_from(folder)
        np.testing.assert_array_equal(answers(policy), answers(load(folder)))
