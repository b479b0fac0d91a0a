"""The contract that a LeRobot checkpoint's files, a preset and the options make."""

import shutil

import numpy as np
import pytest

from vla_ros.config import load_config
from vla_ros.contract import Camera
from vla_ros.errors import ConfigError
from vla_ros.policies.presets import PRESETS

from support.lerobot_files import (
    JOINTS,
    RADIANS,
    STOCK,
    edit_json,
    exported_contract,
    figures,
    statistics,
    write_description,
)
from support.lerobot_settings import from_export, settled

MEAN = tuple(f"mean.{axis}" for axis in ("fx", "fy", "fz", "tx", "ty", "tz"))
ON_THE_FLOOR = np.array([0, 0, 0.2, 3, 0, 0, 0, 0])  # LIBERO-Object's tool


def test_an_export_needs_nothing_typed_and_moves_with_its_contract(tmp_path):
    folder = from_export(tmp_path)
    here = settled(folder)
    contract = load_config("so101").bind(here.contract)
    assert contract.frame_period_ns == 66_666_667
    assert contract.cameras[1] == Camera(name="wrist", width=64, height=48)
    assert (contract.force, contract.state_gripper) == (None, None)
    np.testing.assert_allclose(contract.statistics["state"].mean, RADIANS, atol=1e-6)
    shutil.copy(tmp_path / "data/meta/contract.json", folder)
    shutil.rmtree(tmp_path / "data")
    assert settled(folder) == here


def test_a_bare_checkpoint_has_no_rate_and_cannot_drive_a_robot(tmp_path, caplog):
    contract = settled(write_description(tmp_path)).contract
    assert "give the options fps" in caplog.text
    with pytest.raises(ConfigError, match="does not say"):
        load_config("so101").bind(contract)
    for key in STOCK:
        with pytest.raises(ConfigError, match=rf"give the options {key} \([^)]*\)\. "):
            settled(tmp_path, **{k: v for k, v in STOCK.items() if k != key})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": "radians"}, "was 84, for wrist_flex_joint. Set the option units to degrees"),
        ({"units": "normalized"}, "needs the option calibration"),
        ({"calibration": "arm.json"}, "Found units=degrees and 1 files"),
        ({"gripper": "1,0"}, "open at 1 and closed at 0, but .* from 4.8 to 57.6"),
        ({"gripper": "1"}, "expected OPEN,CLOSED or none"),
        ({"gripper": "1,1"}, "they must differ"),
        ({"gripper": "open,shut"}, "gripper: .*'open'"),
        ({"joints": "a,b"}, "6 values for joints, but 2 joints are named"),
        ({"joints": "a,a"}, "'a' is listed twice"),
        ({"joints": "a," * 20_000}, "the limit is 20000"),
        ({"signs": "1,-1"}, "signs has 2 values"),
        ({"signs": "1,2,1,1,1"}, "expected 1 or -1"),
        ({"offsets": "0,90,0,0,0"}, "give them in radians"),
        ({"fps": "nan"}, "fps: "),
        ({"unit": "degrees"}, "Did you mean 'units'"),
        ({"cameras": "wirst:hand"}, "Did you mean 'wrist'"),
        ({"cameras": "scene:wrist"}, "'wrist' would feed two inputs"),
        ({"ignore": "wrist"}, "the policy depends on it"),
        ({"append_force": "mean"}, "makes 6 values, but the policy's whole state has 6"),
        ({"force_window_s": "0.1"}, "the policy would not be given any"),
        ({"decision_skip": "51"}, "a chunk lasts 50 frames"),
        ({"dataset": "nowhere"}, "has no meta/info.json"),
    ],
)
def test_wrong_options_are_refused(tmp_path, options, message):
    with pytest.raises(ConfigError, match=message):
        settled(write_description(tmp_path), **STOCK | options)


def test_contradictions_show_both_values(tmp_path):
    folder, contract = from_export(tmp_path, "diffusion"), exported_contract()
    with pytest.raises(ConfigError, match=r"15 Hz in the contract.*30 Hz in the option fps"):
        settled(folder, fps=30)
    with pytest.raises(ConfigError, match=r"open=100.0 closed=0.0.*open=1.0 closed=0.0"):
        settled(folder, gripper="100,0")
    longer = contract.action.model_copy(update={"chunk_length": 9})
    small = (Camera(name="scene", width=32, height=32), Camera(name="wrist"))
    for update, message in [
        ({"history": 3}, "history 3, but the checkpoint has 2"),
        ({"history": 2, "history_skip": 3}, "history_skip 3, but the checkpoint has 1"),
        ({"history": 2, "action": longer}, "chunk_length 9, but the checkpoint has 8"),
        ({"cameras": small}, "32x32 pixels, but the checkpoint was trained on 64x48"),
        ({"cameras": small[1:]}, "cameras scene, wrist, but the contract has wrist"),
        ({"frame_period_ns": 50_000_000}, "50000000, but the checkpoint's own contract has 666"),
    ]:
        with pytest.raises(ConfigError, match=message):
            settled(folder, contract.model_copy(update=update))


