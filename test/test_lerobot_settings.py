"""What the lerobot back end settles and refuses from a checkpoint's files, without LeRobot."""

import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vla_ros import load_policy
from vla_ros.config import load_config
from vla_ros.contract import Camera, Gripper
from vla_ros.errors import CheckpointError, ConfigError, InputError, VlaRosError
from vla_ros.policies.lerobot.chunking import choose_prefix
from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.lerobot.settings import settle
from vla_ros.policies.presets import PRESETS
from vla_ros.timeline.observation import Underway

from support.lerobot_files import (
    COLUMNS,
    DEGREES,
    JOINTS,
    MOTORS,
    RADIANS,
    STOCK,
    edit_json,
    exported_contract,
    figures,
    statistics,
    trained_on,
    write_dataset,
    write_description,
    write_json,
)

EXPORTED = statistics(RADIANS, 0.2)
FORCE = {"observation.force": ("STATE", (30,))}
MEAN = tuple(f"mean.{axis}" for axis in ("fx", "fy", "fz", "tx", "ty", "tz"))


def settled(folder, preset=None, **options):
    return settle(CheckpointFiles(folder), preset, LeRobotOptions.parse(options))


def from_export(tmp_path, kind="act", stats=EXPORTED, state=JOINTS, **config):
    contract = exported_contract(force=True)
    write_dataset(tmp_path / "data", stats, state=state, action=JOINTS, fps=15, contract=contract)
    folder = write_description(tmp_path / "policy", kind, stats=stats, **config)
    trained_on(folder, tmp_path / "data")
    return folder


def calibration(folder, **changes):
    motors = {name: {"id": 1, "range_min": 1024, "range_max": 3071} for name in MOTORS}
    return str(write_json(folder / "arm.json", motors | changes))


@pytest.mark.skipif(find_spec("lerobot") is not None, reason="lerobot is installed")
def test_without_lerobot_the_error_shows_the_way():
    with pytest.raises(VlaRosError, match=r"Python 3\.12.*'lerobot' extra.*server_python"):
        load_policy("lerobot", "absent")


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


def test_a_bare_checkpoint_has_no_rate_and_cannot_drive_a_robot(tmp_path, caplog):
    contract = settled(write_description(tmp_path)).contract
    assert "give the options fps" in caplog.text
    with pytest.raises(ConfigError, match="does not say"):
        load_config("so101").bind(contract)
    for key in STOCK:
        with pytest.raises(ConfigError, match=rf"give the options {key} \([^)]*\)\. "):
            settled(tmp_path, **{k: v for k, v in STOCK.items() if k != key})


def test_a_stock_so101_runs_with_its_config_and_four_options(tmp_path):
    folder = write_description(tmp_path)
    options = {f"options.{key}": value for key, value in (STOCK | {"rtc": False}).items()}
    config = load_config("so101", options)
    settings = settled(folder, **config.options)
    contract = config.bind(settings.contract)
    assert contract.action.gripper == contract.state_gripper == Gripper(open=100, closed=0)
    robot = np.array([*np.radians(DEGREES[:5]), 30])
    np.testing.assert_allclose(settings.state.to_model(robot), DEGREES)
    np.testing.assert_allclose(settings.action.from_model(DEGREES), robot)
    np.testing.assert_allclose(contract.statistics["state"].mean, robot)


def test_normalized_joints_follow_the_calibration(tmp_path):
    flipped = {"range_min": 0, "range_max": 4095, "drive_mode": 1}
    options = STOCK | {
        "units": "normalized",
        "calibration": calibration(tmp_path, wrist_roll=flipped),
    }
    actions = settled(write_description(tmp_path), **options).action
    targets = actions.from_model(np.array([100, -100, 0, 50, 50, 70]))
    np.testing.assert_allclose(targets[:5], np.radians([90, -90, 0, 45, -90]), atol=1e-3)
    assert targets[5] == 70


@given(
    st.permutations(range(6)),
    st.permutations(range(6)),
    st.permutations(JOINTS),
    st.lists(st.sampled_from([1, -1]), min_size=5, max_size=5),
    st.lists(st.floats(-3, 3), min_size=5, max_size=5),
)
def test_joints_go_by_name_in_any_order(tmp_path_factory, seen, moved, listed, signs, offsets):
    root = tmp_path_factory.getbasetemp() / "shuffled"
    stats = statistics(DEGREES[seen]) | {"action": figures(DEGREES[moved], 12)}
    names = [[COLUMNS[column] for column in order] for order in (seen, moved)]
    write_dataset(write_description(root, stats=stats), stats, state=names[0], action=names[1])
    lists = {"joints": listed, "signs": signs, "offsets": offsets}
    settings = settled(root, **STOCK | {k: ",".join(map(str, v)) for k, v in lists.items()})
    contract = load_config("so101").bind(settings.contract)

    arm = [name for name in listed if name != "gripper_joint"]
    robot = {"gripper_joint": 30.0}
    for name, sign, offset in zip(arm, signs, offsets, strict=True):
        robot[name] = sign * np.radians(DEGREES[JOINTS.index(name)]) + offset
    state = np.array([robot[name] for name in contract.state_joints])
    np.testing.assert_allclose(settings.state.to_model(state), DEGREES[seen])
    targets = np.array([robot[name] for name in (*contract.action.joints, "gripper_joint")])
    np.testing.assert_allclose(settings.action.from_model(DEGREES[moved]), targets, atol=1e-12)
    np.testing.assert_allclose(settings.action.to_model(targets), DEGREES[moved])


