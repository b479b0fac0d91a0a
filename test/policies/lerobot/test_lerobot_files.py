"""How a LeRobot checkpoint and its dataset are found, and which are refused."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

from vla_ros import load_policy
from vla_ros.errors import CheckpointError, VlaRosError

from support.lerobot_files import (
    JOINTS,
    MOTORS,
    RADIANS,
    STOCK,
    statistics,
    trained_on,
    write_dataset,
    write_description,
    write_json,
)
from support.lerobot_settings import from_export, settled

FORCE = {"observation.force": ("STATE", (30,))}


@pytest.mark.skipif(find_spec("lerobot") is not None, reason="lerobot is installed")
def test_without_lerobot_the_error_shows_the_way():
    with pytest.raises(VlaRosError, match=r"Python 3\.12.*'lerobot' extra.*server_python"):
        load_policy("lerobot", "absent")


@pytest.mark.parametrize("place", ["", "checkpoints", "checkpoints/last"])
def test_any_folder_of_a_training_run_and_a_relative_dataset_are_found(tmp_path, place):
    write_dataset(tmp_path / "my_data", statistics())
    folder = write_description(tmp_path / "run/checkpoints/000100/pretrained_model")
    (tmp_path / "run/checkpoints/last").symlink_to("000100")
    trained_on(folder, "my_data")
    contract = settled(tmp_path / "run" / place, units="degrees", gripper="100,0").contract
    assert (contract.frame_period_ns, contract.state_joints) == (33_333_333, MOTORS)


@pytest.mark.parametrize("place", ["a/b", "hub/datasets--a--b/snapshots/0a1b"])
def test_a_dataset_is_found_in_lerobots_cache(tmp_path, monkeypatch, place):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path))
    write_dataset(tmp_path / place, statistics(), fps=25)
    write_json(
        write_description(tmp_path / "p") / "train_config.json", {"dataset": {"repo_id": "a/b"}}
    )
    assert settled(tmp_path / "p").contract.frame_period_ns == 40_000_000


def test_another_dataset_at_the_same_path_is_not_believed(tmp_path, caplog):
    folder = from_export(tmp_path)
    write_json(tmp_path / "data/meta/stats.json", statistics(RADIANS + 0.1, 0.2))
    assert settled(folder).contract.action.space == "undeclared"
    assert "its statistics are not the checkpoint's" in caplog.text
    assert settled(folder, dataset=str(tmp_path / "data")).contract.action.joints == JOINTS[:5]


def changed(figure, values):
    return {"stats": statistics() | {"action": statistics()["action"] | {figure: values}}}


@pytest.mark.parametrize(
    ("kind", "description", "message"),
    [
        ("act", {"inputs": FORCE}, "never reads it.*ignore=observation.force.*'Force' in docs"),
        ("smolvla", {"inputs": {"observation.environment_state": ("ENV", (6,))}}, "never reads it"),
        (
            "act",
            {"inputs": {"observation.environment_state": ("ENV", (6,))}},
            "robot does not have",
        ),
        ("pi0", {"stats": statistics(force=30)}, "36 values, but the policy has room for 32"),
        ("act", {"stats": statistics(cameras=["scene"])}, "images.wrist by MEAN_STD.*raw values"),
        ("act", changed("std", np.full(6, np.nan)), "'std' of action .* NaN"),
        ("act", changed("std", np.ones(7)), "has 7 values; expected 6"),
        ("act", {"inputs": {"observation.images.wrist": ("VISUAL", (1, 8, 8))}}, "Only RGB"),
        ("act", {"inputs": dict.fromkeys(list(statistics())[:2])}, "takes no image"),
        ("act", {"chunk_size": 10**6}, "chunk_size"),
        (
            "groot",
            {"use_relative_actions": True, "inputs": {"observation.state": ("STATE", (12,))}},
            "only the first 6 of this GR00T's 12",
        ),
        ("act", {"use_peft": True}, "PEFT adapter"),
        ("pi05", {"use_visual_memory": True}, "memory"),
        ("vqbet", {"inputs": {"observation.velocity": ("STATE", (6,))}}, "cannot be fed.*ignore="),
    ],
)
def test_checkpoints_that_cannot_work_are_refused(tmp_path, kind, description, message):
    with pytest.raises(CheckpointError, match=message):
        settled(write_description(tmp_path, kind, **description), **STOCK)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "not a LeRobot checkpoint"),
        ("config.json", "{", "not as LeRobot writes it"),
        ("policy_preprocessor.json", None, "migrate_policy_normalization"),
        ("policy_preprocessor.json", {"steps": [{"class": "my.Step"}]}, "asks to import 'my.Step'"),
        (
            "policy_preprocessor.json",
            {"steps": [{"registry_name": "a", "config": {"trust_remote_code": True}}]},
            "sets trust_remote_code",
        ),
        ("policy_postprocessor.json", {"steps": []}, "normalises action by MEAN_STD"),
        ("statistics.safetensors", None, "Cannot read the statistics"),
        ("statistics.safetensors", "cut", "Cannot read the statistics"),
    ],
)
def test_bad_files_are_refused(tmp_path, name, content, message):
    (path := write_description(tmp_path) / name).unlink()
    if content:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(CheckpointError, match=message):
        settled(tmp_path, **STOCK)