def test_a_cartesian_preset_is_checked_too(tmp_path):
    stats = statistics(ON_THE_FLOOR, 0.1) | {"action": figures(np.zeros(7), 0.5)}
    folder, libero = write_description(tmp_path, stats=stats), PRESETS["libero"].contract
    with pytest.raises(ConfigError, match="went from -1 to 1"):
        settled(folder, libero)
    contract = settled(folder, libero, gripper="-1,1").contract
    assert (contract.action.gripper.open, contract.mode) == (-1, "synchronous")
    assert contract.base_position_m == (-0.6, 0, 0)
    assert [camera.flip for camera in contract.cameras] == ["left_right"] * 2
    with pytest.raises(ConfigError, match="the preset bridge has none"):
        settled(folder, PRESETS["bridge"].contract)
    stats["action"] = figures(np.zeros(7), 0.01)
    with pytest.raises(ConfigError, match="other units"):
        settled(write_description(tmp_path, stats=stats), libero, gripper="-1,1")
    with pytest.raises(ConfigError, match="state has 8 values, the checkpoint's 6"):
        settled(write_description(tmp_path), libero)


@pytest.mark.parametrize(
    ("kind", "config", "expected"),
    [
        ("act", {}, (1, 50, 15, "asynchronous", None)),
        ("act", {"chunk_size": 12, "n_action_steps": 12}, (1, 12, 6, "asynchronous", None)),
        (
            "act",
            {"n_action_steps": 1, "temporal_ensemble_coeff": 0.01},
            (1, 50, 1, "asynchronous", 0.01),
        ),
        ("diffusion", {}, (2, 8, 4, "asynchronous", None)),
        ("diffusion", {"n_action_steps": 1}, (2, 1, 1, "synchronous", None)),
        ("smolvla", {"n_obs_steps": 3, "n_action_steps": 5}, (1, 50, 5, "asynchronous", None)),
    ],
)
def test_timing_comes_from_the_checkpoint(tmp_path, kind, config, expected):
    c = settled(from_export(tmp_path, kind, **config)).contract
    assert (
        c.history,
        c.action.chunk_length,
        c.decision_skip,
        c.mode,
        c.temporal_ensemble,
    ) == expected


def test_images_have_the_size_that_training_resized_them_to(tmp_path):
    folder = from_export(tmp_path)
    for enable, size in ((True, (24, 32)), (False, (48, 64))):
        resize = {"enable": enable, "tfs": {"a": {"type": "Resize", "kwargs": {"size": [24, 32]}}}}
        source = {"root": str(tmp_path / "data"), "image_transforms": resize}
        edit_json(folder / "train_config.json", dataset=source)
        assert {(c.height, c.width) for c in settled(folder).contract.cameras} == {size}


def test_an_exports_cameras_can_be_renamed(tmp_path):
    settings = settled(from_export(tmp_path), cameras="wrist:scene,scene:wrist")
    assert settings.inputs.cameras["observation.images.wrist"] == "scene"
    settings = settled(tmp_path / "policy", cameras="scene:top")
    assert [camera.name for camera in settings.contract.cameras] == ["top", "wrist"]


def test_a_fine_tuned_model_takes_only_the_cameras_and_state_of_its_dataset(tmp_path):
    keys = [f"observation.images.camera{number}" for number in (1, 2, 3)]
    rename = {"observation.images.scene": keys[1], "observation.images.wrist": keys[0]}
    inputs = dict.fromkeys(rename) | dict.fromkeys(keys, ("VISUAL", (3, 256, 256)))
    inputs["observation.state"] = ("STATE", (32,))
    write_description(tmp_path, "smolvla", inputs=inputs, rename=rename)
    settings = settled(tmp_path, **STOCK, cameras="scene:top")
    assert settings.inputs.cameras == {keys[1]: "top", keys[0]: "wrist"}
    assert settings.contract.cameras[0] == Camera(name="top")  # not stretched to the base's size
    with pytest.raises(ConfigError, match="needs a camera named 'top'"):
        load_config("so101").bind(settings.contract)
    with pytest.raises(ConfigError, match="the policy depends on it"):
        settled(tmp_path, **STOCK, ignore="camera1")

    write_description(
        tmp_path, "smolvla", inputs=inputs, rename=rename, stats=statistics(cameras=())
    )
    assert len(settled(tmp_path, **STOCK).contract.cameras) == 3  # nothing tells which were used
    assert len(settled(tmp_path, **STOCK, ignore="camera3").contract.cameras) == 2


def test_force_in_the_state_keeps_the_window_of_the_export(tmp_path):
    stats = statistics(RADIANS, 0.2, force=6)
    folder = from_export(tmp_path, stats=stats, state=JOINTS + MEAN)
    contract = settled(folder).contract
    assert (contract.force.features, contract.force_window_ns) == (("mean",), 300_000_000)
    assert contract.state_joints == JOINTS
    with pytest.raises(ConfigError, match=r"gives last\.fx.* ends in mean\.fx"):
        settled(folder, append_force="last")
    with pytest.raises(ConfigError, match=r"force_window_s is 0\.1, but the contract has 0\.3"):
        settled(folder, force_window_s=0.1)
    shutil.move(tmp_path / "data/meta/contract.json", folder)
    shutil.rmtree(tmp_path / "data")
    with pytest.raises(ConfigError, match="give append_force"):
        settled(folder)
    assert settled(folder, append_force="mean").contract == contract
    (folder / "contract.json").unlink()
    with pytest.raises(ConfigError, match="Give the option force_window_s"):
        settled(folder, **STOCK, append_force="mean")
