"""Real LeRobot policies give the same actions through us as through LeRobot's own calls.

Run test_lerobot_*.py in an environment that has LeRobot; -rP shows the largest differences.
"""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("lerobot", reason="lerobot needs an environment of its own (docs/policies.md)")

from PIL import Image

from vla_ros import cli, load_policy
from vla_ros.config import load_config
from vla_ros.errors import CheckpointError, InputError

from support import lerobot_files as so101
from support.lerobot_files import RADIANS, statistics
from support.lerobot_models import Reference, save_policy
from support.lerobot_scenes import TASK, assert_same, load, predict, scene

pytest_plugins = ["support.lerobot_scenes"]


@pytest.mark.parametrize(("kind", "steps"), [("act", 12), ("diffusion", 8), ("smolvla", 20)])
def test_actions_are_those_of_lerobots_control_loop(request, kind, steps):
    folder = request.getfixturevalue(kind)
    policy, reference = load(folder), Reference(folder)
    policy.contract = load_config("so101").bind(policy.contract)
    policy.warm_up()
    chunks = []
    for seed in (0, 1, 2, 0):
        observation, frames = scene(policy, seed)
        chunks.append(predict(policy, observation))
        assert_same(chunks[-1], reference.select(frames, TASK, steps, seed=1))
    assert np.abs(chunks[0] - chunks[1]).max() > 1e-3
    np.testing.assert_array_equal(chunks[0], chunks[-1])  # the calls between left nothing behind


def test_diffusion_reads_its_older_slot(diffusion):
    policy = load(diffusion)
    observation, _ = scene(policy)
    still = replace(observation, state=observation.state[[1, 1]])
    assert np.abs(predict(policy, observation) - predict(policy, still)).max() > 1e-4


def test_a_fine_tuned_smolvla_runs_without_its_backbones_download(tmp_path, vlm):
    """As from smolvla_base: renamed cameras, one never seen, an empty one, and bfloat16."""
    backbone = shutil.copytree(vlm, tmp_path / "vlm")
    keys = [f"observation.images.camera{number}" for number in (1, 2, 3)]
    renamed = {"observation.images.wrist": keys[0], "observation.images.scene": keys[1]}
    folder = save_policy(
        tmp_path / "policy",
        "smolvla",
        inputs=dict.fromkeys(renamed) | dict.fromkeys(keys, ("VISUAL", (3, 256, 256))),
        edit=lambda before, _: before.steps[0].rename_map.update(renamed),
        vlm_model_name=str(backbone),
        load_vlm_weights=True,
        empty_cameras=1,
    )
    reference = Reference(folder)
    (backbone / "model.safetensors").unlink()
    policy = load(folder)
    observation, frames = scene(policy)
    assert_same(predict(policy, observation), reference.select(frames, TASK, 20, seed=1))
    with pytest.raises(InputError, match="camera 'wrist', which the observation lacks"):
        policy.predict(replace(observation, images={"scene": observation.images["scene"]}))


@pytest.mark.parametrize("kind", ["act", "diffusion"])
@pytest.mark.parametrize("where", ["observation.state", "observation.environment_state"])
def test_force_reaches_the_model(tmp_path, kind, where):
    if where == "observation.state":
        save_policy(tmp_path, kind, stats=statistics(force=12))
        policy = load(tmp_path, append_force="mean,last", force_window_s=0.2)
    else:
        save_policy(tmp_path, kind, inputs={where: ("ENV", (30,))})
        so101.write_json(
            tmp_path / "train_config.json", {"rename_map": {"observation.force": where}}
        )
        policy = load(tmp_path, force_window_s=0.2)
    observation, frames = scene(policy)
    shape = (len(frames), len(policy.contract.force.features), 6)
    force = np.random.default_rng(3).normal(0, 5, shape).astype(np.float32)
    for frame, own in zip(frames, force, strict=True):
        frame[where] = np.concatenate([frame.get(where, own[0, :0]), own.ravel()])
    ours = predict(policy, replace(observation, force=force))
    assert_same(ours, Reference(tmp_path).select(frames, TASK, len(ours), seed=1))
    assert np.abs(ours - predict(policy, replace(observation, force=force * 0))).max() > 1e-4


@pytest.mark.parametrize("kind", ["act", "diffusion", "smolvla"])
def test_a_separate_force_input_is_truly_unread(request, tmp_path, kind):
    more = {"vlm_model_name": request.getfixturevalue("vlm")} if kind == "smolvla" else {}
    stats = statistics() | {"observation.force": so101.figures(np.zeros(30), 1)}
    save_policy(tmp_path, kind, stats=stats, inputs={"observation.force": ("STATE", (30,))}, **more)
    with pytest.raises(CheckpointError, match=r"never reads it.*ignore=observation\.force"):
        load(tmp_path)
    policy = load(tmp_path, ignore="observation.force")
    observation, frames = scene(policy)
    frames = [frame | {"observation.force": np.full(30, 50, np.float32)} for frame in frames]
    ours = predict(policy, observation)
    assert_same(ours, Reference(tmp_path).select(frames, TASK, len(ours), seed=1))


def test_an_instruction_that_is_cut_short_is_reported_once(smolvla, caplog):
    policy = load(smolvla)
    observation, _ = scene(policy)
    for instruction in (TASK, TASK * 20, TASK * 20):
        policy.predict(replace(observation, instruction=instruction))
    assert caplog.text.count("fills the policy's 48 tokens") == 1


def test_a_checkpoint_trained_on_an_export_needs_no_options(tmp_path):
    stats = statistics(RADIANS, 0.2)
    folder = save_policy(tmp_path / "checkpoints/last/pretrained_model", "act", stats=stats)
    so101.exported_contract().save(folder)
    policy = load_policy("lerobot", tmp_path, device="cpu")
    load_config("so101").bind(policy.contract)
    observation, frames = scene(policy)
    frames[0]["observation.state"] = observation.state[0].astype(np.float32)
    expected = Reference(folder).select(frames, TASK, 12, seed=1)
    np.testing.assert_array_equal(policy.predict(observation), expected)


def test_predict_prints_only_json_for_a_bare_checkpoint(smolvla, tmp_path, monkeypatch, capsys):
    Image.new("RGB", (80, 60), "red").save(picture := tmp_path / "view.png")
    arguments = ["predict", "--policy", "lerobot", "--checkpoint", str(smolvla), "--json"]
    arguments += [*["--image", str(picture)] * 2, "--instruction", TASK, "--state=1,2,3,4,5,6"]
    monkeypatch.setattr(sys, "argv", ["vla-ros", *arguments])
    capsys.readouterr()
    cli.app(standalone_mode=False)
    assert np.shape(json.loads(capsys.readouterr().out)["actions"]) == (20, 6)