def test_two_arms_are_told_apart_by_their_grippers(tmp_path):
    names = [f"{side}_{column}" for side in ("right", "left") for column in COLUMNS]
    stats = statistics(np.tile(DEGREES, 2))
    write_dataset(write_description(tmp_path, stats=stats), stats, state=names, action=names)
    config = load_config("so101_dual")
    options = {"joints": ",".join(config.joints), "calibration": f"{calibration(tmp_path)}," * 2}
    settings = settled(
        tmp_path, **STOCK | options | {"units": "normalized"}, cameras="wrist:left_wrist"
    )
    assert config.bind(settings.contract).action.dimensions == 12
    assert settings.action.places == (*range(6, 12), *range(6))
    assert settings.action.from_model(np.arange(12.0))[[5, 11]].tolist() == [11, 5]


def test_unlike_names_are_paired_and_numbered_ones_taken_in_order(tmp_path):
    folder = write_description(tmp_path)
    names = ["base", *COLUMNS[1:5], "jaw"]
    write_dataset(folder, statistics(), state={"motors": names}, action={"motors": names})
    with pytest.raises(ConfigError, match="as base:JOINT"):
        settled(folder, **STOCK)
    assert (
        settled(folder, **STOCK | {"joints": "base:" + STOCK["joints"]}).contract.state_joints
        == JOINTS
    )
    write_dataset(folder, statistics(), state=None, action=[f"motor_{n}" for n in range(6)])
    assert settled(folder, **STOCK).action.places == tuple(range(6))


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


def test_the_statistics_show_radians_degrees_and_deltas(tmp_path):
    with pytest.raises(ConfigError, match="units to radians"):
        settled(from_export(tmp_path), units="degrees")
    normalized = STOCK | {"units": "normalized", "calibration": calibration(tmp_path)}
    with pytest.raises(ConfigError, match="units to degrees"):
        settled(write_description(tmp_path, stats=statistics(DEGREES * 2)), **normalized)
    deltas = statistics(RADIANS, 0.05) | {"action": figures([0, 0, 0, 0, 0, 0.5], 0.01)}
    with pytest.raises(ConfigError, match="taken to be absolute joint positions"):
        settled(
            write_description(tmp_path, stats=deltas),
            **STOCK | {"units": "radians", "gripper": "1,0"},
        )


def test_a_gripper_that_hardly_moved_is_accepted(tmp_path):
    stats = statistics([*RADIANS[:5], 0], np.array([0.2] * 5 + [1e-4]))
    assert settled(from_export(tmp_path, stats=stats)).contract.action.gripper.open == 1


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


def test_a_preset_in_another_order_is_mapped_by_the_checkpoints_contract(tmp_path):
    folder, contract = write_description(tmp_path, stats=EXPORTED), exported_contract()
    contract.save(folder)
    action = contract.action.model_copy(update={"joints": JOINTS[4::-1], "chunk_length": 10})
    settings = settled(folder, contract.model_copy(update={"action": action}))
    assert settings.action.places == (4, 3, 2, 1, 0, 5)
    assert settings.contract.action.chunk_length == 10


def test_a_cartesian_preset_is_checked_too(tmp_path):
    stats = statistics(np.zeros(8), 0.1) | {"action": figures(np.zeros(7), 0.5)}
    folder, libero = write_description(tmp_path, stats=stats), PRESETS["libero"].contract
    with pytest.raises(ConfigError, match="went from -1 to 1"):
        settled(folder, libero)
    contract = settled(folder, libero, gripper="-1,1").contract
    assert (contract.action.gripper.open, contract.mode) == (-1, "synchronous")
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
        ("act", {"use_peft": True}, "PEFT adapter"),
        ("pi05", {"use_visual_memory": True}, "memory"),
        ("tdmpc", {}, "runs only act, diffusion"),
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


@given(st.integers(1, 60), st.integers(0, 70), st.integers(1, 50))
def test_a_prefix_has_only_targets_that_the_arm_will_follow(left, delay, steps):
    rows = np.arange(1.0, left + 1)[:, None] * [1, 2]
    prefix = choose_prefix(Underway(rows, delay), steps, 2)
    if delay >= steps:
        assert prefix is None
        return
    assert prefix.actions[:, 0].tolist() == [min(step + 1, left) for step in range(steps)]
    assert prefix.delay == delay <= prefix.horizon <= min(steps, max(left, delay))
    assert (prefix.horizon > delay) == (left > delay)


@pytest.mark.parametrize(
    ("rows", "delay"),
    [(np.ones((0, 2)), 1), (np.ones((2, 3)), 1), ([[1, np.nan]], 1), ([[1, 1]], -1)],
)
def test_a_malformed_chunk_underway_is_refused(rows, delay):
    with pytest.raises(InputError, match="chunk underway"):
        choose_prefix(Underway(rows, delay), 10, 2)
