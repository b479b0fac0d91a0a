"""Presets and options that would run without an error, and move the arm wrongly."""

import json

import numpy as np
import pytest
import torch

from vla_ros import VlaRosError, load_policy
from vla_ros.policies.openvla import images
from vla_ros.policies.presets import PRESETS

from support.vectors import CPU, Case

BRIDGE_STEP = [0.03, 0.04, 0.04, 0.08, 0.08, 0.2, 1]


def tuned(vectors, name, folder, key=None, **parts):
    """Copy a checkpoint. Its statistics get the name `key`, and each part its (low, high)."""
    folder = Case(vectors, name).copy(folder)
    path = folder / "dataset_statistics.json"
    ((old, entry),) = json.loads(path.read_text()).items() if path.exists() else [("", {})]
    for part, (low, high) in parts.items():
        low, high = np.array([low, high], float).tolist()
        entry[part] = {"q01": low, "min": low, "q99": high, "max": high}
    path.write_text(json.dumps({key or old: entry}))
    return folder


def either_way(step):
    return -np.array(step), step


def contract_file(folder, preset, **action):
    contract = PRESETS[preset].contract
    contract.model_copy(update={"action": contract.action.model_copy(update=action)}).save(folder)
    return str(folder / "contract.json")


@pytest.mark.parametrize(
    ("kind", "name", "preset", "options", "message"),
    [
        ("openvla-oft", "verl_discrete", "bridge", {}, "'libero_10_no_noops'.*the preset libero"),
        ("openvla", "openvla", "libero", {"unnorm_key": "bridge_orig"}, "the preset bridge"),
        ("openvla", "openvla", "bridge", {"unnorm_key": "bc_z"}, "a contract file for that"),
        ("openvla-oft", "openvla", "bridge", {}, "a base model.*Use the policy openvla"),
        ("openvla-oft", "oft_l1", "libero", {"chunk": 4}, "4 steps, .* trained on 8"),
        ("openvla-oft", "oft_l1", "", {"chunk": 5}, "5 steps, .* trained on 8"),
        ("openvla-oft", "oft_l1", "libero", {"chunk": 8, "trained_chunk": 16}, "trained on 16"),
        ("openvla-oft", "oft_film_aloha", "aloha", {"chunk": 8}, "8 steps, .* trained on 25"),
    ],
)
def test_a_wrong_pairing_is_refused_with_its_cure(vectors, kind, name, preset, options, message):
    with pytest.raises(VlaRosError, match=message):
        load_policy(kind, vectors / name / "checkpoint", preset=preset, options=options)


def test_bridge_refuses_an_oft_whose_state_is_as_wide_as_the_robots_joints(vectors, tmp_path):
    parts = {"action": either_way(BRIDGE_STEP), "proprio": either_way([1] * 7)}
    folder = tuned(vectors, "oft_l1", tmp_path / "a", "bridge_orig", **parts)
    path = next(folder.glob("proprio*"))
    weights = torch.load(path, weights_only=True)
    torch.save({k: w[:, :7] if k.endswith("fc1.weight") else w for k, w in weights.items()}, path)
    with pytest.raises(VlaRosError, match="reads a state, but the preset bridge has none"):
        load_policy("openvla-oft", folder, preset="bridge")
    path.unlink()
    assert load_policy("openvla-oft", folder, preset="bridge").contract.action.chunk_length == 5


def test_a_dataset_of_ones_own_is_judged_by_the_size_of_its_steps(vectors, tmp_path):
    metres = tuned(vectors, "openvla", tmp_path / "m", "mine", action=either_way(BRIDGE_STEP))
    commands = tuned(vectors, "openvla", tmp_path / "c", "mine", action=either_way([0.9] * 7))
    for folder, right, wrong in ((metres, "bridge", "libero"), (commands, "libero", "bridge")):
        assert load_policy("openvla", folder, preset=right).contract.action.cartesian
        for preset in (wrong, contract_file(tmp_path, wrong)):
            with pytest.raises(VlaRosError, match="other units"):
                load_policy("openvla", folder, preset=preset)


@pytest.mark.parametrize("preset", ["", "bridge", "file"])
def test_a_fine_tuned_checkpoint_gets_its_crop_and_a_base_model_none(vectors, tmp_path, preset):
    case, options = Case(vectors, "openvla"), {"unnorm_key": "bridge_orig"}
    folder = tuned(
        vectors, "openvla", tmp_path / "a", "bridge_orig", action=either_way(BRIDGE_STEP)
    )
    uncropped = "resize" if preset == "bridge" else "plain"
    preset = contract_file(tmp_path, "bridge") if preset == "file" else preset
    for checkpoint, pipeline in ((folder, "crop"), (case.checkpoint, uncropped)):
        policy = load_policy("openvla", checkpoint, preset=preset, options=options)
        seen = policy.images_seen(case.observation())["image_0"][0]
        np.testing.assert_array_equal(seen, images.prepare(case.image("image.png"), pipeline, CPU))
    policy.update_from(folder)
    seen = policy.images_seen(case.observation())["image_0"][0]
    np.testing.assert_array_equal(seen, images.prepare(case.image("image.png"), "crop", CPU))


def test_another_chunk_length_runs_once_it_is_said_to_be_the_trained_one(vectors, tmp_path):
    folder = tuned(vectors, "oft_l1", tmp_path / "a")
    policy = load_policy("openvla-oft", folder, preset="libero", options={"trained_chunk": 4})
    assert policy.contract.action.chunk_length == 4
    contract_file(folder, "libero", chunk_length=16)
    assert load_policy("openvla-oft", folder).contract.action.chunk_length == 16
    contract_file(folder, "libero", chunk_length=1)
    with pytest.raises(VlaRosError, match="trained on 8"):
        load_policy("openvla-oft", folder)


def test_alohas_bounds_are_not_guessed_for_a_contract_file(vectors, tmp_path):
    checkpoint, preset = vectors / "oft_film_aloha/checkpoint", contract_file(tmp_path, "aloha")
    with pytest.raises(VlaRosError, match="Set the option bounds"):
        load_policy("openvla-oft", checkpoint, preset=preset)
    assert load_policy("openvla-oft", checkpoint, preset=preset, options={"bounds": "minmax"})


def test_alohas_relative_actions_are_not_taken_for_positions(vectors, tmp_path):
    folder = tuned(vectors, "oft_film_aloha", tmp_path / "a", action=either_way([0.05] * 14))
    with pytest.raises(VlaRosError, match="as relative actions do"):
        load_policy("openvla-oft", folder, preset="aloha")


def test_the_origin_of_the_state_is_that_of_the_scenes_in_training(vectors, tmp_path):
    def trained_between(name, low_m, high_m):
        proprio = ([*low_m, *[-4] * 5], [*high_m, *[4] * 5])
        return tuned(vectors, "oft_l1", tmp_path / name, proprio=proprio)

    table = load_policy("openvla-oft", vectors / "oft_l1/checkpoint", preset="libero")
    assert table.contract.base_position_m == (-0.66, 0, 0.912)
    floor = trained_between("floor", [-0.15, -0.27, 0.01], [0.15, 0.28, 0.33])
    assert load_policy("openvla-oft", floor, preset="libero").contract.base_position_m[2] == 0
    with pytest.raises(VlaRosError, match="base_position_m"):
        table.update_from(floor)
    own = trained_between("own", [0.3, -0.2, 0], [0.7, 0.2, 0.4])
    with pytest.raises(VlaRosError, match=r"none of LIBERO's scenes.*base_position_m"):
        load_policy("openvla-oft", own, preset="libero")
